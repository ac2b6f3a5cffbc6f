// Package inbox gives a message that is delivered many times one effect on the database.
//
// A [Consumer] also keeps each key's order, however many replicas run: it stores a topic's messages, and then runs their
// handlers as a forwarder publishes an outbox's events, with the same retries, dead letters and tools.
//
// For a Watermill router, [Inbox.Middleware] records the handler's name and the message's ID in a GORM transaction, runs
// the handler in that transaction, and skips a message that is recorded already. It keeps no order among replicas.
package inbox
