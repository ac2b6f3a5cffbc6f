package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

const (
	tickInterval = overdueAfter / 4
	// A publish that ignores its timeout keeps its goroutine. These bound how many do.
	maxHungPerEvent  = 3
	maxHungPerWorker = 3
)

var errStillHung = outbox.Unavailable(errors.New("earlier attempts have not returned"))

// workers are the goroutines that publish. They start on demand, and end when no queue can start.
//
// The healthy topics may have Concurrency calls that are not slow. The restricted ones get what all calls together
// leave of that number: a slow topic alone has every worker, and yet takes none from another.
//
// The scheduler's lock guards their state.
type workers struct {
	ctx       context.Context // the parent of every publish
	scheduler *scheduler
	publisher outbox.Publisher
	config    outbox.RelayConfig
	idle      signal // the last one has left
	// These bound only a consumer: see Handling.
	maxCalls, maxSlowCalls, maxCallsOfTopic int

	running          map[*worker]struct{}
	starting         bool // one is on its way to the next queue
	stopping         bool
	calls, slowCalls int
	// starved, if not nil, is a restricted topic that may start one call though no worker is left.
	starved   *topic
	hung      map[Identity]int // calls that were given up on
	hungTotal int
}

type worker struct {
	call      // with a nil queue between two
	cancel    context.CancelFunc
	abandoned bool
}

func newWorkers(ctx context.Context, s *scheduler, publisher outbox.Publisher, config outbox.RelayConfig) *workers {
	ws := &workers{
		ctx: ctx, scheduler: s, publisher: publisher, config: config, idle: newSignal(),
		running: map[*worker]struct{}{}, hung: map[Identity]int{},
		maxCalls: math.MaxInt, maxSlowCalls: math.MaxInt, maxCallsOfTopic: math.MaxInt,
	}
	if s.role.runsHandlers() {
		ws.maxCalls = config.Concurrency
		if !s.role.hasOneTopic() {
			ws.maxSlowCalls = max(1, config.Concurrency*3/4)
		}
		if !s.role.hasOneTopic() && config.Concurrency >= 4 {
			ws.maxCallsOfTopic = config.Concurrency - 1
		}
	}
	s.startWorkerLocked = ws.startLocked
	return ws
}

// nextTopicLocked returns the topic whose turn it is, or nil if no call may start.
func (ws *workers) nextTopicLocked() *topic {
	turns := &ws.scheduler.queues.turns
	healthy, restricted := ws.firstBelowItsBound(turns.healthy), ws.firstBelowItsBound(turns.restricted)
	mayAddSlow := ws.slowCalls < ws.maxSlowCalls
	switch {
	case ws.stopping, ws.calls >= ws.maxCalls:
		return nil
	case ws.starved != nil && len(ws.starved.ready) > 0 && ws.starved.calls < ws.maxCallsOfTopic && mayAddSlow:
		return ws.starved
	case healthy != nil && ws.calls-ws.slowCalls < ws.config.Concurrency:
		return healthy
	case restricted != nil && ws.calls < ws.config.Concurrency && mayAddSlow:
		return restricted
	}
	return nil
}

func (ws *workers) firstBelowItsBound(topics []*topic) *topic {
	for _, t := range topics {
		if t.calls < ws.maxCallsOfTopic {
			return t
		}
	}
	return nil
}

// startLocked starts one worker if there is work for it. That one starts the next.
func (ws *workers) startLocked() {
	if ws.starting || ws.nextTopicLocked() == nil {
		return
	}
	ctx, cancel := context.WithCancel(ws.ctx)
	w := &worker{cancel: cancel}
	ws.running[w] = struct{}{}
	ws.starting = true
	go ws.work(ctx, w)
}

func (ws *workers) work(ctx context.Context, w *worker) {
	defer w.cancel()
	s := ws.scheduler
	s.mu.Lock() // No deferred unlock: a publisher may end its goroutine, as a failing test does.
	ws.starting = false
	for now := time.Now(); !w.abandoned && ws.beginLocked(w, now); {
		ws.startLocked()
		record, t := w.record, w.topic
		err := ws.obstacleLocked(record, t)
		if err == nil {
			s.unlock()
			err = ws.publish(ctx, record)
			s.mu.Lock()
		}
		now = time.Now()
		if w.abandoned {
			ws.countHungLocked(record, t, -1)
		} else {
			ws.finishLocked(w, err, now)
		}
	}
	ws.retireLocked(w)
	s.unlock()
}

// beginLocked gives w the next call, while the lease lasts.
func (ws *workers) beginLocked(w *worker, now time.Time) bool {
	s, t := ws.scheduler, ws.nextTopicLocked()
	if t == nil || !now.Before(s.holdings.validUntil) {
		return false
	}
	q := s.queues.turns.take(t)
	w.call = call{queue: q, record: q.records[0], topic: t, started: now}
	ws.starved, t.lastStart = nil, now
	ws.calls++
	t.calls++
	if w.record.Attempts == 0 {
		t.firstAttempts++
	}
	if t.restricted() {
		w.slow = true
		ws.countSlowLocked(q.partition, 1)
	}
	return true
}

func (ws *workers) finishLocked(w *worker, err error, now time.Time) {
	ws.calls--
	w.topic.calls--
	if w.slow {
		ws.countSlowLocked(w.queue.partition, -1)
	}
	if err == nil {
		ws.scheduler.results.succeeded(&w.call, now)
	} else {
		ws.scheduler.results.failed(&w.call, err, now)
	}
	w.call = call{}
}

// countSlowLocked also lets a leaving partition drain once its slow calls have ended, and go on again if there is a new one.
func (ws *workers) countSlowLocked(p *partition, change int) {
	ws.slowCalls += change
	p.slowCalls += change
	if s := ws.scheduler; !p.lost && s.holdings.review(p) {
		s.queues.withdraw()
		s.attention.raise()
	}
}

// obstacleLocked returns the reason why a record fails without a call to the publisher.
// Calls that never return stop retries and restricted topics, and no new event of a healthy one.
func (ws *workers) obstacleLocked(record *Record, t *topic) error {
	if t.hung > 0 {
		tooMany := ws.hungTotal >= maxHungPerWorker*max(ws.config.Concurrency, 100)
		if ws.hung[record.Identity()] >= maxHungPerEvent || tooMany && (record.Attempts > 0 || t.down()) {
			return errStillHung
		}
	}
	return outbox.Permanent(record.Unreadable)
}

func (ws *workers) publish(ctx context.Context, record *Record) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the publisher panicked: %v", cause)
		}
	}()
	return ws.publisher.Publish(ctx, &record.Message)
}

func (ws *workers) retireLocked(w *worker) {
	delete(ws.running, w)
	if len(ws.running) == 0 {
		ws.idle.raise()
	}
}

// tick notes the calls that are overdue, gives up on those that have timed out, and returns the time until it should again.
func (ws *workers) tick(context.Context) (time.Duration, error) {
	s, limit := ws.scheduler, ws.config.PublishTimeout
	s.mu.Lock()
	defer s.unlock()
	now, next := time.Now(), min(tickInterval, limit)
	s.topics.tick(now)
	for w := range ws.running {
		if w.queue == nil {
			continue
		}
		took := now.Sub(w.started)
		if took >= limit {
			ws.abandonLocked(w)
			ws.finishLocked(w, ws.timeoutError(), now)
			continue
		}
		next = min(next, limit-took)
		if took >= overdueAfter && !w.overdue {
			if !w.slow {
				ws.countSlowLocked(w.queue.partition, 1)
			}
			w.slow, w.overdue = true, true
			s.results.overdue(&w.call, now)
		}
	}
	if !s.role.hasOneTopic() {
		s.results.checkCongestion(now)
	}
	// A topic without a call gets one, and so does one whose calls all hang: a new call may show that it is back.
	starves := func(t *topic) bool { return t.calls == 0 || t.down() && now.Sub(t.lastStart) >= overdueAfter }
	if i := slices.IndexFunc(s.queues.turns.restricted, starves); i >= 0 {
		ws.starved = s.queues.turns.restricted[i]
	}
	ws.startLocked()
	return next, nil
}

func (ws *workers) timeoutError() error {
	if ws.scheduler.role.runsHandlers() {
		return Refusal(errors.New("the handler has not returned, though its time is up"))
	}
	return outbox.Unavailable(fmt.Errorf("the broker did not confirm within %v", ws.config.PublishTimeout))
}

// abandonLocked cancels a worker's publish and frees its place, whether or not the call returns.
func (ws *workers) abandonLocked(w *worker) {
	w.abandoned = true
	w.cancel()
	if w.queue != nil {
		ws.countHungLocked(w.record, w.topic, 1)
	}
	ws.retireLocked(w)
}

func (ws *workers) countHungLocked(record *Record, t *topic, change int) {
	event := record.Identity()
	ws.hungTotal += change
	t.hung += change
	ws.hung[event] += change
	if ws.hung[event] == 0 {
		delete(ws.hung, event)
	}
}

// stop starts no more publishes, and gives those in flight until grace has passed.
func (ws *workers) stop(grace time.Duration) {
	s, deadline := ws.scheduler, time.Now().Add(grace)
	s.mu.Lock()
	defer s.unlock()
	ws.stopping = true
	s.holdings.generation++ // A read that is under way is not admitted.
	for len(ws.running) > 0 && time.Now().Before(deadline) {
		s.unlock()
		ws.idle.wait(ws.ctx, time.Until(deadline))
		s.mu.Lock()
	}
	for w := range ws.running {
		ws.abandonLocked(w)
	}
}
