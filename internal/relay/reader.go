package relay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

const (
	// A scan lists so many batches. The first is short, so that events flow soon. In a backlog
	// the next ones are long, which spreads the cost of starting every scan at the head.
	shortScan, longScan = 4, 64
	// scanBudget keeps a long scan of a slow disk well within the store's timeout.
	scanBudget = shortestTimeout / 2
)

// reader brings events from the store to the scheduler. It also writes every outcome that
// parks or unblocks a key, so that each read sees all earlier ones.
type reader struct {
	*run
	view
	writes     context.Context // it outlasts the stop of the reads
	listing    listing
	scanLength int  // in batches
	truncated  bool // the last scan did not list all there is
	polling    polling
	retrier    retrier
	// blockedEvents counts by key hash those that were loaded only to be parked, since the last look past them.
	blockedEvents map[int64]int
	nextLookPast  time.Time
}

func (r *reader) step(ctx context.Context) (time.Duration, error) {
	if err := r.settle(r.writes); err != nil {
		return 0, err
	}
	previous := r.generation
	r.view = r.scheduler.view()
	if r.generation != previous {
		r.startOver()
	}
	if r.paused {
		return r.config.PollInterval, nil
	}
	untilDue, err := r.readParked(ctx)
	if err != nil {
		return 0, err
	}
	untilPoll, err := r.readPending(ctx)
	return min(untilDue, untilPoll), err
}

// startOver gives up a listing that has a gap, or may have one.
func (r *reader) startOver() { r.listing, r.scanLength, r.polling.wanted = listing{}, shortScan, true }

func (r *reader) wait(ctx context.Context, limit time.Duration) {
	if limit <= 0 {
		return
	}
	committed, hinted := r.scheduler.committed, r.scheduler.hinted
	if r.polling.wanted {
		committed, hinted = nil, nil
	}
	select {
	case <-ctx.Done():
	case <-r.scheduler.attention:
	case <-time.After(limit):
	case <-committed:
		r.polling.wanted, r.polling.announced = true, true
	case <-hinted:
		r.polling.wanted = true
	}
}

// readPending loads the next batch of the listing, or else scans for more.
func (r *reader) readPending(ctx context.Context) (time.Duration, error) {
	if len(r.blockedEvents) > 0 && len(r.listing.refs) > 0 && time.Now().After(r.nextLookPast) {
		if err := r.lookPast(ctx); err != nil {
			return 0, err
		}
	}
	if batch := r.scheduler.pick(&r.listing); len(batch) > 0 {
		err := r.load(ctx, batch)
		// A key that has run out of listed events may have more.
		r.polling.wanted = r.polling.wanted || r.truncated
		return 0, err
	}
	if pause := r.polling.pause(); pause > 0 {
		return pause, nil
	}
	if r.polling.mustPeekFirst() {
		newer, err := r.store.Scan(ctx, Scan{Leases: r.leases, Above: r.polling.highest, Limit: 1})
		if err != nil || len(newer) == 0 {
			r.polling.planPoll(time.Now())
			return 0, err
		}
	}
	return 0, r.scan(ctx, r.listing.keysAtQuota)
}

// scan extends the listing with the events of all keys but some, which include those that are left in it.
func (r *reader) scan(ctx context.Context, except map[int64]bool) error {
	listed := len(r.listing.refs)
	limit := r.known + max(r.scanLength*r.config.BatchSize-listed, r.config.BatchSize)
	start := time.Now()
	var refs []Ref
	if len(except) <= MaxExceptions && listed < 2*longScan*r.config.BatchSize {
		var err error
		refs, err = r.store.Scan(ctx, Scan{Leases: r.leases, Except: slices.Collect(maps.Keys(except)), Limit: limit})
		if err != nil {
			r.scanLength = shortScan
			return err
		}
	}
	if len(refs) == limit {
		r.scanLength = min(max(r.scanLength*int(scanBudget/max(time.Since(start), time.Millisecond)), shortScan), longScan)
	}
	r.truncated = len(refs) == limit || len(except) > 0
	refs = r.scheduler.withoutKnown(refs)
	r.listing.extend(refs)
	r.polling.scanned(start, refs, r.truncated)
	return nil
}

// lookPast scans for other keys' events while a few blocked keys fill the listing. Their events take long to park.
func (r *reader) lookPast(ctx context.Context) error {
	heavy := map[int64]bool{}
	for hash, events := range r.blockedEvents {
		if events > r.config.BatchSize/8 {
			heavy[hash] = true
		}
	}
	clear(r.blockedEvents)
	if len(heavy) == 0 || len(heavy) > MaxExceptions {
		return nil
	}
	start := time.Now()
	r.startOver()
	err := r.scan(ctx, heavy)
	r.polling.wanted, r.polling.notBefore, r.nextLookPast = true, time.Time{}, time.Now().Add(2*time.Since(start))
	return err
}

// readParked loads the parked events that are due, and returns the time until it should again.
func (r *reader) readParked(ctx context.Context) (time.Duration, error) {
	batch, pause, err := r.retrier.step(ctx, r.view)
	if err != nil || len(batch) == 0 {
		return pause, err
	}
	return 0, r.load(ctx, batch)
}

func (r *reader) load(ctx context.Context, batch []Ref) error {
	records, err := r.store.Load(ctx, r.leases, batch)
	if err == nil {
		for _, record := range records {
			if record.Blocked && len(r.listing.refs) > 0 {
				r.blockedEvents[record.Hash]++
			}
		}
		r.scheduler.admit(r.generation, records)
		return nil
	}
	r.startOver() // Going on without this batch would skip events.
	r.polling.notBefore = time.Now().Add(shortestPoll)
	switch {
	case errors.Is(err, ErrGone):
	case !errors.Is(err, ErrLeaseLost):
		return err
	case r.scheduler.view().generation == r.generation: // Otherwise a hand-over may explain it.
		r.scheduler.giveUp(r.leases)
	}
	return nil
}
