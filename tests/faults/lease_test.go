package faults

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// awaitOwners waits until n forwarders share all partitions evenly.
func awaitOwners(t *testing.T, store storeaccess.Holder, n int) {
	t.Helper()
	testenv.Eventually(t, "the partitions are shared evenly", func() bool {
		survey, err := testenv.Internals(store).Survey(t.Context())
		require.NoError(t, err)
		var shares []int
		for _, forwarder := range survey.Forwarders {
			shares = append(shares, survey.Owned(forwarder))
		}
		return survey.Owned("") == 0 && len(shares) == n && slices.Max(shares)-slices.Min(shares) <= 1
	})
}

type countingStore struct {
	relay.Store
	listed atomic.Int64
}

func (s *countingStore) Scan(ctx context.Context, scan relay.Scan) ([]relay.Ref, error) {
	refs, err := s.Store.Scan(ctx, scan)
	s.listed.Add(int64(len(refs)))
	return refs, err
}

func TestForwardersComeAndGoWithoutDuplicates(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
			time.Sleep(2 * time.Millisecond)
			return nil
		}}
		messages, want := testenv.Grid(100, 30)
		var stops []func()
		for i, chunk := range slices.Collect(slices.Chunk(messages, 600)) {
			if put(t, o, chunk...); i < 3 {
				stops = append(stops, testenv.Relay(t, o, sink, outbox.RelayConfig{Concurrency: 2, StopTimeout: testenv.Patience}))
			} else {
				stops[0]()
				stops = stops[1:]
			}
			awaitOwners(t, o, len(stops))
		}
		sink.Await(t, len(messages))
		require.Equal(t, want, sink.Payloads())
	})
}

// pausedStore stands still from its forwarder's first write until resume is closed, and reports that write's result.
type pausedStore struct {
	relay.Store
	paused atomic.Bool
	resume chan struct{}
	result chan error
}

func (s *pausedStore) Heartbeat(ctx context.Context, forwarder string, lease time.Duration, cutOff bool) error {
	if s.paused.Load() {
		<-s.resume
	}
	return s.Store.Heartbeat(ctx, forwarder, lease, cutOff)
}

func (s *pausedStore) Settle(ctx context.Context, leases []relay.Lease, outcomes []relay.Outcome) (err error) {
	if !s.paused.Swap(true) {
		defer func() { s.result <- err }()
	}
	<-s.resume
	return s.Store.Settle(context.WithoutCancel(ctx), leases, outcomes)
}

func TestPausedForwarderCannotOverwriteItsSuccessor(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		messages, want := testenv.Grid(1, 10)
		put(t, o, messages...)
		store := &pausedStore{Store: testenv.Internals(o), resume: make(chan struct{}), result: make(chan error, 1)}
		sink, mended := refusing(outbox.Permanent(errRefused), firstOfKeyZero)
		testenv.Relay(t, store, sink, outbox.RelayConfig{Lease: 2 * time.Second})
		testenv.Eventually(t, "it is about to record a dead letter", store.paused.Load)
		mended.Store(true)

		// It resumes while its successor is publishing that event.
		resume := sync.OnceFunc(func() {
			close(store.resume)
			assert.ErrorIs(t, <-store.result, relay.ErrLeaseLost)
		})
		testenv.Relay(t, o, outbox.PublisherFunc(func(ctx context.Context, m *outbox.Message) error {
			resume()
			return sink.Publish(ctx, m)
		}), outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		awaitOwners(t, o, 2)
		require.Equal(t, want, sink.Payloads())
	})
}

func TestPublishLongerThanTheLease(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		const lease = 4 * time.Second
		var calls atomic.Int32
		sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
			calls.Add(1)
			time.Sleep(lease + time.Second)
			return nil
		}}
		messages, _ := testenv.Grid(20, 1)
		put(t, o, messages...)
		testenv.Relay(t, o, sink, outbox.RelayConfig{Lease: lease})
		testenv.Eventually(t, "a publish has begun", func() bool { return calls.Load() > 0 })
		testenv.Relay(t, o, sink, outbox.RelayConfig{Lease: lease})
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		require.EqualValues(t, len(messages), calls.Load())
	})
}

func TestStopInMidBatch(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink := &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
			if string(m.Payload) == "3" {
				<-t.Context().Done() // It ignores the deadline.
			}
			return nil
		}}
		messages, _ := testenv.Grid(50, 10)
		put(t, o, messages...)
		stop := testenv.Relay(t, o, sink, outbox.RelayConfig{PublishTimeout: time.Hour, StopTimeout: 16 * time.Second})
		sink.Await(t, 150)
		stop()
		status, err := o.Status(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 350, display.Backlog(status).N)
		require.Empty(t, status.Forwarders)
	})
}
