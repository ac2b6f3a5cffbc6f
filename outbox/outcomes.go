package outbox

import (
	"slices"
	"time"
)

// outcomeQueue has one consumer, which takes all that is queued and later confirms it.
type outcomeQueue struct {
	entries []queuedOutcome
	taken   int
	lanes   int // of scheduler.closed, the lanes whose outcomes were taken
}

type queuedOutcome struct {
	Outcome
	partition *partition
}

// decide queues a record's outcome. The record stays known until that is settled.
func (s *scheduler) decide(p *partition, record *Record, verdict Verdict, failure *Failure) {
	s.free(record)
	entry := queuedOutcome{Outcome{Ref: record.Ref, Verdict: verdict, Failure: failure}, p}
	if record.Parked || verdict != Delete && verdict != Retain {
		entry.Key = record.orderKey()
		s.parkings.entries = append(s.parkings.entries, entry)
		s.attention.raise()
		return
	}
	s.deliveries.entries = append(s.deliveries.entries, entry)
	switch len(s.deliveries.entries) - s.deliveries.taken {
	case 1:
		s.confirmed.raise()
	case s.config.BatchSize:
		s.batchConfirmed.raise()
	}
}

// unsettled takes a queue's outcomes, with the leases that they need.
func (s *scheduler) unsettled(queue *outcomeQueue) (leases []Lease, outcomes []Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue.taken = len(queue.entries)
	if queue == &s.parkings {
		queue.lanes = len(s.closed)
	}
	outcomes = make([]Outcome, 0, queue.taken)
	seen := map[*partition]bool{}
	for _, entry := range queue.entries {
		if p := entry.partition; !p.lost {
			outcomes = append(outcomes, entry.Outcome)
			if !seen[p] {
				seen[p] = true
				leases = append(leases, p.Lease)
			}
		}
	}
	return leases, outcomes
}

// settled forgets what unsettled took.
func (s *scheduler) settled(queue *outcomeQueue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if queue == &s.deliveries && s.overdrawn() {
		s.attention.raise()
	}
	now := time.Now()
	for _, entry := range queue.entries[:queue.taken] {
		s.forget(entry.partition, entry.Seq)
		if entry.Verdict == Hold {
			s.lookAtParked(now.Add(entry.Failure.RetryIn))
		} else if queue == &s.parkings {
			s.lookAtParked(now)
		}
	}
	for _, l := range s.closed[:queue.lanes] {
		delete(l.partition.lanes, l.key)
		if l.state == dropped {
			s.generation++ // The reader's listing now has a gap in this key.
		}
	}
	queue.entries = slices.Delete(queue.entries, 0, queue.taken)
	s.closed = slices.Delete(s.closed, 0, queue.lanes)
	queue.taken, queue.lanes = 0, 0
}

// overdrawn reports whether so many outcomes are unsettled that reading must pause.
// It bounds memory, and the duplicates after a crash.
func (s *scheduler) overdrawn() bool { return len(s.deliveries.entries) > s.buffer.capacity }
