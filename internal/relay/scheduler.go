package relay

import (
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// scheduler is where a run's goroutines meet. It does no I/O: each method takes the lock, and passes the work to its parts.
type scheduler struct {
	signals
	role role
	// startWorkerLocked starts a worker if a queue is ready and there is room for one.
	startWorkerLocked func()

	mu       sync.Mutex
	holdings holdings
	buffer   buffer
	queues   keyQueues
	outcomes outcomes
	topics   topics
	retries  retries
	results  results
	reports  reports
}

// signals wake the loops.
type signals struct {
	committed      signal // the application stored events
	hinted         signal // another process did
	attention      signal // the reader has work other than polling
	resurvey       signal // ownership is in doubt, or a partition is ready to go
	confirmed      signal // there are deliveries to complete
	batchConfirmed signal // and enough of them
}

func newScheduler(config outbox.RelayConfig, role role, log *slog.Logger) *scheduler {
	s := &scheduler{role: role, signals: signals{newSignal(), newSignal(), newSignal(), newSignal(), newSignal(), newSignal()}}
	s.holdings = holdings{partitions: map[int]*partition{}, drained: s.resurvey}
	s.buffer = newBuffer(config.BatchSize)
	s.outcomes = outcomes{batchSize: config.BatchSize, attention: s.attention, confirmed: s.confirmed, batchConfirmed: s.batchConfirmed}
	s.queues = keyQueues{byKey: map[ownedKey]*keyQueue{}, topics: &s.topics, retries: &s.retries,
		holdings: &s.holdings, buffer: &s.buffer, outcomes: &s.outcomes, attention: s.attention}
	s.topics = topics{byName: map[string]*topic{}, strikeLimit: min(maxStrikes, config.Concurrency), now: time.Now()}
	s.retries = retries{topics: &s.topics, holdings: &s.holdings, buffer: &s.buffer, concurrency: config.Concurrency, attention: s.attention,
		queues: &s.queues, maxFailed: math.MaxInt}
	if role.runsHandlers() {
		s.retries.maxFailed = max(1, config.Concurrency/2)
	}
	s.results = results{config: &config, role: role, queues: &s.queues, topics: &s.topics, retries: &s.retries, reports: &s.reports, blame: blame{topics: &s.topics}}
	s.reports = reports{logger: log, verb: role.verb, observer: config.Observer}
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
		s.retries.lookAfter(0)
	}
	s.startWorkerLocked()
}

// noteDiscards has all that is in memory read again if an operator has discarded anything. Publishes in flight go on.
func (s *scheduler) noteDiscards(count int64) {
	s.mu.Lock()
	defer s.unlock()
	if count != s.queues.discards {
		s.queues.discards = count
		s.holdings.generation++
		s.queues.withdraw()
	}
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
		s.queues.withdraw()
		s.reports.log(slog.LevelWarn, "the lease ran out, or the database went back in time; events in flight may be delivered again",
			slog.Int("partitions", lost))
	}
}

// shedTo has the partitions beyond share leave, and returns those that are ready to go.
func (s *scheduler) shedTo(share int) []Lease {
	s.mu.Lock()
	defer s.unlock()
	drained, changed := s.holdings.shedTo(share)
	if changed {
		s.queues.withdraw()
		s.retries.lookAfter(0)
	}
	return drained
}

// cutOff reports that no publish gets through. With afresh, it first forgets those so far.
func (s *scheduler) cutOff(afresh bool) bool {
	s.mu.Lock()
	defer s.unlock()
	if afresh {
		s.results.reach = reach{}
	}
	return !s.role.runsHandlers() && s.results.reach.cutOff(time.Now())
}

// view is what the reader needs to know at the start of a step.
type view struct {
	leases     []Lease
	generation int
	known      int
	paused     bool
	lookAt     time.Time // at the retry queues
}

func (s *scheduler) view() view {
	s.mu.Lock()
	defer s.unlock()
	leases, _ := s.holdings.readable()
	// This bounds memory, and the duplicates after a crash.
	tooManyUnrecorded := len(s.outcomes.deliveries) > s.buffer.capacity
	workersBusy := len(s.queues.turns.healthy) > 0
	return view{
		leases: leases, generation: s.holdings.generation, known: s.holdings.known, lookAt: s.retries.lookAt,
		paused: len(leases) == 0 || tooManyUnrecorded || s.buffer.exhausted(workersBusy) || time.Now().After(s.holdings.validUntil),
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

// beginRound resets the time to look at the retry queues.
func (s *scheduler) beginRound() {
	s.mu.Lock()
	defer s.unlock()
	s.retries.lookAt = time.Time{}
}

func (s *scheduler) planRetries(heads []QueueHead) ([]DueScan, map[Identity]bool) {
	s.mu.Lock()
	defer s.unlock()
	return s.retries.plan(heads)
}

func (s *scheduler) pickRetries(scans []DueScan, lists []DueList) []Ref {
	s.mu.Lock()
	defer s.unlock()
	return s.retries.pick(scans, lists)
}

// admit queues the records of a read, unless the generation has passed since it began.
func (s *scheduler) admit(generation int, records []*Record) {
	s.mu.Lock()
	defer s.unlock()
	if generation != s.holdings.generation {
		return
	}
	for _, record := range records {
		if record.Discard {
			s.retries.earn(s.topics.get(record.Topic), record)
		}
		s.queues.add(record)
	}
	s.startWorkerLocked()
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
	for _, outcome := range batch.outcomes {
		if outcome.Verdict == Hold {
			s.retries.lookAfter(outcome.Failure.RetryIn)
		} else {
			s.retries.lookAfter(0)
		}
	}
	if len(batch.outcomes) == 0 && batch.closedQueues > 0 { // Parked events have left memory untried.
		s.retries.lookAfter(0)
	}
}
