// Package outbox holds the parts of a transactional outbox that depend on no database and no broker.
//
// An entity embeds a [Recorder] and records each [Event] that happens to it. The gormplugin package
// stores those events in the transaction that saves the entity. A [Relay] then reads them from a
// [Store] and hands them to a [Publisher]: at least once, and in order per [Key].
package outbox
