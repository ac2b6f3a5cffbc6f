package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gormbox/gormbox/outbox"
)

// A publish that ignores its timeout keeps its goroutine. These bound how many do.
const (
	maxHungPerEvent  = 3
	maxHungPerWorker = 3
)

var errStillHung = outbox.Unavailable(errors.New("earlier calls to the publisher have not returned"))

// workers are the goroutines that publish. They start on demand, and end when no queue is ready.
// The scheduler's lock guards their state.
type workers struct {
	ctx       context.Context // the parent of every publish
	scheduler *scheduler
	publisher outbox.Publisher
	config    outbox.RelayConfig
	idle      signal // the last one has left

	running   map[*worker]struct{}
	starting  bool // one is on its way to the first ready queue
	stopping  bool
	hung      map[Identity]int // calls that were given up on
	hungTotal int
}

type worker struct {
	cancel    context.CancelFunc
	queue     *keyQueue
	started   time.Time
	abandoned bool
}

func newWorkers(ctx context.Context, s *scheduler, publisher outbox.Publisher, config outbox.RelayConfig) *workers {
	ws := &workers{
		ctx: ctx, scheduler: s, publisher: publisher, config: config, idle: newSignal(),
		running: map[*worker]struct{}{}, hung: map[Identity]int{},
	}
	s.startWorkerLocked = ws.startLocked
	return ws
}

// startLocked starts one worker if there is work for it. That one starts the next.
func (ws *workers) startLocked() {
	if len(ws.scheduler.queues.ready) == 0 || ws.starting || len(ws.running) >= ws.config.Concurrency || ws.stopping {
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
	s.mu.Lock()
	defer s.unlock()
	ws.starting = false
	for !w.abandoned && ws.assignLocked(w) {
		ws.startLocked()
		record := w.queue.records[0]
		err := ws.obstacleLocked(record)
		if err == nil {
			s.unlock()
			err = ws.publish(ctx, record)
			s.mu.Lock()
		}
		if w.abandoned {
			ws.returnedLocked(record)
		} else {
			s.finishLocked(w.queue, w.started, err)
		}
	}
	ws.retireLocked(w)
}

// assignLocked gives w the next ready queue, while the lease lasts.
func (ws *workers) assignLocked(w *worker) bool {
	s := ws.scheduler
	w.queue, w.started = nil, time.Now()
	if len(s.queues.ready) > 0 && !ws.stopping && w.started.Before(s.holdings.validUntil) {
		w.queue = s.queues.takeReady()
	}
	return w.queue != nil
}

// obstacleLocked returns the reason why a record fails without a call to the publisher.
func (ws *workers) obstacleLocked(record *Record) error {
	if ws.hung[record.Identity()] >= maxHungPerEvent || ws.hungTotal >= maxHungPerWorker*max(ws.config.Concurrency, 100) {
		return errStillHung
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

// timeOut gives up on the publishes that have taken too long, and returns the time until it should look again.
func (ws *workers) timeOut(context.Context) (time.Duration, error) {
	s, limit := ws.scheduler, ws.config.PublishTimeout
	s.mu.Lock()
	defer s.unlock()
	next := limit
	for w := range ws.running {
		if w.queue == nil {
			continue
		}
		left := limit - time.Since(w.started)
		if left > 0 {
			next = min(next, left)
			continue
		}
		ws.abandonLocked(w)
		s.finishLocked(w.queue, w.started, outbox.Unavailable(fmt.Errorf("the broker did not confirm within %v", limit)))
	}
	ws.startLocked()
	return next, nil
}

// abandonLocked cancels a worker's publish and frees its place, whether or not the call returns.
func (ws *workers) abandonLocked(w *worker) {
	w.abandoned = true
	w.cancel()
	if w.queue != nil {
		ws.hung[w.queue.records[0].Identity()]++
		ws.hungTotal++
	}
	ws.retireLocked(w)
}

// returnedLocked notes the end of a call that was given up on.
func (ws *workers) returnedLocked(record *Record) {
	event := record.Identity()
	ws.hungTotal--
	ws.hung[event]--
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
