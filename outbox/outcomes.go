package outbox

import (
	"slices"
	"time"
)

type queuedOutcome struct {
	Outcome
	partition *partition
}

// decide queues a record's outcome. The record stays known until that is settled.
func (s *scheduler) decide(p *partition, record *Record, verdict Verdict, failure *Failure) {
	s.free(record)
	entry := queuedOutcome{Outcome{Ref: record.Ref, ID: record.ID, Verdict: verdict, Failure: failure}, p}
	if record.Parked || verdict != Delete && verdict != Retain {
		entry.Key = record.orderKey()
		s.parkings = append(s.parkings, entry)
		s.attention.raise()
		return
	}
	s.deliveries = append(s.deliveries, entry)
	switch len(s.deliveries) - s.completing {
	case 1:
		s.confirmed.raise()
	case s.config.BatchSize:
		s.batchConfirmed.raise()
	}
}

// takeDeliveries returns the queued deliveries, those of lost partitions too.
func (s *scheduler) takeDeliveries() []Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.completing = len(s.deliveries)
	outcomes := make([]Outcome, len(s.deliveries))
	for i, entry := range s.deliveries {
		outcomes[i] = entry.Outcome
	}
	return outcomes
}

// completed takes the first n deliveries off the queue. They stay known until the reader
// is between two reads, since a scan that is under way may still list them.
func (s *scheduler) completed(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.deliveries[:n] {
		s.removed = append(s.removed, knownEvent{entry.partition, entry.Identity()})
	}
	s.deliveries, s.completing = slices.Delete(s.deliveries, 0, n), 0
	s.attention.raise()
}

type knownEvent struct {
	partition *partition
	identity  Identity
}

// parkingBatch is the outcomes of one call of Settle.
type parkingBatch struct {
	outcomes   []Outcome
	partitions []*partition
	leases     []Lease
	// So many of the scheduler's parkings and closed lanes are in it.
	parkings, lanes int
}

func (s *scheduler) takeParkings() parkingBatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := parkingBatch{parkings: len(s.parkings), lanes: len(s.closed)}
	for _, entry := range s.parkings {
		p := entry.partition
		if p.lost {
			continue
		}
		batch.outcomes = append(batch.outcomes, entry.Outcome)
		if !slices.Contains(batch.partitions, p) {
			batch.partitions, batch.leases = append(batch.partitions, p), append(batch.leases, p.Lease)
		}
	}
	return batch
}

// settled forgets what the store has recorded by now. The reader calls it between two reads.
func (s *scheduler) settled(batch parkingBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, event := range s.removed {
		s.forget(event.partition, event.identity)
	}
	for _, p := range batch.partitions {
		p.Lease = p.Next()
	}
	now := time.Now()
	for _, entry := range s.parkings[:batch.parkings] {
		s.forget(entry.partition, entry.Identity())
		if entry.Verdict == Hold {
			s.lookAtParked(now.Add(entry.Failure.RetryIn))
		} else {
			s.lookAtParked(now)
		}
	}
	for _, l := range s.closed[:batch.lanes] {
		delete(l.partition.lanes, l.key)
		if l.state == dropped {
			s.generation++ // The reader's listing now has a gap in this key.
		}
	}
	s.removed = slices.Delete(s.removed, 0, len(s.removed))
	s.parkings = slices.Delete(s.parkings, 0, batch.parkings)
	s.closed = slices.Delete(s.closed, 0, batch.lanes)
}

// overdrawn reports whether so many outcomes are unsettled that reading must pause.
// It bounds memory, and the duplicates after a crash.
func (s *scheduler) overdrawn() bool { return len(s.deliveries) > s.buffer.capacity }
