package relay

import "time"

// retries decides which parked events are read, and when.
type retries struct {
	topics      *topics
	holdings    *holdings
	buffer      *buffer
	concurrency int
	attention   signal

	// total is the credit of all queues that are in doubt: those of failed events, and those of restricted topics.
	total  credit
	lookAt time.Time // zero for never
}

func (r *retries) lookAfter(wait time.Duration) {
	at := time.Now().Add(wait)
	if r.lookAt.IsZero() || at.Before(r.lookAt) {
		r.lookAt = at
		r.attention.raise()
	}
}

// earn follows an event that has left its queue for good.
func (r *retries) earn(t *topic, record *Record) {
	limit := 2 * max(r.buffer.batch, r.concurrency)
	t.creditOf(record.Attempts > 0).earn(limit)
	r.total.earn(limit)
}

func inDoubt(q Queue, t *topic) bool { return q.failed() || t.restricted() }

// plan returns the scans for those queues that are due and have credit, and the events that they must leave out.
func (r *retries) plan(heads []QueueHead) (scans []DueScan, known map[Identity]bool) {
	all, staying := r.holdings.readable()
	known, knownIn := r.holdings.knownParked()
	now := time.Now()
	total, totalWait := r.total.available(totalPace, now)
	for _, head := range heads {
		if head.Wait > 0 {
			r.lookAfter(head.Wait)
			continue
		}
		t := r.topics.get(head.topic())
		limit, wait := t.creditOf(head.failed()).available(queuePace, now)
		scan := DueScan{Queue: head.Queue, Leases: all, Limit: min(limit, r.buffer.batch), Known: knownIn[t]}
		if inDoubt(head.Queue, t) {
			scan.Leases, scan.Limit, wait = staying, min(scan.Limit, total, r.room(t)), max(wait, totalWait)
		} else {
			scan.Followers = r.buffer.batch
		}
		if wait > 0 {
			r.lookAfter(wait)
		} else if scan.Limit > 0 && len(scan.Leases) > 0 { // Otherwise the next settle or survey asks again.
			scans = append(scans, scan)
		}
	}
	for i := range scans {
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
			if weight >= max(1, r.buffer.batch/len(lists)) || inDoubt(queue, t) && r.total.events < 1 {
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
			if inDoubt(queue, t) {
				r.total.spend()
			}
		}
	}
	return batch
}
