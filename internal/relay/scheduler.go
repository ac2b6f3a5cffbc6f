package relay

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// scheduler is where a run's goroutines meet. It does no I/O: each method takes the lock, and passes the work to its parts.
type scheduler struct {
	config outbox.RelayConfig
	signals
	// startWorkerLocked starts a worker if a queue is ready and there is room for one.
	startWorkerLocked func()

	mu       sync.Mutex
	holdings holdings
	buffer   buffer
	queues   keyQueues
	outcomes outcomes
	health   health
	reports  reports
	dueAt    time.Time // when to look at the parked events; zero for never
}

// signals wake the loops.
type signals struct {
	committed      signal // the application stored events
	attention      signal // the reader has work other than polling
	resurvey       signal // ownership is in doubt, or a partition is ready to go
	confirmed      signal // there are deliveries to complete
	batchConfirmed signal // and enough of them
}

func newScheduler(config outbox.RelayConfig, log *slog.Logger) *scheduler {
	s := &scheduler{config: config, signals: signals{newSignal(), newSignal(), newSignal(), newSignal(), newSignal()}}
	s.holdings = holdings{partitions: map[int]*partition{}, drained: s.resurvey}
	s.buffer = newBuffer(config.BatchSize)
	s.outcomes = outcomes{batchSize: config.BatchSize, attention: s.attention, confirmed: s.confirmed, batchConfirmed: s.batchConfirmed}
	s.queues = keyQueues{byKey: map[ownedKey]*keyQueue{}, holdings: &s.holdings, buffer: &s.buffer, outcomes: &s.outcomes, attention: s.attention}
	s.health = health{failingKeys: map[int64]struct{}{}}
	s.reports = reports{logger: log, observer: config.Observer}
	return s
}

// unlock releases the lock, and then makes the reports that came up under it.
func (s *scheduler) unlock() {
	queued := s.reports.take()
	s.mu.Unlock()
	for _, report := range queued {
		report()
	}
}

// own replaces the set of leases with the store's.
func (s *scheduler) own(leases []Lease, validUntil time.Time, due bool) {
	s.mu.Lock()
	defer s.unlock()
	before := s.holdings.generation
	s.loseLocked(func(p *partition) bool { return !p.among(leases) })
	s.holdings.adopt(leases)
	s.holdings.validUntil = validUntil
	if due || s.holdings.generation != before {
		s.lookAtParkedLocked(time.Now())
	}
	s.startWorkerLocked()
}

// giveUp drops all that was read under leases which the store has refused. The next survey brings back those that still hold.
func (s *scheduler) giveUp(leases []Lease) {
	s.mu.Lock()
	defer s.unlock()
	s.loseLocked(func(p *partition) bool { return p.among(leases) })
	s.resurvey.raise()
}

func (s *scheduler) loseLocked(isLost func(*partition) bool) {
	lost := s.holdings.lose(isLost)
	if lost > 0 {
		s.queues.dropReady(isWithdrawn)
		s.reports.log(slog.LevelWarn, "the lease ran out, or the database went back in time; events in flight may be delivered again",
			slog.Int("partitions", lost))
	}
}

func isWithdrawn(q *keyQueue) bool { return q.partition.withdrawn() }

// shedTo drains the partitions beyond share, and returns those that are ready to go.
func (s *scheduler) shedTo(share int) []Lease {
	s.mu.Lock()
	defer s.unlock()
	before := s.holdings.generation
	drained := s.holdings.shedTo(share)
	if s.holdings.generation != before {
		s.queues.dropReady(isWithdrawn)
	}
	return drained
}

// view is what the reader needs to know at the start of a step.
type view struct {
	leases     []Lease
	generation int
	known      int
	paused     bool
	outage     bool
	dueAt      time.Time
	retryWorks bool
}

func (s *scheduler) view() view {
	s.mu.Lock()
	defer s.unlock()
	leases := s.holdings.readable()
	// This bounds memory, and the duplicates after a crash.
	tooManyUnrecorded := len(s.outcomes.deliveries) > s.buffer.capacity
	return view{
		leases: leases, generation: s.holdings.generation, known: s.holdings.known, dueAt: s.dueAt,
		paused: len(leases) == 0 || tooManyUnrecorded || s.buffer.exhausted(len(s.queues.ready) > 0) || time.Now().After(s.holdings.validUntil),
		outage: s.health.outage(), retryWorks: !s.health.retryFailed,
	}
}

func (s *scheduler) withoutKnown(refs []Ref) []Ref {
	s.mu.Lock()
	defer s.unlock()
	return slices.DeleteFunc(refs, s.holdings.knows)
}

func (s *scheduler) pick(from *listing) []Ref {
	s.mu.Lock()
	defer s.unlock()
	return s.buffer.pick(from)
}

// beginDue resets the time to look at parked events, and returns those that are in memory.
func (s *scheduler) beginDue() map[Identity]bool {
	s.mu.Lock()
	defer s.unlock()
	s.dueAt = time.Time{}
	return s.holdings.knownParked()
}

// pickDue chooses a batch of parked events. Without room it takes only the first of each key.
func (s *scheduler) pickDue(refs []Ref, limit int, next time.Duration) (batch []Ref) {
	s.mu.Lock()
	defer s.unlock()
	if next > 0 {
		s.lookAtParkedLocked(time.Now().Add(next))
	}
	weight := 0
	for i, ref := range refs {
		if i == limit || weight >= s.buffer.batch {
			s.lookAtParkedLocked(time.Now())
			break
		}
		// Skip followers that are already loaded. A late commit can put an older event ahead of them.
		if !ref.Behind || s.buffer.hasRoom() && !s.holdings.knows(ref) {
			batch = append(batch, ref)
			weight += ref.weight()
		}
	}
	return batch
}

func (s *scheduler) lookAtParkedLocked(at time.Time) {
	if s.dueAt.IsZero() || at.Before(s.dueAt) {
		s.dueAt = at
		s.attention.raise()
	}
}

// admit queues the records of a read, unless the generation has passed since it began.
func (s *scheduler) admit(generation int, records []*Record) {
	s.mu.Lock()
	defer s.unlock()
	if generation != s.holdings.generation {
		return
	}
	for _, record := range records {
		s.queues.add(record)
	}
	s.startWorkerLocked()
}

// finishLocked applies the result of publishing a queue's first event.
func (s *scheduler) finishLocked(q *keyQueue, started time.Time, err error) {
	record := q.records[0]
	if record.Parked {
		s.health.retryFailed = err != nil
	}
	if err != nil {
		s.failLocked(q, err)
		return
	}
	if s.health.succeeded(record, started) {
		s.reports.log(slog.LevelInfo, "the broker accepts events again")
		s.attention.raise()
	}
	if s.config.Retention > 0 {
		s.queues.advance(q, Retain)
	} else {
		s.queues.advance(q, Delete)
	}
}

func (s *scheduler) failLocked(q *keyQueue, err error) {
	record, transient := q.records[0], !outbox.IsPermanent(err)
	if transient && !record.Parked && s.health.outage() {
		s.queues.close(q, dropped)
		return
	}
	outageBegan := transient && s.health.failed(record, err)
	verdict, failure := judge(&s.config, record, err, s.health.suspectsBroker())
	s.reports.failure(record, verdict, failure)
	s.queues.block(q, verdict, failure)
	if outageBegan {
		s.reports.log(slog.LevelError, "every publish fails; probing until one succeeds", slog.String("error", failure.Error))
		s.queues.dropReady(func(*keyQueue) bool { return true })
	}
}

func (s *scheduler) takeDeliveries() []Outcome {
	s.mu.Lock()
	defer s.unlock()
	return s.outcomes.takeDeliveries()
}

func (s *scheduler) deliveriesDone() {
	s.mu.Lock()
	defer s.unlock()
	s.outcomes.deliveriesDone()
}

func (s *scheduler) takeSettlements() settlementBatch {
	s.mu.Lock()
	defer s.unlock()
	batch := s.outcomes.takeSettlements()
	batch.closedQueues = len(s.queues.closed)
	return batch
}

// settlementsDone forgets what the store has recorded by now. The reader calls it between two reads.
func (s *scheduler) settlementsDone(batch settlementBatch) {
	s.mu.Lock()
	defer s.unlock()
	s.outcomes.settlementsDone(batch, &s.holdings)
	s.queues.removeClosed(batch.closedQueues)
	now := time.Now()
	for _, outcome := range batch.outcomes {
		if outcome.Verdict == Hold {
			s.lookAtParkedLocked(now.Add(outcome.Failure.RetryIn))
		} else {
			s.lookAtParkedLocked(now)
		}
	}
}
