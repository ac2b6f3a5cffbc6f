package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Publisher hands messages to a broker. It is called from many goroutines at once.
type Publisher interface {
	// Publish returns nil only once the broker has confirmed the message.
	// It can mark its error as [Permanent] or [Unavailable].
	Publish(ctx context.Context, message *Message) error
}

// PublisherFunc makes a function a [Publisher].
type PublisherFunc func(ctx context.Context, message *Message) error

// Publish calls f.
func (f PublisherFunc) Publish(ctx context.Context, message *Message) error { return f(ctx, message) }

// Relay moves events from a [Store] to a [Publisher]: keys side by side, each key in order.
// Any number of relays can share one store.
type Relay struct {
	store     Store
	publisher Publisher
	config    RelayConfig
	runs      sync.Map // of *run
}

// NewRelay returns a relay, or an error that names the invalid field of config.
func NewRelay(store Store, publisher Publisher, config RelayConfig) (*Relay, error) {
	if store == nil || publisher == nil {
		return nil, errors.New("outbox: a relay needs a store and a publisher")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	return &Relay{store: store, publisher: config.Observer.Wrap(publisher), config: config}, nil
}

// Run delivers events until ctx ends, and returns nil after a clean stop. It outlasts failures
// of the database and the broker, except for an [ErrIncompatible], which it returns.
func (r *Relay) Run(ctx context.Context) error {
	name := r.config.uniqueName()
	run := &run{Relay: r, name: name, log: r.config.Logger.With("forwarder", name), store: newWatchedStore(r.store)}
	r.runs.Store(run, nil)
	defer r.runs.Delete(run)
	if err := run.awaitStore(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	return run.deliver(ctx)
}

var errNotRunning = errors.New("outbox: the forwarder is not running, or has not reached the database yet")

// Ready returns nil while Run is at work, and otherwise says why it is not. It asks no server.
func (r *Relay) Ready() error {
	err := errNotRunning
	for key := range r.runs.Range {
		run := key.(*run)
		if trouble := run.store.trouble(0, neededJobs...); trouble != nil {
			return fmt.Errorf("outbox: %w", trouble)
		}
		if run.joined.Load() {
			err = nil
		}
	}
	return err
}

// run is one call of [Relay.Run]. Its loops meet in the scheduler.
type run struct {
	*Relay
	name      string
	log       *slog.Logger
	store     watchedStore
	joined    atomic.Bool // it has a lease
	scheduler *scheduler
	loops     sync.WaitGroup
}

// deleteLinger gathers deliveries, so that a trickle of events does not cost one commit each.
const deleteLinger = 50 * time.Millisecond

func (r *run) awaitStore(ctx context.Context) (incompatible error) {
	r.loop(ctx, "check the schema", nil, func(ctx context.Context) (time.Duration, error) {
		err := r.store.Check(ctx)
		if errors.Is(err, ErrIncompatible) {
			incompatible, err = err, nil
		}
		return finished, err
	})
	return incompatible
}

func (r *run) deliver(ctx context.Context) error {
	// Leases and outcomes outlive ctx, for as long as publishes do.
	lasting, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	// A write that is under way at the stop may finish: cancelled, it would keep its locks and have to be repeated.
	last, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	s := newScheduler(lasting, r.publisher, r.config, r.log)
	r.scheduler = s
	defer r.store.Notify(s.committed)()
	reader, member := &reader{run: r, writes: last, lastFound: time.Now()}, &member{run: r, fail: fail}
	r.loops.Go(func() { r.loop(ctx, "read events", reader.wait, reader.step) })
	r.loops.Go(func() { r.loop(ctx, "remove expired events", nil, r.expire) })
	r.loops.Go(func() { r.loop(lasting, "keep the lease", s.resurvey.wait, member.step) })
	r.loops.Go(func() {
		r.loop(lasting, "record deliveries", s.confirmed.wait, func(ctx context.Context) (time.Duration, error) {
			s.batchConfirmed.wait(ctx, deleteLinger)
			return time.Hour, r.complete(last)
		})
	})
	r.loops.Go(func() { r.loop(lasting, "time publishes out", nil, s.timeOut) })
	<-ctx.Done()

	// Publishes get most of the time; the rest is for recording them.
	defer time.AfterFunc(r.config.StopTimeout, giveUp).Stop()
	s.stop(r.config.StopTimeout * 3 / 4)
	abort()
	r.loops.Wait()
	err := r.signOff(last)
	member.report(0)
	if cause := context.Cause(ctx); errors.Is(cause, ErrIncompatible) {
		return cause
	}
	return err
}

// signOff records what is left and frees the partitions.
func (r *run) signOff(ctx context.Context) (err error) {
	for failures := 1; failures <= 3; failures++ {
		if err = errors.Join(r.complete(ctx), r.settle(ctx)); err == nil {
			break
		}
		sleep(ctx, backoff(minStoreBackoff, maxStoreBackoff, failures, time.Now().UnixNano()))
	}
	if err = errors.Join(err, r.store.Heartbeat(ctx, r.name, 0)); err != nil {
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
	r.scheduler.completed(len(outcomes))
	return nil
}

// settle writes all other outcomes to the store. They stay queued if that fails.
func (r *run) settle(ctx context.Context) error {
	batch := r.scheduler.takeParkings()
	if len(batch.outcomes) > 0 {
		err := r.store.Settle(ctx, batch.leases, batch.outcomes)
		if errors.Is(err, ErrLeaseLost) {
			r.scheduler.giveUp(batch.leases)
		}
		if err != nil {
			return err
		}
	}
	r.scheduler.settled(batch)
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
