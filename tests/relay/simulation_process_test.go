package relay_test

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
)

// process is one relay's view of the world: its calls take time, fail, and stand still while it is paused.
type process struct {
	relay.Store
	world  *world
	name   string
	killed atomic.Bool

	mu       sync.Mutex
	resumeAt time.Time
	calls    map[string]int
}

func (p *process) pause(length time.Duration) {
	p.mu.Lock()
	p.resumeAt = time.Now().Add(length)
	p.mu.Unlock()
	time.Sleep(length)
}

func (p *process) proceed() error {
	p.mu.Lock()
	resumeAt := p.resumeAt
	p.mu.Unlock()
	if time.Sleep(time.Until(resumeAt)); p.killed.Load() {
		return errInjected
	}
	return nil
}

// call sends a request to the store and brings its answer back. Either can be lost.
func (p *process) call(name string, work func() error) error {
	p.mu.Lock()
	p.calls[name]++
	dice := p.world.dice(p.name, name, p.calls[name])
	p.mu.Unlock()
	travel := func() error {
		time.Sleep(upTo(dice, 10*time.Millisecond))
		if dice.IntN(25) == 0 && p.world.stormy() && !p.world.gentle {
			return errInjected
		}
		return p.proceed()
	}
	if err := travel(); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return travel()
}

func ask[T any](p *process, name string, work func() (T, error)) (answer T, err error) {
	err = p.call(name, func() (err error) {
		answer, err = work()
		return err
	})
	return answer, err
}

func (p *process) Publish(_ context.Context, m *outbox.Message) error { return p.world.broker(p, m) }

func (p *process) Heartbeat(ctx context.Context, forwarder string, lease time.Duration, cutOff bool) error {
	return p.call("heartbeat", func() error { return p.Store.Heartbeat(ctx, forwarder, lease, cutOff) })
}

func (p *process) Survey(ctx context.Context) (relay.Survey, error) {
	return ask(p, "survey", func() (relay.Survey, error) { return p.Store.Survey(ctx) })
}

func (p *process) Claim(ctx context.Context, forwarder string, n int) error {
	return p.call("claim", func() error { return p.Store.Claim(ctx, forwarder, n) })
}

func (p *process) Release(ctx context.Context, leases []relay.Lease) error {
	return p.call("release", func() error { return p.Store.Release(ctx, leases) })
}

func (p *process) Scan(ctx context.Context, scan relay.Scan) ([]relay.Ref, error) {
	return ask(p, "scan", func() ([]relay.Ref, error) { return p.Store.Scan(ctx, scan) })
}

func (p *process) Queues(ctx context.Context, leases []relay.Lease, after relay.Queue, limit int) ([]relay.QueueHead, error) {
	return ask(p, "queues", func() ([]relay.QueueHead, error) { return p.Store.Queues(ctx, leases, after, limit) })
}

func (p *process) Due(ctx context.Context, scans []relay.DueScan, known map[relay.Identity]bool) ([]relay.DueList, error) {
	return ask(p, "due", func() ([]relay.DueList, error) { return p.Store.Due(ctx, scans, known) })
}

func (p *process) Load(ctx context.Context, leases []relay.Lease, refs []relay.Ref) ([]*relay.Record, error) {
	return ask(p, "load", func() ([]*relay.Record, error) { return p.Store.Load(ctx, leases, refs) })
}

func (p *process) Complete(ctx context.Context, outcomes []relay.Outcome) error {
	return p.call("complete", func() error { return p.Store.Complete(ctx, outcomes) })
}

func (p *process) Settle(ctx context.Context, leases []relay.Lease, outcomes []relay.Outcome) error {
	return p.call("settle", func() error { return p.Store.Settle(ctx, leases, outcomes) })
}
