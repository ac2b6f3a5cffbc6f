package faults

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestCutConnections(t *testing.T) {
	t.Parallel()
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			d := testenv.NewDatabase(t, kind)
			o, proxy, sink := d.Outbox(t), testenv.NewProxy(t, d.URL), &testenv.Sink{}
			var log bytes.Buffer
			proxy.Refuse.Store(true)
			stop := testenv.Relay(t, o.WithPool(testenv.Database{Kind: kind, URL: proxy.URL}.Open(t)), sink,
				outbox.RelayConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			messages, want := testenv.Grid(50, 40)
			for i, chunk := range slices.Collect(slices.Chunk(messages, 100)) {
				put(t, o, chunk...)
				time.Sleep(40 * time.Millisecond)
				proxy.Refuse.Store(i%5 == 2)
				proxy.Cut()
			}
			testenv.AwaitCount(t, o, outbox.Pending, 0)
			stop()
			require.Equal(t, want, sink.Firsts())
			require.Contains(t, log.String(), "will retry")
		})
	}
}

// victimStore loses every third transaction, as the victim of a deadlock does.
type victimStore struct {
	relay.Store
	calls atomic.Int32
}

func (s *victimStore) Settle(ctx context.Context, leases []relay.Lease, outcomes []relay.Outcome) error {
	if s.loses() {
		return errRefused
	}
	return s.Store.Settle(ctx, leases, outcomes)
}

func (s *victimStore) Complete(ctx context.Context, outcomes []relay.Outcome) error {
	if s.loses() {
		return errRefused
	}
	return s.Store.Complete(ctx, outcomes)
}

func (s *victimStore) loses() bool { return s.calls.Add(1)%3 == 1 && s.calls.Load() < 30 }

func TestWritersForwardersAndCleanUpTogether(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		var calls atomic.Int32
		sink, _ := refusing(errRefused, func(*outbox.Message) bool { return calls.Add(1)%50 == 0 })
		for range 2 {
			testenv.Relay(t, &victimStore{Store: testenv.Internals(o)}, sink, outbox.RelayConfig{Retention: time.Millisecond, MinBackoff: time.Millisecond})
		}
		var writers errgroup.Group
		_, want := testenv.Grid(8, 100)
		for key := range want {
			writers.Go(func() (err error) {
				for n := 0; n < 100 && err == nil; n++ {
					if err = o.Put(t.Context(), event(key, strconv.Itoa(n))); n%25 == 0 && err == nil {
						_, err = o.Purge(t.Context(), outbox.Filter{})
					}
				}
				return err
			})
		}
		require.NoError(t, writers.Wait())
		sink.Await(t, 800)
		require.Equal(t, want, sink.Payloads())
		testenv.AwaitCount(t, o, outbox.Delivered, 0)
	})
}

func TestRealDeadlockWithTheForwarder(t *testing.T) {
	t.Parallel()
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			o, sink := testenv.NewDatabase(t, kind).Outbox(t), &testenv.Sink{}
			put(t, o, event("1", "x"))
			// The intruder holds the event and then wants the partitions; the forwarder goes the other way round.
			intruder := begin(t, o)
			_, err := intruder.Exec("UPDATE outbox_events SET topic = 'locked'")
			require.NoError(t, err)
			testenv.Relay(t, o, sink, outbox.RelayConfig{})
			sink.Await(t, 1)
			time.Sleep(300 * time.Millisecond)
			_, _ = intruder.Exec("UPDATE outbox_partitions SET token = token") // Either may be the victim.
			require.NoError(t, intruder.Rollback())
			testenv.AwaitCount(t, o, outbox.Pending, 0)
			require.Len(t, sink.Messages(), 1)
		})
	}
}

func TestOneConnectionIsEnough(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		o.DB.SetMaxOpenConns(1)
		// No transaction is open across a publish, or this one could not use the pool.
		sink := &testenv.Sink{Before: func(ctx context.Context, _ *outbox.Message) error { return o.DB.PingContext(ctx) }}
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		messages, want := testenv.Grid(10, 20)
		put(t, o, messages...)
		sink.Await(t, len(messages))
		require.Equal(t, want, sink.Payloads())
	})
}

func TestRunReportsMissingTables(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		store, err := dialects.New(d.Open(t), d.Dialect(), dialects.Config{})
		require.NoError(t, err)
		forwarder := testenv.NewRelay(t, store, &testenv.Sink{}, outbox.RelayConfig{})
		err = forwarder.Run(t.Context())
		require.ErrorIs(t, err, outbox.ErrIncompatible)
		require.ErrorContains(t, err, "gormbox migrate")
	})
}
