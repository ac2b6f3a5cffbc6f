package outbox

import (
	"context"
	"errors"
	"log/slog"
	"sync"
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
	return &Relay{store, config.Observer.Wrap(publisher), config}, nil
}

// Run delivers events until ctx ends, and returns nil after a clean stop. It outlasts failures
// of the database and the broker, except for an [ErrIncompatible], which it returns.
func (r *Relay) Run(ctx context.Context) error {
	name := r.config.uniqueName()
	run := &run{Relay: r, name: name, log: r.config.Logger.With("forwarder", name)}
	if err := run.awaitStore(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	return run.deliver(ctx)
}

// run is one call of [Relay.Run]. Its loops meet in the scheduler.
type run struct {
	*Relay
	name      string
	log       *slog.Logger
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
	reader, member := &reader{run: r, lastFound: time.Now()}, &member{run: r, fail: fail}
	r.loops.Go(func() { r.loop(ctx, "read events", reader.wait, reader.step) })
	r.loops.Go(func() { r.loop(ctx, "remove expired events", nil, r.expire) })
	r.loops.Go(func() { r.loop(lasting, "keep the lease", s.resurvey.wait, member.step) })
	r.loops.Go(func() {
		r.loop(lasting, "record deliveries", s.confirmed.wait, func(ctx context.Context) (time.Duration, error) {
			s.batchConfirmed.wait(ctx, deleteLinger)
			ctx, cancel := context.WithTimeout(last, storeTimeout)
			defer cancel()
			return time.Hour, r.settle(ctx, &s.deliveries)
		})
	})
	r.loops.Go(func() { r.loop(lasting, "time publishes out", nil, s.timeOut) })
	<-ctx.Done()

	// Publishes get most of the time; the rest is for recording them.
	defer time.AfterFunc(r.config.StopTimeout, giveUp).Stop()
	s.stop(r.config.StopTimeout * 3 / 4)
	abort()
	r.loops.Wait()
	err := r.signOff(last, member)
	member.report(0)
	if cause := context.Cause(ctx); errors.Is(cause, ErrIncompatible) {
		return cause
	}
	return err
}

// signOff records what is left and frees the partitions.
func (r *run) signOff(ctx context.Context, member *member) (err error) {
	for failures := 1; failures <= 3; failures++ {
		if err = errors.Join(r.settle(ctx, &r.scheduler.deliveries), r.settle(ctx, &r.scheduler.parkings)); err == nil {
			break
		}
		if errors.Is(err, ErrLeaseLost) {
			_, _ = member.survey(ctx) // The next attempt shows whether it helped.
		}
		sleep(ctx, backoff(minStoreBackoff, maxStoreBackoff, failures, time.Now().UnixNano()))
	}
	if err = errors.Join(err, r.store.Heartbeat(ctx, r.name, 0)); err != nil {
		return errors.Join(errors.New("outbox: the stop was not clean, so some events may be delivered again"), err)
	}
	return nil
}

// settle writes the outcomes of a queue to the store. They stay queued if that fails.
func (r *run) settle(ctx context.Context, queue *outcomeQueue) error {
	leases, outcomes := r.scheduler.unsettled(queue)
	if len(outcomes) > 0 {
		if err := r.store.Settle(ctx, leases, outcomes); err != nil {
			if errors.Is(err, ErrLeaseLost) {
				r.scheduler.resurvey.raise()
			}
			return err
		}
	}
	r.scheduler.settled(queue)
	return nil
}

// expire clears the history in bounded batches.
func (r *run) expire(ctx context.Context) (time.Duration, error) {
	const batch = 5000
	if r.config.Retention == 0 {
		return finished, nil
	}
	if !r.scheduler.owns(0) { // One forwarder is enough.
		return time.Second, nil
	}
	start := time.Now()
	removed, err := r.store.Expire(ctx, r.config.Retention, batch)
	if removed == batch {
		return time.Since(start), err
	}
	return min(max(r.config.Retention/10, time.Second), time.Minute), err
}
