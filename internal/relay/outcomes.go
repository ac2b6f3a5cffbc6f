package relay

import "slices"

// outcomes queues the relay's decisions until the store has them.
type outcomes struct {
	// deliveries are of pending events, and can be completed at any time. The first taken of them are on their way.
	deliveries []queuedOutcome
	taken      int
	// completed deliveries stay known until the reader is between two reads, since a scan under way may still list them.
	completed []knownEvent
	// settlements move an event into, within or out of the parked table. They must be in the store before the next read.
	settlements []queuedOutcome

	batchSize      int
	attention      signal // the reader has work
	confirmed      signal // there are deliveries to complete
	batchConfirmed signal // and enough of them
}

type queuedOutcome struct {
	Outcome
	partition *partition
}

type knownEvent struct {
	partition *partition
	identity  Identity
}

func (o *outcomes) add(p *partition, record *Record, verdict Verdict, failure *Failure) {
	entry := queuedOutcome{Outcome{Ref: record.Ref, ID: record.ID, Verdict: verdict, Failure: failure}, p}
	if record.Parked || verdict != Delete && verdict != Retain {
		entry.Key = record.OrderKey()
		o.settlements = append(o.settlements, entry)
		o.attention.raise()
		return
	}
	o.deliveries = append(o.deliveries, entry)
	switch len(o.deliveries) - o.taken {
	case 1:
		o.confirmed.raise()
	case o.batchSize:
		o.batchConfirmed.raise()
	}
}

// takeDeliveries returns the queued deliveries, those of lost partitions too. They stay queued until deliveriesDone.
func (o *outcomes) takeDeliveries() []Outcome {
	o.taken = len(o.deliveries)
	taken := make([]Outcome, o.taken)
	for i := range o.deliveries {
		taken[i] = o.deliveries[i].Outcome
	}
	return taken
}

func (o *outcomes) deliveriesDone() {
	for i := range o.deliveries[:o.taken] {
		entry := &o.deliveries[i]
		o.completed = append(o.completed, knownEvent{entry.partition, entry.Identity()})
	}
	o.deliveries, o.taken = slices.Delete(o.deliveries, 0, o.taken), 0
	o.attention.raise()
}

// settlementBatch is the outcomes of one call of Settle.
type settlementBatch struct {
	outcomes   []Outcome
	partitions []*partition
	leases     []Lease
	// It covers so many of the queued settlements, and of the closed key queues.
	settlements, closedQueues int
}

// takeSettlements leaves out those of lost partitions. All stay queued until settlementsDone.
func (o *outcomes) takeSettlements() settlementBatch {
	batch := settlementBatch{settlements: len(o.settlements)}
	for _, entry := range o.settlements {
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

// settlementsDone forgets every event whose outcome the store has by now.
func (o *outcomes) settlementsDone(batch settlementBatch, from *holdings) {
	for _, event := range o.completed {
		from.forget(event.partition, event.identity)
	}
	for _, entry := range o.settlements[:batch.settlements] {
		from.forget(entry.partition, entry.Identity())
	}
	for _, p := range batch.partitions {
		p.Lease = p.Next()
	}
	o.completed = slices.Delete(o.completed, 0, len(o.completed))
	o.settlements = slices.Delete(o.settlements, 0, batch.settlements)
}
