package outbox

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// scheduler holds the events that a relay has read and not yet settled. It does no I/O of its own:
// the loops bring it events and take its outcomes, and its workers publish. One mutex guards it all.
type scheduler struct {
	ctx       context.Context // the parent of every publish
	publisher Publisher
	config    RelayConfig
	log       *slog.Logger

	committed      signal // the application stored events
	attention      signal // the reader has work other than polling
	resurvey       signal // ownership is in doubt, or a partition is ready to go
	confirmed      signal // there are deliveries to record
	batchConfirmed signal // and enough of them
	idle           signal // the last worker has left

	mu         sync.Mutex
	partitions map[int]*partition
	validUntil time.Time // the end of the lease, by this process's clock
	stopping   bool
	// generation rises whenever a read that is under way, or a listing, may have become unsafe to use.
	generation int
	known      int // events in memory or with unsettled outcomes
	buffer     buffer
	ready      []*lane
	closed     []*lane
	deliveries outcomeQueue // of pending events; they can be settled at any time
	parkings   outcomeQueue // all others; they must be settled before the next read
	dueAt      time.Time    // when to look at the parked events; zero for never
	health     health
	pool       pool
}

// partition is one lease and the events that were read under it.
type partition struct {
	Lease
	lanes    map[Key]*lane
	known    map[int64]bool // true for a parked event
	draining bool           // it starts no publish, and is released once nothing is known
	lost     bool
}

// lane is the queue of one key, or one event that has no order. Only its first event is ever in flight.
type lane struct {
	partition *partition
	key       Key
	records   []*Record
	state     laneState
}

type laneState int

const (
	open    laneState = iota
	blocked           // its first event failed: the rest are parked behind it
	dropped           // its events were left in the store, to be read again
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

func newScheduler(ctx context.Context, publisher Publisher, config RelayConfig, log *slog.Logger) *scheduler {
	return &scheduler{
		ctx: ctx, publisher: publisher, config: config, log: log,
		committed: newSignal(), attention: newSignal(), resurvey: newSignal(),
		confirmed: newSignal(), batchConfirmed: newSignal(), idle: newSignal(),
		partitions: map[int]*partition{},
		buffer:     newBuffer(config.BatchSize),
		health:     health{failing: map[int64]struct{}{}},
		pool:       pool{workers: map[*worker]struct{}{}, hung: map[int64]int{}},
	}
}

// own replaces the set of leases with the store's.
func (s *scheduler) own(leases []Lease, validUntil time.Time, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, lost := s.generation, 0
	for id, p := range s.partitions {
		if !slices.Contains(leases, p.Lease) {
			p.lost = true
			s.known -= len(p.known)
			delete(s.partitions, id)
			s.withdraw()
			lost++
		}
	}
	if lost > 0 {
		s.log.Warn("outbox: the lease ran out; events in flight may be delivered again", "partitions", lost)
	}
	for _, lease := range leases {
		if s.partitions[lease.Partition] == nil {
			s.partitions[lease.Partition] = &partition{Lease: lease, lanes: map[Key]*lane{}, known: map[int64]bool{}}
			s.generation++
		}
	}
	s.validUntil = validUntil
	if due || s.generation != before {
		s.lookAtParked(time.Now())
	}
	s.spawn()
}

func (s *scheduler) owns(id int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.partitions[id] != nil
}

// shedTo drains the partitions beyond share, and gives up those that are drained.
func (s *scheduler) shedTo(share int) (drained []Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.partitions)) {
		p := s.partitions[id]
		if !p.draining {
			if share--; share >= 0 {
				continue
			}
			p.draining = true
			s.withdraw()
		}
		if len(p.known) == 0 {
			drained = append(drained, p.Lease)
			delete(s.partitions, id)
		}
	}
	return drained
}

// leases returns the partitions to read from.
func (s *scheduler) leases() []Lease {
	leases := make([]Lease, 0, len(s.partitions))
	for _, p := range s.partitions {
		if !p.draining {
			leases = append(leases, p.Lease)
		}
	}
	return leases
}

func (s *scheduler) isKnown(ref Ref) bool {
	p := s.partitions[ref.Partition]
	if p == nil {
		return false
	}
	_, known := p.known[ref.Seq]
	return known
}

// admit queues the records of a read, unless the generation has passed since it began.
func (s *scheduler) admit(generation int, records []*Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if generation != s.generation || s.stopping {
		return
	}
	for _, record := range records {
		p := s.partitions[record.Partition]
		p.known[record.Seq] = record.Parked
		s.known++
		s.buffer.add(record.Ref)
		s.route(p, record)
	}
	s.spawn()
}

func (s *scheduler) route(p *partition, record *Record) {
	key := record.orderKey()
	l := p.lanes[key]
	switch {
	case record.Discard:
		s.decide(p, record, Delete, nil)
	case record.Early:
		s.decide(p, record, Postpone, nil)
	case l != nil && l.state == dropped:
		s.drop(p, record)
	case l != nil && l.state == blocked, record.Blocked:
		s.putBehind(p, record)
	case l != nil:
		l.records = append(l.records, record)
	default:
		l = &lane{partition: p, key: key, records: []*Record{record}}
		if key != (Key{}) {
			p.lanes[key] = l
		}
		s.makeReady(l)
	}
}

// makeReady queues a lane for the workers, unless its partition is lost or on its way out.
func (s *scheduler) makeReady(l *lane) {
	if l.partition.lost || l.partition.draining {
		s.close(l, dropped)
	} else {
		s.ready = append(s.ready, l)
	}
}

// withdraw stops the publishes of a partition that has become lost or draining. Those in flight go on.
func (s *scheduler) withdraw() {
	s.generation++
	ready := s.ready
	s.ready = nil
	for _, l := range ready {
		s.makeReady(l)
	}
}

// orderKey is the key that orders the record: none if it is unordered.
func (r *Record) orderKey() Key {
	if r.Unordered {
		return Key{}
	}
	return r.Key
}

// putBehind takes a record out of memory because an earlier one of its key has failed.
func (s *scheduler) putBehind(p *partition, record *Record) {
	if record.Parked {
		s.drop(p, record)
	} else {
		s.decide(p, record, Wait, nil)
	}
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

// drop forgets a record and leaves the store as it is.
func (s *scheduler) drop(p *partition, record *Record) {
	s.free(record)
	s.forget(p, record.Seq)
}

func (s *scheduler) free(record *Record) {
	if s.buffer.remove(record.Ref) {
		s.attention.raise()
	}
}

func (s *scheduler) forget(p *partition, seq int64) {
	if p.lost {
		return
	}
	delete(p.known, seq)
	s.known--
	if p.draining && len(p.known) == 0 {
		s.resurvey.raise()
	}
}

// close empties a lane. It stays in place until the reader is between two reads,
// since the read under way may bring more of its key.
func (s *scheduler) close(l *lane, state laneState) {
	for _, record := range l.records {
		if state == dropped {
			s.drop(l.partition, record)
		} else {
			s.putBehind(l.partition, record)
		}
	}
	l.records, l.state = nil, state
	s.closed = append(s.closed, l)
	s.attention.raise()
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

func (s *scheduler) lookAtParked(at time.Time) {
	if s.dueAt.IsZero() || at.Before(s.dueAt) {
		s.dueAt = at
		s.attention.raise()
	}
}
