package outbox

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
	// shortestPoll is the pause between polls while events flow.
	shortestPoll = 5 * time.Millisecond
	// scanGap lets a stream of commits share a scan.
	scanGap = time.Millisecond
	// retryGap paces retries while all of them fail.
	retryGap = 250 * time.Millisecond
	// longestProbeGap bounds how late the end of an outage is noticed.
	longestProbeGap = time.Second
	// restFactor keeps slow reads that find nothing to a fifth of the time. After a quick one, a rest would only delay a commit's scan.
	restFactor = 4
	slowScan   = 2 * time.Millisecond
)

// reader brings events from the store to the scheduler. It also writes every outcome that
// parks or releases a key, so that each read sees all earlier ones.
type reader struct {
	*run
	view
	writes      context.Context // it outlasts the stop of the reads
	listing     listing
	scanLength  int  // in batches
	truncated   bool // the last scan did not list all there is
	scanWanted  bool
	lastFound   time.Time
	nextPoll    time.Time
	scanNotTill time.Time
	retriedAt   time.Time
	prober
}

// view is the scheduler's state at the start of a step.
type view struct {
	leases     []Lease
	generation int
	known      int
	paused     bool
	outage     bool
	dueAt      time.Time
	retryWorks bool
}

func (r *reader) step(ctx context.Context) (time.Duration, error) {
	if err := r.settle(r.writes); err != nil {
		return 0, err
	}
	previous := r.generation
	if r.view = r.scheduler.view(); r.generation != previous {
		r.startOver()
	}
	switch {
	case r.paused:
		return r.config.PollInterval, nil
	case r.outage:
		return r.probe(ctx)
	}
	r.stopProbing()
	untilDue, err := r.readParked(ctx)
	if err != nil {
		return 0, err
	}
	untilPoll, err := r.readPending(ctx)
	return min(untilDue, untilPoll), err
}

// startOver gives up a listing that has a gap, or may have one.
func (r *reader) startOver() { r.listing, r.scanLength, r.scanWanted = listing{}, shortScan, true }

func (r *reader) wait(ctx context.Context, limit time.Duration) {
	if limit <= 0 {
		return
	}
	committed := r.scheduler.committed
	if r.scanWanted {
		committed = nil
	}
	select {
	case <-ctx.Done():
	case <-r.scheduler.attention:
	case <-time.After(limit):
	case <-committed:
		r.scanWanted = true
	}
}

// readPending loads the next batch of the listing, or else scans for more.
func (r *reader) readPending(ctx context.Context) (time.Duration, error) {
	if batch := r.scheduler.pick(&r.listing); len(batch) > 0 {
		r.lastFound = time.Now()
		err := r.load(ctx, batch)
		// A key that has run out of listed events may have more.
		r.scanWanted = r.scanWanted || r.truncated
		return 0, err
	}
	at := r.scanNotTill
	if !r.scanWanted && r.nextPoll.After(at) {
		at = r.nextPoll
	}
	if pause := time.Until(at); pause > 0 {
		return pause, nil
	}
	return 0, r.scan(ctx)
}

// scan extends the listing. What is left in it belongs to keys that have no room, so the scan looks past them.
func (r *reader) scan(ctx context.Context) error {
	crowded, listed := r.listing.crowded, len(r.listing.refs)
	limit := r.known + max(r.scanLength*r.config.BatchSize-listed, r.config.BatchSize)
	start := time.Now()
	var refs []Ref
	if len(crowded) <= maxCrowded && listed < 2*longScan*r.config.BatchSize {
		var err error
		if refs, err = r.store.Scan(ctx, Scan{Leases: r.leases, Except: slices.Collect(maps.Keys(crowded)), Limit: limit}); err != nil {
			r.scanLength = shortScan
			return err
		}
	}
	if len(refs) == limit {
		r.scanLength = min(max(r.scanLength*int(scanBudget/max(time.Since(start), time.Millisecond)), shortScan), longScan)
	}
	r.truncated = len(refs) == limit || len(crowded) > 0
	refs = r.scheduler.unknown(refs)
	r.listing.extend(refs)

	now := time.Now()
	r.scanWanted, r.scanNotTill = false, start.Add(scanGap)
	if took := now.Sub(start); len(refs) == 0 && took > slowScan {
		r.scanNotTill = start.Add(min(took*(1+restFactor), longestProbeGap))
	}
	r.nextPoll = now.Add(min(max(now.Sub(r.lastFound)/8, shortestPoll), r.config.PollInterval))
	return nil
}

// maxCrowded bounds a scan's exceptions. With more, there are keys enough to keep the workers busy.
const maxCrowded = 900

// readParked loads the parked events that are due, and returns the time until it should again.
func (r *reader) readParked(ctx context.Context) (time.Duration, error) {
	if r.dueAt.IsZero() {
		return time.Hour, nil
	}
	pause := time.Until(r.dueAt)
	if !r.retryWorks {
		pause = max(pause, time.Until(r.retriedAt.Add(retryGap)))
	}
	if pause > 0 {
		return pause, nil
	}
	return 0, r.loadDue(ctx, r.config.BatchSize, true)
}

func (r *reader) loadDue(ctx context.Context, limit int, withFollowers bool) error {
	// One more than is wanted shows whether there are more.
	refs, next, err := r.store.Due(ctx, DueScan{Leases: r.leases, Except: r.scheduler.beginDue(), Followers: withFollowers, Limit: limit + 1})
	if err != nil {
		return err // The next survey asks again.
	}
	batch := r.scheduler.pickDue(refs, limit, next)
	if len(batch) == 0 {
		return nil
	}
	r.retriedAt = time.Now()
	return r.load(ctx, batch)
}

func (r *reader) load(ctx context.Context, batch []Ref) error {
	records, err := r.store.Load(ctx, r.leases, batch)
	if err == nil {
		r.scheduler.admit(r.generation, records)
		return nil
	}
	r.startOver() // Going on without this batch would skip events.
	r.scanNotTill = time.Now().Add(shortestPoll)
	switch {
	case errors.Is(err, ErrGone):
	case !errors.Is(err, ErrLeaseLost):
		return err
	case r.scheduler.view().generation == r.generation: // Otherwise a hand-over may explain it.
		r.scheduler.giveUp(r.leases)
	}
	return nil
}

func (s *scheduler) view() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	leases := s.leases()
	return view{
		leases: leases, generation: s.generation, known: s.known, dueAt: s.dueAt,
		paused: len(leases) == 0 || s.overdrawn() || s.buffer.exhausted(len(s.ready) > 0) || time.Now().After(s.validUntil),
		outage: s.health.outage(), retryWorks: !s.health.retryFailed,
	}
}

func (s *scheduler) unknown(refs []Ref) []Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(refs, s.isKnown)
}

func (s *scheduler) pick(from *listing) []Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buffer.pick(from)
}

// beginDue resets the time to look at parked events, and returns those that are in memory.
func (s *scheduler) beginDue() map[Identity]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dueAt = time.Time{}
	inMemory := map[Identity]bool{}
	for _, p := range s.partitions {
		for event, parked := range p.known {
			if parked {
				inMemory[event] = true
			}
		}
	}
	return inMemory
}

// pickDue chooses a batch. Without room it takes only the first event of each key.
// Those behind it are in memory already if it joined their line late.
func (s *scheduler) pickDue(refs []Ref, limit int, next time.Duration) (batch []Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next > 0 {
		s.lookAtParked(time.Now().Add(next))
	}
	weight := 0
	for i, ref := range refs {
		if i == limit || weight >= s.buffer.batch {
			s.lookAtParked(time.Now())
			break
		}
		if !ref.Behind || s.buffer.hasRoom() && !s.isKnown(ref) {
			batch = append(batch, ref)
			weight += ref.weight()
		}
	}
	return batch
}
