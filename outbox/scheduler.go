package outbox

import (
	"context"
	"log/slog"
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
	deliveries []queuedOutcome // of pending events; they can be recorded at any time
	completing int             // so many of them are being recorded
	removed    []knownEvent    // those that have been
	parkings   []queuedOutcome // all other outcomes; they must be settled before the next read
	dueAt      time.Time       // when to look at the parked events; zero for never
	health     health
	pool       pool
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

func newScheduler(ctx context.Context, publisher Publisher, config RelayConfig, log *slog.Logger) *scheduler {
	return &scheduler{
		ctx: ctx, publisher: publisher, config: config, log: log,
		committed: newSignal(), attention: newSignal(), resurvey: newSignal(),
		confirmed: newSignal(), batchConfirmed: newSignal(), idle: newSignal(),
		partitions: map[int]*partition{},
		buffer:     newBuffer(config.BatchSize),
		health:     health{failing: map[int64]struct{}{}},
		pool:       pool{workers: map[*worker]struct{}{}, hung: map[Identity]int{}},
	}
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
		p.known[record.Identity()] = record.Parked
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

// drop forgets a record and leaves the store as it is.
func (s *scheduler) drop(p *partition, record *Record) {
	s.free(record)
	s.forget(p, record.Identity())
}

func (s *scheduler) free(record *Record) {
	if s.buffer.remove(record.Ref) {
		s.attention.raise()
	}
}

func (s *scheduler) forget(p *partition, event Identity) {
	if p.lost {
		return
	}
	delete(p.known, event)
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

func (s *scheduler) lookAtParked(at time.Time) {
	if s.dueAt.IsZero() || at.Before(s.dueAt) {
		s.dueAt = at
		s.attention.raise()
	}
}
