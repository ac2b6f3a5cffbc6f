package relay

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	checking      job = "use the database"
	connecting    job = "test the connections"
	beating       job = "renew the lease"
	surveying     job = "see the other forwarders"
	claiming      job = "claim partitions"
	releasing     job = "release partitions"
	scanning      job = "list pending events"
	listingQueues job = "list the topics with retries"
	listingDue    job = "list retries"
	loading       job = "load events"
	completing    job = "record deliveries"
	settling      job = "record failures and retries"
	expiring      job = "remove expired events"
)

var (
	// deliveryJobs are those that a forwarder needs once it has partitions.
	deliveryJobs = []job{claiming, scanning, listingQueues, listingDue, loading, completing, settling}
	neededJobs   = slices.Concat([]job{checking, beating, surveying}, deliveryJobs)
)

var errReadOnly = errors.New("the connection reaches a standby or a read-only server")

// watchedStore makes the calls of a store under a watchdog.
type watchedStore struct {
	Store
	*watchdog
}

func newWatchedStore(store Store) watchedStore {
	return watchedStore{store, &watchdog{jobs: map[job]*jobHealth{}, away: make(chan struct{})}}
}

func (s watchedStore) do(ctx context.Context, j job, call func(context.Context) error) error {
	_, err := watch(ctx, s.watchdog, j, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
	return err
}

func (s watchedStore) Check(ctx context.Context) error { return s.do(ctx, checking, s.Store.Check) }

func (s watchedStore) Reconnect(ctx context.Context) {
	_ = s.do(ctx, connecting, func(ctx context.Context) error { // The next call shows whether it helped.
		s.Store.Reconnect(ctx)
		return nil
	})
}

func (s watchedStore) Heartbeat(ctx context.Context, forwarder string, lease time.Duration, cutOff bool) error {
	return s.do(ctx, beating, func(ctx context.Context) error { return s.Store.Heartbeat(ctx, forwarder, lease, cutOff) })
}

func (s watchedStore) Survey(ctx context.Context) (Survey, error) {
	return watch(ctx, s.watchdog, surveying, func(ctx context.Context) (Survey, error) {
		survey, err := s.Store.Survey(ctx)
		if err == nil && survey.ReadOnly {
			err = errReadOnly
		}
		return survey, err
	})
}

func (s watchedStore) Claim(ctx context.Context, forwarder string, n int) error {
	return s.do(ctx, claiming, func(ctx context.Context) error { return s.Store.Claim(ctx, forwarder, n) })
}

func (s watchedStore) Release(ctx context.Context, leases []Lease) error {
	return s.do(ctx, releasing, func(ctx context.Context) error { return s.Store.Release(ctx, leases) })
}

func (s watchedStore) Scan(ctx context.Context, scan Scan) ([]Ref, error) {
	return watch(ctx, s.watchdog, scanning, func(ctx context.Context) ([]Ref, error) { return s.Store.Scan(ctx, scan) })
}

func (s watchedStore) Queues(ctx context.Context, leases []Lease, after Queue, limit int) ([]QueueHead, error) {
	return watch(ctx, s.watchdog, listingQueues, func(ctx context.Context) ([]QueueHead, error) { return s.Store.Queues(ctx, leases, after, limit) })
}

func (s watchedStore) Due(ctx context.Context, scans []DueScan, known map[Identity]bool) ([]DueList, error) {
	return watch(ctx, s.watchdog, listingDue, func(ctx context.Context) ([]DueList, error) { return s.Store.Due(ctx, scans, known) })
}

func (s watchedStore) Load(ctx context.Context, leases []Lease, refs []Ref) ([]*Record, error) {
	return watch(ctx, s.watchdog, loading, func(ctx context.Context) ([]*Record, error) { return s.Store.Load(ctx, leases, refs) })
}

func (s watchedStore) Complete(ctx context.Context, outcomes []Outcome) error {
	return s.do(ctx, completing, func(ctx context.Context) error { return s.Store.Complete(ctx, outcomes) })
}

func (s watchedStore) Settle(ctx context.Context, leases []Lease, outcomes []Outcome) error {
	return s.do(ctx, settling, func(ctx context.Context) error { return s.Store.Settle(ctx, leases, outcomes) })
}

func (s watchedStore) Expire(ctx context.Context, retention time.Duration, limit int) (int, error) {
	return watch(ctx, s.watchdog, expiring, func(ctx context.Context) (int, error) { return s.Store.Expire(ctx, retention, limit) })
}
