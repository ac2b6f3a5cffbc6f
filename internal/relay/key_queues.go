package relay

import (
	"slices"

	"github.com/gormbox/gormbox/outbox"
)

// keyQueues holds the events in memory, in a queue for each key. An event leaves with an outcome, or is dropped.
type keyQueues struct {
	byKey  map[ownedKey]*keyQueue
	ready  []*keyQueue // their first events can be published
	closed []*keyQueue

	holdings *holdings
	buffer   *buffer
	outcomes *outcomes
	// attention tells the reader of room in the buffer, and of closed queues.
	attention signal
}

// ownedKey is a key under one lease. After a lease is lost and won again, the key starts afresh.
type ownedKey struct {
	partition *partition
	key       outbox.Key
}

// keyQueue is the events of one key, or one event that has no order. Only its first is ever in flight.
type keyQueue struct {
	ownedKey
	records []*Record
	state   queueState
	one     [1]*Record // Most queues never hold more.
}

type queueState int

const (
	open    queueState = iota
	blocked            // its first event failed: the rest are parked behind it
	dropped            // its events were left in the store, to be read again
)

// add takes an event that was just loaded.
func (k *keyQueues) add(record *Record) {
	p := k.holdings.learn(&record.Ref)
	k.buffer.add(record.Ref)
	key := ownedKey{p, record.orderKey()}
	q := k.byKey[key]
	switch {
	case record.Discard:
		k.decide(p, record, Delete, nil)
	case record.Early:
		k.decide(p, record, Postpone, nil)
	case q != nil && q.state == dropped:
		k.drop(p, record)
	case q != nil && q.state == blocked, record.Blocked:
		k.putBehind(p, record)
	case q != nil:
		q.records = append(q.records, record)
	default:
		q = &keyQueue{ownedKey: key}
		q.records = append(q.one[:0], record)
		if q.ordered() {
			k.byKey[key] = q
		}
		k.makeReady(q)
	}
}

func (q *keyQueue) ordered() bool { return q.key != outbox.Key{} }

// makeReady offers a queue to the workers, unless its partition is lost or on its way out.
func (k *keyQueues) makeReady(q *keyQueue) {
	if q.partition.withdrawn() {
		k.close(q, dropped)
	} else {
		k.ready = append(k.ready, q)
	}
}

// takeReady returns the queue that has been ready longest. There must be one.
func (k *keyQueues) takeReady() *keyQueue {
	q := k.ready[0]
	k.ready[0], k.ready = nil, k.ready[1:]
	return q
}

// dropReady closes the ready queues that match. Those in flight go on.
func (k *keyQueues) dropReady(matches func(*keyQueue) bool) {
	k.ready = slices.DeleteFunc(k.ready, func(q *keyQueue) bool {
		if !matches(q) {
			return false
		}
		k.close(q, dropped)
		return true
	})
}

// advance ends a queue's first event, which was delivered, and lets the next one go.
func (k *keyQueues) advance(q *keyQueue, verdict Verdict) {
	k.decide(q.partition, q.pop(), verdict, nil)
	if len(q.records) > 0 {
		k.makeReady(q)
	} else {
		delete(k.byKey, q.ownedKey)
	}
}

// block parks a queue's first event, which failed, and the others behind it.
func (k *keyQueues) block(q *keyQueue, verdict Verdict, failure *Failure) {
	k.decide(q.partition, q.pop(), verdict, failure)
	k.close(q, blocked)
}

func (q *keyQueue) pop() *Record {
	record := q.records[0]
	q.records[0], q.records, q.one[0] = nil, q.records[1:], nil
	return record
}

// close empties a queue. It stays in place until the reader is between two reads,
// since the read under way may bring more of its key.
func (k *keyQueues) close(q *keyQueue, state queueState) {
	for _, record := range q.records {
		if state == dropped {
			k.drop(q.partition, record)
		} else {
			k.putBehind(q.partition, record)
		}
	}
	q.records, q.state = nil, state
	k.closed = append(k.closed, q)
	k.attention.raise()
}

// removeClosed lets the keys of the first n closed queues be read again.
func (k *keyQueues) removeClosed(n int) {
	for _, q := range k.closed[:n] {
		delete(k.byKey, q.ownedKey)
		if q.state == dropped {
			k.holdings.generation++ // The reader's listing now has a gap in this key.
		}
	}
	k.closed = slices.Delete(k.closed, 0, n)
}

// putBehind takes a record out of memory because an earlier one of its key has failed.
func (k *keyQueues) putBehind(p *partition, record *Record) {
	if record.Parked {
		k.drop(p, record)
	} else {
		k.decide(p, record, Wait, nil)
	}
}

// decide queues a record's outcome. The record stays known until the store has that.
func (k *keyQueues) decide(p *partition, record *Record, verdict Verdict, failure *Failure) {
	k.free(record)
	k.outcomes.add(p, record, verdict, failure)
}

// drop forgets a record and leaves the store as it is.
func (k *keyQueues) drop(p *partition, record *Record) {
	k.free(record)
	k.holdings.forget(p, record.Identity())
}

func (k *keyQueues) free(record *Record) {
	if k.buffer.remove(record.Ref) {
		k.attention.raise()
	}
}
