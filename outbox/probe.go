package outbox

import (
	"context"
	"slices"
	"time"
)

const (
	probesPerRound = 8
	// sampleTimeout is long, since a sample reads the whole backlog.
	sampleTimeout = 10 * time.Minute
)

// prober is the reader's state in an outage.
type prober struct {
	probeRounds int
	nextProbe   time.Time
	nextSample  time.Time
	sample      *sample
}

// sample is a search for pending events to probe with. It runs beside the
// probes of parked events, so that a large backlog does not delay the recovery.
type sample struct {
	cancel context.CancelFunc
	done   chan struct{}
	refs   []Ref
	err    error
	took   time.Duration
}

// probe tries a few different keys while every publish fails, and leaves the backlog alone.
func (r *reader) probe(ctx context.Context) (time.Duration, error) {
	r.startOver()
	if err := r.loadSample(ctx); err != nil {
		return 0, err
	}
	now := time.Now()
	if now.Before(r.nextProbe) {
		return r.nextProbe.Sub(now), nil
	}
	r.probeRounds++
	r.nextProbe = now.Add(backoff(min(r.config.MinBackoff, longestProbeGap), longestProbeGap, r.probeRounds, now.UnixNano()))
	err := r.loadDue(ctx, probesPerRound, false)
	if r.sample == nil && !now.Before(r.nextSample) {
		r.startSample()
	}
	return 0, err
}

func (r *reader) startSample() {
	ctx, cancel := context.WithTimeout(r.scheduler.ctx, sampleTimeout)
	s, leases, start := &sample{cancel: cancel, done: make(chan struct{})}, r.leases, time.Now()
	r.sample = s
	r.loops.Go(func() {
		defer cancel()
		s.refs, s.err = r.store.Sample(ctx, leases, 2*probesPerRound)
		s.took = time.Since(start)
		close(s.done)
		r.scheduler.attention.raise()
	})
}

// loadSample admits the events of a finished sample. An event that was first in its key still is, unless it is gone.
func (r *reader) loadSample(ctx context.Context) error {
	s := r.sample
	if s == nil {
		return nil
	}
	select {
	case <-s.done:
	default:
		return nil
	}
	r.sample, r.nextSample = nil, time.Now().Add(restFactor*s.took)
	refs := slices.DeleteFunc(s.refs, func(ref Ref) bool {
		return !slices.ContainsFunc(r.leases, func(lease Lease) bool { return lease.Partition == ref.Partition })
	})
	if batch := r.scheduler.pick(&listing{refs: r.scheduler.unknown(refs)}); s.err == nil && len(batch) > 0 {
		s.err = r.load(ctx, batch)
	}
	return s.err
}

func (r *reader) stopProbing() {
	if r.sample != nil {
		r.sample.cancel()
	}
	r.probeRounds, r.sample = 0, nil
}
