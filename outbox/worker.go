package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A publish that ignores its timeout keeps its goroutine. These bound how many do.
const (
	maxHungPerEvent  = 3
	maxHungPerWorker = 3
)

var errStillHung = Unavailable(errors.New("earlier calls to the publisher have not returned"))

// pool is the scheduler's goroutines that publish. They start on demand and end when no lane is ready.
type pool struct {
	workers   map[*worker]struct{}
	starting  bool             // a worker is on its way to the first ready lane
	hung      map[Identity]int // calls that were given up on, by event
	hungTotal int
}

type worker struct {
	cancel    context.CancelFunc
	lane      *lane
	started   time.Time
	abandoned bool
}

// spawn starts one worker if there is work for it. That one starts the next.
func (s *scheduler) spawn() {
	if len(s.ready) == 0 || s.pool.starting || len(s.pool.workers) >= s.config.Concurrency || s.stopping {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	w := &worker{cancel: cancel}
	s.pool.workers[w] = struct{}{}
	s.pool.starting = true
	go s.work(ctx, w)
}

func (s *scheduler) work(ctx context.Context, w *worker) {
	defer w.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pool.starting = false
	for !w.abandoned && s.assign(w) {
		s.spawn()
		record := w.lane.records[0]
		err := s.obstacle(record)
		if err == nil {
			s.mu.Unlock()
			err = s.publish(ctx, record)
			s.mu.Lock()
		}
		if !w.abandoned {
			s.finish(w, err)
			continue
		}
		s.pool.hungTotal--
		if s.pool.hung[record.Identity()]--; s.pool.hung[record.Identity()] == 0 {
			delete(s.pool.hung, record.Identity())
		}
	}
	s.retire(w)
}

func (s *scheduler) retire(w *worker) {
	if delete(s.pool.workers, w); len(s.pool.workers) == 0 {
		s.idle.raise()
	}
}

// assign gives w the next ready lane, while the lease lasts.
func (s *scheduler) assign(w *worker) bool {
	w.lane, w.started = nil, time.Now()
	if len(s.ready) > 0 && !s.stopping && w.started.Before(s.validUntil) {
		w.lane, s.ready[0], s.ready = s.ready[0], nil, s.ready[1:]
	}
	return w.lane != nil
}

// obstacle returns the reason why a record fails without a call to the publisher.
func (s *scheduler) obstacle(record *Record) error {
	if s.pool.hung[record.Identity()] >= maxHungPerEvent || s.pool.hungTotal >= maxHungPerWorker*max(s.config.Concurrency, 100) {
		return errStillHung
	}
	return Permanent(record.Unreadable)
}

func (s *scheduler) publish(ctx context.Context, record *Record) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the publisher panicked: %v", cause)
		}
	}()
	return s.publisher.Publish(ctx, &record.Message)
}

// timeOut gives up on the publishes that have taken too long.
func (s *scheduler) timeOut(context.Context) (time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.config.PublishTimeout
	for w := range s.pool.workers {
		if w.lane == nil {
			continue
		}
		if left := s.config.PublishTimeout - time.Since(w.started); left > 0 {
			next = min(next, left)
			continue
		}
		s.abandon(w)
		s.finish(w, Unavailable(fmt.Errorf("the broker did not confirm within %v", s.config.PublishTimeout)))
	}
	s.spawn()
	return next, nil
}

// abandon cancels a worker's publish and frees its place, whether or not the call returns.
func (s *scheduler) abandon(w *worker) {
	w.abandoned = true
	w.cancel()
	if w.lane != nil {
		s.pool.hung[w.lane.records[0].Identity()]++
		s.pool.hungTotal++
	}
	s.retire(w)
}

// stop starts no more publishes, and gives those in flight until grace has passed.
func (s *scheduler) stop(grace time.Duration) {
	deadline := time.Now().Add(grace)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	for len(s.pool.workers) > 0 && time.Now().Before(deadline) {
		s.mu.Unlock()
		s.idle.wait(s.ctx, time.Until(deadline))
		s.mu.Lock()
	}
	for w := range s.pool.workers {
		s.abandon(w)
	}
}
