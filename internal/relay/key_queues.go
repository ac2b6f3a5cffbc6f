package relay

import (
	"slices"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// keyQueues holds the events in memory, in a queue for each key. An event leaves with an outcome, or is dropped.
type keyQueues struct {
	byKey  map[ownedKey]*keyQueue
	turns  turns // has the queues whose first events can be published
	closed []*keyQueue
	failed int // counts the events that have failed before
	// discards is the count of the last survey. An event that was read under another may be gone.
	discards int64

	topics   *topics
	retries  *retries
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
	topic   *topic // of its first event
	readyAt time.Time
	// slow says that its events count in their topic's slowWeight, and not in the buffer.
	slow bool
	one  [1]*Record // Most queues never hold more.
}

type queueState int

const (
	open    queueState = iota
	blocked            // its first event failed or was set aside: the rest are parked behind it
	dropped            // its events were left in the store, to be read again
)

// add takes an event that was just loaded.
func (k *keyQueues) add(record *Record) {
	var parkedIn *topic
	if record.Parked {
		parkedIn = k.topics.get(record.Topic)
	}
	p := k.holdings.learn(&record.Ref, parkedIn)
	record.discards = k.discards
	k.buffer.add(record.Ref)
	k.failed += min(record.Attempts, 1)
	key := ownedKey{p, record.OrderKey()}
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
		k.chargeSlow(q, record.weight())
	default:
		q = &keyQueue{ownedKey: key}
		q.records = append(q.one[:0], record)
		if q.ordered() {
			k.byKey[key] = q
		}
		k.makeReady(q, record.Parked)
	}
}

func (q *keyQueue) ordered() bool { return q.key != outbox.Key{} }

// makeReady offers a queue to the workers. An event of a restricted topic is set aside instead,
// unless it has been granted a try.
func (k *keyQueues) makeReady(q *keyQueue, granted bool) {
	k.setSlow(q, false)
	q.topic = k.topics.get(q.records[0].Topic)
	switch {
	case q.mustWithdraw(), q.records[0].discards != k.discards:
		k.close(q, dropped)
	case q.topic.restricted() && !granted && (q.records[0].Parked || !k.retries.grantNew(q.topic)):
		k.setAside(q)
	default:
		k.setSlow(q, q.topic.restricted())
		q.readyAt = k.topics.now
		k.turns.add(q)
	}
}

// mustWithdraw reports a queue that its partition must not start: any once that is lost or
// draining, and before that a parked event that may well be slow.
func (q *keyQueue) mustWithdraw() bool {
	first := q.records[0]
	return q.partition.withdrawn() || q.partition.leaving && first.Parked && (first.Attempts > 0 || q.topic.restricted())
}

// withdraw drops the ready queues that must not start. Those in flight go on.
func (k *keyQueues) withdraw() {
	for _, q := range k.turns.takeEverything() {
		k.makeReady(q, true)
	}
}

// regroup follows a change in a topic's health.
func (k *keyQueues) regroup(t *topic) {
	for _, q := range k.turns.takeAll(t) {
		k.makeReady(q, false)
	}
}

// setAside takes a queue out of memory, and leaves its first event parked and due.
func (k *keyQueues) setAside(q *keyQueue) {
	if q.records[0].Parked {
		k.close(q, blocked)
	} else {
		k.block(q, Hold, &Failure{Error: q.topic.note(), HoldsKey: q.ordered()})
	}
}

// setSlow moves a queue's events out of the buffer's account, or back.
func (k *keyQueues) setSlow(q *keyQueue, slow bool) {
	if q.slow == slow {
		return
	}
	weight := 0
	for _, record := range q.records {
		weight += record.weight()
	}
	k.chargeSlow(q, -weight)
	q.slow = slow
	k.chargeSlow(q, weight)
}

func (k *keyQueues) chargeSlow(q *keyQueue, weight int) {
	if q.slow {
		k.buffer.total -= weight
		q.topic.slowWeight += weight
		k.topics.slowWeight += weight
	}
}

// advance ends a queue's first event, which was delivered, and lets the next one go.
func (k *keyQueues) advance(q *keyQueue, verdict Verdict) {
	k.setSlow(q, false)
	k.decide(q.partition, q.pop(), verdict, nil)
	if len(q.records) > 0 {
		k.makeReady(q, false)
	} else {
		delete(k.byKey, q.ownedKey)
	}
}

// block parks a queue's first event, and the others behind it.
func (k *keyQueues) block(q *keyQueue, verdict Verdict, failure *Failure) {
	k.setSlow(q, false)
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
	k.failed -= min(record.Attempts, 1)
	if k.buffer.remove(record.Ref) {
		k.attention.raise()
	}
}
