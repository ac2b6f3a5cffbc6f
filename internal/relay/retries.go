package relay

import "time"

// retries decides which parked events are read, and when.
type retries struct {
	topics      *topics
	holdings    *holdings
	buffer      *buffer
	queues      *keyQueues
	concurrency int
	// maxFailed bounds the events in memory that have failed before.
	maxFailed int
	attention signal

	// spareTries come from topics that work again, and go to those that still wait: after an outage, all are back soon.
	spareTries int
	lookAt     time.Time // zero for never
}

func (r *retries) lookAfter(wait time.Duration) {
	at := time.Now().Add(wait)
	if r.lookAt.IsZero() || at.Before(r.lookAt) {
		r.lookAt = at
		r.attention.raise()
	}
}

func (r *retries) creditLimit() int { return 2 * max(r.buffer.batch, r.concurrency) }

// earn follows an event that has left its queue for good.
func (r *retries) earn(t *topic, record *Record) {
	t.creditOf(record.Attempts > 0).earn(2, r.creditLimit())
}

// recovered follows the success of a topic that was troubled or restricted.
func (r *retries) recovered(t *topic) {
	t.freshCredit.earn(r.concurrency, r.creditLimit())
	if t.troubled() {
		r.spareTries = min(r.spareTries+4, r.topics.troubled)
	}
	r.lookAfter(0)
}

func (r *retries) paceOf(t *topic, full retryPace) retryPace {
	if t.troubled() {
		return full.among(r.topics.troubled)
	}
	return full
}

// grantNew reports whether a pending event of a restricted topic may be tried at once. If a run of
// bad keys has brought the topic down, a new key shows that sooner than those that are set aside.
func (r *retries) grantNew(t *topic) bool {
	if !t.down() || r.room(t) <= 0 {
		return false
	}
	events, _ := t.newCredit.available(r.paceOf(t, newPace), time.Now())
	if events > 0 {
		t.newCredit.spend()
	}
	return events > 0
}

// plan returns the scans for those queues that are due and have credit, and the events that they must leave out.
func (r *retries) plan(heads []QueueHead) (scans []DueScan, known map[Identity]bool) {
	all, staying := r.holdings.readable()
	now, failedRoom := time.Now(), r.maxFailed-r.queues.failed
	for _, head := range heads {
		if head.Wait > 0 {
			r.lookAfter(head.Wait)
			continue
		}
		t := r.topics.get(head.topic())
		credit := t.creditOf(head.failed())
		limit, wait := credit.available(r.paceOf(t, queuePace), now)
		if limit == 0 && r.spareTries > 0 && t.troubled() {
			r.spareTries--
			credit.earn(1, r.creditLimit())
			limit, wait = 1, 0
		}
		scan := DueScan{Queue: head.Queue, Leases: all, Limit: min(limit, r.room(t))}
		if head.failed() {
			scan.Limit = min(scan.Limit, failedRoom)
			failedRoom -= scan.Limit
		}
		if head.failed() || t.restricted() { // These may well be slow, or fail again.
			scan.Leases = staying
		} else {
			scan.Followers = r.buffer.batch
		}
		if wait > 0 {
			r.lookAfter(wait)
		} else if scan.Limit > 0 && len(scan.Leases) > 0 { // Otherwise the next settle or survey asks again.
			scans = append(scans, scan)
		}
	}
	if len(scans) == 0 {
		return nil, nil
	}
	known, knownIn := r.holdings.knownParked()
	for i := range scans {
		scans[i].Known = knownIn[r.topics.get(scans[i].topic())]
		scans[i].Limit = min(scans[i].Limit, max(1, r.buffer.batch/len(scans)))
		scans[i].Followers /= len(scans)
	}
	return scans, known
}

// room returns how many more events a topic may have in memory. The restricted ones share as much as the buffer holds.
func (r *retries) room(t *topic) int {
	if !t.restricted() {
		return r.buffer.batch
	}
	share := max(smallestQuota, r.buffer.capacity/r.topics.restricted)
	return min(share-t.slowWeight, r.concurrency-len(t.ready))
}

// pick chooses a batch from the scans' results, and pays for it. Without room it takes only the first event of each key.
func (r *retries) pick(scans []DueScan, lists []DueList) (batch []Ref) {
	for i, list := range lists {
		queue, weight := scans[i].Queue, 0
		t := r.topics.get(queue.topic())
		if list.More {
			r.lookAfter(list.Wait)
		}
		for _, ref := range list.Refs {
			if weight >= max(1, r.buffer.batch/len(lists)) {
				r.lookAfter(0)
				break
			}
			// Skip followers that are already loaded. A late commit can put an older event ahead of them.
			if ref.Behind && (!r.buffer.hasRoom() || r.holdings.knows(ref)) {
				continue
			}
			batch, weight = append(batch, ref), weight+ref.weight()
			if !ref.Behind {
				t.creditOf(queue.failed()).spend()
			}
		}
	}
	return batch
}
