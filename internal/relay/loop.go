package relay

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	minStoreBackoff = 20 * time.Millisecond
	maxStoreBackoff = 2 * time.Second
)

// finished is the pause that ends a loop.
const finished time.Duration = -1

// loop repeats step until ctx ends. After a success it waits for the pause that step asks for,
// which wait may cut short. After a failure it logs and backs off. It also drops the database's bad connections,
// unless the error is marked as a broker's: testing them takes them from the application for a moment.
func (r *run) loop(
	ctx context.Context, job string,
	wait func(context.Context, time.Duration), step func(context.Context) (time.Duration, error),
) {
	if wait == nil {
		wait = signal(nil).wait // Nothing raises it.
	}
	for failures := 0; ctx.Err() == nil; {
		pause, err := step(ctx)
		switch {
		case ctx.Err() != nil, err == nil && pause == finished:
			return
		case err != nil:
			failures++
			r.log.Warn("outbox: cannot "+job+"; will retry", "error", err, "failures", failures)
			if !outbox.IsUnavailable(err) {
				r.store.Reconnect(ctx)
			}
			pace.Sleep(ctx, backoff(minStoreBackoff, maxStoreBackoff, failures, time.Now().UnixNano()))
		default:
			failures = 0
			wait(ctx, pause)
		}
	}
}

// backoff doubles from first to limit, and takes up to a quarter off. How much
// depends on salt, so that those who fail together do not retry together.
func backoff(first, limit time.Duration, failures int, salt int64) time.Duration {
	jitter := rand.NewPCG(uint64(salt), uint64(failures)).Uint64() % 5
	pause := first
	for ; failures > 1 && pause < limit; failures-- {
		pause *= 2
	}
	// Few distinct values let the store update many failures in one statement.
	pause = min(pause, limit)
	return pause - pause/16*time.Duration(jitter)
}

// signal wakes one loop. Raising it twice is the same as once.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() { pace.Raise(s) }

func (s signal) wait(ctx context.Context, limit time.Duration) {
	if limit <= 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(limit):
	}
}
