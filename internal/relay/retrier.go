package relay

import (
	"context"
	"time"
)

// queuesPerStep bounds how long the retrier keeps the reader from pending events.
const queuesPerStep = 16

// retrier takes the reader's steps through the retry queues: a few at a time, in the order of their names.
type retrier struct {
	store     watchedStore
	scheduler *scheduler
	after     Queue // empty between two rounds
	restUntil time.Time
	busy      time.Duration // in the earlier steps of this round
}

// step returns the next batch of parked events, or else the time until it should be called again.
func (r *retrier) step(ctx context.Context, v view) (batch []Ref, pause time.Duration, err error) {
	if r.after == "" && v.lookAt.IsZero() {
		return nil, time.Hour, nil
	}
	pause = time.Until(r.restUntil)
	if r.after == "" {
		pause = max(pause, time.Until(v.lookAt))
	}
	if pause > 0 {
		return nil, pause, nil
	}
	if r.after == "" {
		r.scheduler.beginRound() // After an error, the next survey asks again.
	}
	start := time.Now()
	heads, err := r.store.Queues(ctx, v.leases, r.after, queuesPerStep)
	r.after = ""
	if len(heads) >= queuesPerStep {
		r.after = heads[len(heads)-1].Queue
	}
	scans, known := r.scheduler.planRetries(heads)
	if err == nil && len(scans) > 0 {
		var lists []DueList
		lists, err = r.store.Due(ctx, scans, known)
		batch = r.scheduler.pickRetries(scans, lists)
	}
	// A round through many queues is followed by a rest, and so is a step that finds nothing.
	took, rest := time.Since(start), time.Duration(0)
	if len(batch) == 0 {
		rest = took
	}
	if r.after == "" {
		rest, r.busy = rest+r.busy, 0
	} else {
		r.busy += took
	}
	r.restUntil = time.Now().Add(min(restFactor*rest, longestRest))
	return batch, 0, err
}
