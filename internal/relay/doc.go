// Package relay moves events from a [Store] to a publisher: at least once, keys side by side, each key in order.
//
// A stored event is pending, in the table that applications write to, or parked: held after a failure or set aside, dead,
// delayed, or waiting behind a held or dead event of its key. Keys hash to partitions, and each partition has one owner.
//
// # The rules that keep a key's order
//
//  1. Positions follow commit order within a key. The plugin sees to that: it inserts
//     events after their entity's row is written, and so locked (gormplugin's transaction).
//  2. A key has one owner. Loads and settles fail without the partition's lease (Store), and no publish
//     starts once the lease may have run out (holdings).
//  3. A key is read without gaps. A scan starts at the head, a batch takes a prefix of each key (buffer.pick), and
//     a load returns all or nothing. Whatever may leave a gap raises the generation, which voids the listing (reader).
//  4. A key has one unconfirmed event at most: the first of its queue (keyQueues).
//  5. An event that fails or is set aside takes its key's later events along. Those in memory are parked behind it, and its queue
//     stays closed until that is settled (keyQueues.close). Those read later come marked as blocked (Store.Load).
//  6. Every read sees every earlier outcome that parks or unblocks a key. One goroutine makes both (reader), and each
//     settle raises the lease's revision, so a database that has lost one refuses the next read (Lease).
//  7. Only the owner unblocks a key, by settling the event that holds it. The store then makes the next one due.
//     An operator's retry or discard is a mark that the owner reads. Only a pending event, or all of a key, is deleted outright.
//  8. An event is known by its position and its ID together (Identity). It stays known from its load until its outcome
//     is in the store, and no read takes a known event again (holdings).
//
// The dialects package has the store's side: fence.go for rules 2 and 6, scan.go and load.go for 3 and 5, settle.go for 7.
//
// # Isolation
//
// Health belongs to a topic (topic). One that fails or is slow has its events set aside, and gets them back at the pace
// of its credit (retries), into the workers and the memory that healthy topics leave (workers). A forwarder that cannot
// publish while a peer can leaves its share to that peer (reach, absence).
//
// A consumer is the same relay, on the store of its group and with its handlers as the publisher (Handling).
//
// # Goroutines
//
// Each call of Run has these. The scheduler is all that they share; one mutex guards it and its parts,
// and no store, publisher, logger or observer is called under it.
//
//	member     renews the lease, and claims and releases partitions; it owns the share and the absence
//	reader     settles outcomes, then scans and loads; it owns the listing, the polling and the retrier
//	completer  completes delivered pending events in batches, which needs no order
//	workers    publish the first event of each ready key; they start on demand
//	timer      notes publishes that are overdue, and gives up on those that time out
//	expirer    removes old history, with a retention only
//	jobs       are a consumer's own, such as reading its topics
//
// The watchdog gives each call to the store a goroutine of its own, so that none can hold these up for long.
package relay
