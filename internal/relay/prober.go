package relay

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

// prober takes the reader's steps in an outage. A probe is a publish that shows whether the broker is back.
type prober struct {
	ctx         context.Context // the parent of every sample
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

// step tries a few different keys while every publish fails, and leaves the backlog alone.
func (p *prober) step(ctx context.Context, r *reader) (time.Duration, error) {
	r.startOver()
	if err := p.loadSample(ctx, r); err != nil {
		return 0, err
	}
	now := time.Now()
	if now.Before(p.nextProbe) {
		return p.nextProbe.Sub(now), nil
	}
	p.probeRounds++
	p.nextProbe = now.Add(backoff(min(r.config.MinBackoff, longestProbeGap), longestProbeGap, p.probeRounds, now.UnixNano()))
	err := r.loadDue(ctx, probesPerRound, false)
	if p.sample == nil && !now.Before(p.nextSample) {
		p.startSample(r)
	}
	return 0, err
}

func (p *prober) startSample(r *reader) {
	ctx, cancel := context.WithTimeout(p.ctx, sampleTimeout)
	s, leases, start := &sample{cancel: cancel, done: make(chan struct{})}, r.leases, time.Now()
	p.sample = s
	r.loops.Go(func() {
		defer cancel()
		s.refs, s.err = r.store.Sample(ctx, leases, 2*probesPerRound)
		s.took = time.Since(start)
		close(s.done)
		r.scheduler.attention.raise()
	})
}

// loadSample admits the events of a finished sample. An event that was first in its key still is, unless it is gone.
func (p *prober) loadSample(ctx context.Context, r *reader) error {
	s := p.sample
	if s == nil {
		return nil
	}
	select {
	case <-s.done:
	default:
		return nil
	}
	p.sample, p.nextSample = nil, time.Now().Add(restFactor*s.took)
	refs := slices.DeleteFunc(s.refs, func(ref Ref) bool {
		return !slices.ContainsFunc(r.leases, func(lease Lease) bool { return lease.Partition == ref.Partition })
	})
	batch := r.scheduler.pick(&listing{refs: r.scheduler.withoutKnown(refs)})
	if s.err == nil && len(batch) > 0 {
		s.err = r.load(ctx, batch)
	}
	return s.err
}

func (p *prober) stop() {
	if p.sample != nil {
		p.sample.cancel()
	}
	p.probeRounds, p.sample = 0, nil
}
