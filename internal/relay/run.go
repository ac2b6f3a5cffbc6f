package relay

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

// run is one call of [Relay.Run]. Its loops meet in the scheduler.
type run struct {
	config    outbox.RelayConfig
	publisher outbox.Publisher
	role      role
	name      string
	log       *slog.Logger
	store     watchedStore
	joined    atomic.Bool // it has seen the other forwarders
	ownsAll   atomic.Bool
	scheduler *scheduler
	loops     sync.WaitGroup
}

// completeLinger gathers deliveries, so that a trickle of events does not cost one commit each.
const completeLinger = 50 * time.Millisecond

func (r *run) awaitStore(ctx context.Context) (incompatible error) {
	r.loop(ctx, "check the schema", nil, func(ctx context.Context) (time.Duration, error) {
		err := r.store.Check(ctx)
		if err == nil && r.role.runsHandlers() {
			err = r.store.do(ctx, checking, r.role.handling.Join)
		}
		if errors.Is(err, outbox.ErrIncompatible) {
			incompatible, err = err, nil
		}
		return finished, err
	})
	return incompatible
}

func (r *run) deliver(ctx context.Context) error {
	// Leases and outcomes outlive ctx, for as long as publishes do.
	publishing, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	// A write that is under way at the stop may finish: cancelled, it would keep its locks and have to be repeated.
	writing, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	s := newScheduler(r.config, r.role, r.log)
	workers := newWorkers(publishing, s, r.publisher, r.config)
	r.scheduler = s
	defer r.store.Notify(WakeUps{Committed: s.committed, Hinted: s.hinted, OwnsAll: r.ownsAll.Load})()
	member := &member{run: r, fail: fail}
	reader := &reader{run: r, writes: writing, retrier: retrier{store: r.store, scheduler: s}, blockedEvents: map[int64]int{}, polling: newPolling(r.config.PollInterval)}
	r.loops.Go(func() { r.loop(ctx, "read events", reader.wait, reader.step) })
	r.loops.Go(func() { r.loop(ctx, "remove expired events", nil, r.expire) })
	r.loops.Go(func() { r.loop(publishing, "keep the lease", s.resurvey.wait, member.step) })
	r.loops.Go(func() {
		r.loop(publishing, "record deliveries", s.confirmed.wait, func(ctx context.Context) (time.Duration, error) {
			s.batchConfirmed.wait(ctx, completeLinger)
			return time.Hour, r.complete(writing)
		})
	})
	r.loops.Go(func() { r.loop(publishing, "time publishes out", nil, workers.tick) })
	jobsEnded := r.startJobs(ctx, fail)
	<-ctx.Done()

	// Publishes get most of the time; the rest is for recording them.
	defer time.AfterFunc(r.config.StopTimeout, giveUp).Stop()
	workers.stop(r.config.StopTimeout * 3 / 4)
	abort()
	r.loops.Wait()
	err := r.signOff(writing)
	member.report(0)
	select {
	case <-jobsEnded:
	case <-writing.Done():
	}
	if cause := context.Cause(ctx); errors.Is(cause, outbox.ErrIncompatible) || outbox.IsPermanent(cause) {
		return cause
	}
	return err
}

// startJobs runs those of a consumer.
func (r *run) startJobs(ctx context.Context, fail context.CancelCauseFunc) (ended <-chan struct{}) {
	var running sync.WaitGroup
	done := make(chan struct{})
	if !r.role.runsHandlers() {
		close(done)
		return done
	}
	for _, job := range r.role.handling.Jobs {
		running.Go(func() {
			r.loop(ctx, job.Name, nil, func(ctx context.Context) (time.Duration, error) {
				pause, err := job.Step(ctx)
				if outbox.IsPermanent(err) {
					fail(err)
				}
				return pause, err
			})
		})
	}
	go func() {
		running.Wait()
		close(done)
	}()
	return done
}

// signOff records what is left and frees the partitions.
func (r *run) signOff(ctx context.Context) (err error) {
	for failures := 1; failures <= 3; failures++ {
		err = errors.Join(r.complete(ctx), r.settle(ctx))
		if err == nil {
			break
		}
		pace.Sleep(ctx, backoff(minStoreBackoff, maxStoreBackoff, failures, time.Now().UnixNano()))
	}
	err = errors.Join(err, r.store.Heartbeat(ctx, r.name, 0, false))
	if err != nil {
		return errors.Join(errors.New("outbox: the stop was not clean, so some events may be delivered again"), err)
	}
	return nil
}

// complete writes the deliveries of pending events to the store. They stay queued if that fails.
func (r *run) complete(ctx context.Context) error {
	outcomes := r.scheduler.takeDeliveries()
	if len(outcomes) == 0 {
		return nil
	}
	if err := r.store.Complete(ctx, outcomes); err != nil {
		return err
	}
	r.scheduler.deliveriesDone()
	return nil
}

// settle writes all other outcomes to the store. They stay queued if that fails.
func (r *run) settle(ctx context.Context) error {
	batch := r.scheduler.takeSettlements()
	if len(batch.outcomes) > 0 {
		err := r.store.Settle(ctx, batch.leases, batch.outcomes)
		if errors.Is(err, ErrLeaseLost) {
			r.scheduler.giveUp(batch.leases)
		}
		if err != nil {
			return err
		}
	}
	r.scheduler.settlementsDone(batch)
	return nil
}

// expire clears the history in bounded batches.
func (r *run) expire(ctx context.Context) (time.Duration, error) {
	const batch = 5000
	if r.config.Retention == 0 {
		return finished, nil
	}
	start := time.Now()
	removed, err := r.store.Expire(ctx, r.config.Retention, batch)
	if removed == batch {
		return time.Since(start), err
	}
	return min(max(r.config.Retention/10, time.Second), time.Minute), err
}
