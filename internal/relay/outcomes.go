package relay

import "slices"

// outcomes queues the relay's decisions until the store has them.
type outcomes struct {
	// deliveries are of pending events, and can be completed at any time. The first taken of them are on their way.
	deliveries []queuedOutcome
	taken      int
	// completed deliveries stay known until the reader is between two reads, since a scan under way may still list them.
	completed []knownEvent
	// parkings are all other outcomes. They must be settled before the next read.
	parkings []queuedOutcome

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
		entry.Key = record.orderKey()
		o.parkings = append(o.parkings, entry)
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

// parkingBatch is the outcomes of one call of Settle.
type parkingBatch struct {
	outcomes   []Outcome
	partitions []*partition
	leases     []Lease
	// It covers so many of the queued parkings, and of the closed key queues.
	parkings, closedQueues int
}

// takeParkings leaves out those of lost partitions. All stay queued until parkingsDone.
func (o *outcomes) takeParkings() parkingBatch {
	batch := parkingBatch{parkings: len(o.parkings)}
	for _, entry := range o.parkings {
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

// parkingsDone forgets every event whose outcome the store has by now.
func (o *outcomes) parkingsDone(batch parkingBatch, from *holdings) {
	for _, event := range o.completed {
		from.forget(event.partition, event.identity)
	}
	for _, entry := range o.parkings[:batch.parkings] {
		from.forget(entry.partition, entry.Identity())
	}
	for _, p := range batch.partitions {
		p.Lease = p.Next()
	}
	o.completed = slices.Delete(o.completed, 0, len(o.completed))
	o.parkings = slices.Delete(o.parkings, 0, batch.parkings)
}
