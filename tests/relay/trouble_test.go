package relay_test

import (
	"bytes"
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/storetest"
	"github.com/gormbox/gormbox/tests/testenv"
)

// troubledStore lets the calls that deliver fail in one way, while those that keep the lease work.
type troubledStore struct {
	*storetest.Fake
	call   string
	fault  func() error
	mended atomic.Bool
}

func (s *troubledStore) enter(call string) error {
	if call != s.call || s.mended.Load() {
		return nil
	}
	return s.fault()
}

func (s *troubledStore) Load(ctx context.Context, leases []relay.Lease, refs []relay.Ref) ([]*relay.Record, error) {
	if err := s.enter("load events"); err != nil {
		return nil, err
	}
	return s.Fake.Load(ctx, leases, refs)
}

func (s *troubledStore) Complete(ctx context.Context, outcomes []relay.Outcome) error {
	if err := s.enter("record deliveries"); err != nil {
		return err
	}
	return s.Fake.Complete(ctx, outcomes)
}

func eachTrouble(t *testing.T, test func(*testing.T, *troubledStore)) {
	for _, call := range []string{"load events", "record deliveries"} {
		for _, hangs := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				test(t, &troubledStore{Fake: storetest.NewFake(), call: call, fault: func() error {
					if hangs { // It ignores its context.
						<-t.Context().Done()
					}
					return errInjected
				}})
			})
		}
	}
}

func TestForwarderThatCannotWorkSaysSoAndMakesWay(t *testing.T) {
	eachTrouble(t, func(t *testing.T, store *troubledStore) {
		var log bytes.Buffer
		sink := &testenv.Sink{}
		forwarder := testenv.NewRelay(t, store, sink, outbox.RelayConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		stop := testenv.Background(t, forwarder.Run)
		stopPeer := testenv.Relay(t, store.Fake, sink, outbox.RelayConfig{})
		time.Sleep(5 * time.Second)
		require.NoError(t, forwarder.Ready())

		messages, want := testenv.Grid(50, 4)
		require.NoError(t, store.Put(t.Context(), messages...))
		time.Sleep(11 * time.Second)
		require.ErrorContains(t, forwarder.Ready(), "cannot "+store.call)
		time.Sleep(25 * time.Second)
		require.Equal(t, want, sink.Firsts())
		left, err := store.Count(t.Context(), outbox.Filter{State: outbox.Pending})
		require.NoError(t, err)
		require.Zero(t, left.N)

		store.mended.Store(true)
		stopPeer()
		require.NoError(t, store.Put(t.Context(), testenv.Event("new", "x")))
		time.Sleep(time.Minute)
		require.Contains(t, sink.Firsts(), "new")
		require.NoError(t, forwarder.Ready())
		stop()
		require.Contains(t, log.String(), "gives up its partitions")
	})
}

func TestRunReturnsWhateverTheStoreDoes(t *testing.T) {
	eachTrouble(t, func(t *testing.T, store *troubledStore) {
		require.NoError(t, store.Put(t.Context(), testenv.Event("1", "x")))
		forwarder := testenv.NewRelay(t, store, &testenv.Sink{}, outbox.RelayConfig{Logger: testenv.Quiet})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		err := forwarder.Run(ctx)
		require.Equal(t, store.call == "record deliveries", err != nil, err)
		require.LessOrEqual(t, time.Since(start), 6*time.Second)
	})
}
