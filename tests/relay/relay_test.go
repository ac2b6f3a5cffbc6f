package relay_test

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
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

// These tests run on simulated time, so their durations are exact.

func TestLongOutageOfAnHour(t *testing.T) {
	for name, away := range map[string]func(*outbox.Message) bool{
		"broker":    func(*outbox.Message) bool { return true },
		"one topic": func(m *outbox.Message) bool { return m.Topic == "orders" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, back := storetest.NewFake(), time.Now().Add(time.Hour)
				sink := &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
					if away(m) && time.Now().Before(back) {
						return errInjected
					}
					return nil
				}}
				var log bytes.Buffer
				stop := testenv.Relay(t, store, sink, outbox.RelayConfig{Logger: slog.New(slog.NewTextHandler(&log, nil))})
				messages, want := testenv.Grid(20, 3)
				require.NoError(t, store.Put(t.Context(), messages...))
				time.Sleep(time.Hour / 2)
				other := testenv.Event("other", "top secret")
				other.Topic, want["other"] = "payments", []string{"top secret"}
				require.NoError(t, store.Put(t.Context(), other))
				time.Sleep(2 * time.Second)
				require.Equal(t, !away(&other), len(sink.Messages()) == 1)

				time.Sleep(time.Until(back) + 10*time.Second)
				require.Equal(t, want, sink.Payloads())
				stop()
				require.NotContains(t, log.String(), "top secret")
			})
		})
	}
}

type slowDiskStore struct{ *storetest.Fake }

func (s slowDiskStore) Scan(ctx context.Context, scan relay.Scan) ([]relay.Ref, error) {
	refs, err := s.Fake.Scan(ctx, scan)
	select {
	case <-time.After(time.Duration(len(refs)) * 100 * time.Millisecond):
		return refs, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestSlowScansStayWithinTheirTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, sink := slowDiskStore{storetest.NewFake()}, &testenv.Sink{}
		messages, want := testenv.Grid(100, 10)
		require.NoError(t, store.Put(t.Context(), messages...))
		testenv.Relay(t, store, sink, outbox.RelayConfig{BatchSize: 5})
		time.Sleep(5 * time.Minute)
		require.Equal(t, want, sink.Payloads())
	})
}

func TestWakeUpAndPolling(t *testing.T) {
	for limit, wake := range map[time.Duration]bool{time.Millisecond: true, 136 * time.Millisecond: false} {
		synctest.Test(t, func(t *testing.T) {
			store, sink := storetest.NewFake(), &testenv.Sink{}
			testenv.Relay(t, store, sink, outbox.RelayConfig{})
			for n := range 5 {
				time.Sleep(time.Minute)
				store.Begin(testenv.Event("1", "x"))(wake)
				time.Sleep(limit + time.Microsecond)
				require.Len(t, sink.Messages(), n+1)
			}
		})
	}
}

type mortalStore struct {
	*storetest.Fake
	killed atomic.Bool
}

func (s *mortalStore) Heartbeat(ctx context.Context, forwarder string, lease time.Duration, cutOff bool) error {
	if s.killed.Load() {
		return nil
	}
	return s.Fake.Heartbeat(ctx, forwarder, lease, cutOff)
}

func TestHandOver(t *testing.T) {
	for limit, killed := range map[time.Duration]bool{time.Second: false, 15 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			store, sink := storetest.NewFake(), &testenv.Sink{}
			leaving := &mortalStore{Fake: store}
			stop := testenv.Relay(t, leaving, sink, outbox.RelayConfig{})
			testenv.Relay(t, store, sink, outbox.RelayConfig{})
			time.Sleep(time.Minute)
			leaving.killed.Store(killed)
			stop()
			messages, want := testenv.Grid(50, 1)
			require.NoError(t, store.Put(t.Context(), messages...))
			time.Sleep(limit)
			require.Equal(t, want, sink.Payloads())
		})
	}
}

// busyRelay starts a relay with minutes of work in memory.
func busyRelay(t *testing.T, store *storetest.Fake) *testenv.Sink {
	messages, _ := testenv.Grid(200, 10)
	require.NoError(t, store.Put(t.Context(), messages...))
	sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
		time.Sleep(100 * time.Millisecond)
		return nil
	}}
	testenv.Relay(t, store, sink, outbox.RelayConfig{Concurrency: 1})
	time.Sleep(time.Second)
	return sink
}

func TestBusyRelaySharesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, newcomer := storetest.NewFake(), &testenv.Sink{}
		busy := busyRelay(t, store)
		testenv.Relay(t, store, newcomer, outbox.RelayConfig{})
		time.Sleep(4 * time.Second) // Half of that is its probation.
		require.Greater(t, len(newcomer.Messages()), 800)
		time.Sleep(time.Hour)
		require.Equal(t, 2000, len(busy.Messages())+len(newcomer.Messages()))
	})
}

func TestLostPartitionsFallSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFake()
		busy := busyRelay(t, store)
		survey, err := store.Survey(t.Context())
		require.NoError(t, err)
		require.NoError(t, store.Heartbeat(t.Context(), survey.Forwarders[0], 0, false))
		require.NoError(t, store.Heartbeat(t.Context(), "successor", time.Hour, false))
		require.NoError(t, store.Claim(t.Context(), "successor", len(survey.Partitions)))
		time.Sleep(time.Second)
		before := len(busy.Messages())
		time.Sleep(time.Minute)
		require.Equal(t, before, len(busy.Messages()))
	})
}

func TestStopKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFake()
		require.NoError(t, store.Put(t.Context(), testenv.Event("1", "x")))
		stop := testenv.Relay(t, store, outbox.PublisherFunc(func(context.Context, *outbox.Message) error {
			<-t.Context().Done()
			return nil
		}), outbox.RelayConfig{})
		time.Sleep(time.Second)
		start := time.Now()
		stop()
		require.LessOrEqual(t, time.Since(start), 5*time.Second)
	})
}

func TestSlowKeyHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFake()
		sink := &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
			if m.Key.ID == "0" {
				time.Sleep(time.Second)
			}
			return nil
		}}
		slow, _ := testenv.Grid(1, 2000)
		require.NoError(t, store.Put(t.Context(), append(slow, testenv.Event("fast", "x"))...))
		testenv.Relay(t, store, sink, outbox.RelayConfig{BatchSize: 10})
		time.Sleep(500 * time.Millisecond)
		require.Equal(t, map[string][]string{"fast": {"x"}}, sink.Payloads())
	})
}

func TestLateCommitDoesNotRepeatAReleasedLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, mendedAt := storetest.NewFake(), time.Now().Add(time.Second)
		sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
			if time.Now().Before(mendedAt) {
				return outbox.Permanent(errInjected)
			}
			time.Sleep(400 * time.Millisecond)
			return nil
		}}
		commitLate := store.Begin(testenv.Event("0", "late"))
		messages, want := testenv.Grid(1, 4)
		require.NoError(t, store.Put(t.Context(), messages...))
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		time.Sleep(time.Until(mendedAt))
		_, err := store.Retry(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		testenv.Eventually(t, "the line is on its way", func() bool { return len(sink.Messages()) > 0 })
		commitLate(true)
		time.Sleep(2 * time.Minute)
		require.Equal(t, append(want["0"], "late"), sink.Payloads()["0"])
	})
}

type loadCounter struct {
	*storetest.Fake
	loads atomic.Int64
}

func (s *loadCounter) Load(ctx context.Context, leases []relay.Lease, refs []relay.Ref) ([]*relay.Record, error) {
	s.loads.Add(1)
	return s.Fake.Load(ctx, leases, refs)
}

func TestBusyKeysAreRefilledTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &loadCounter{Fake: storetest.NewFake()}
		sink := &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
			key, err := strconv.Atoi(m.Key.ID)
			time.Sleep(time.Duration(100+key) * time.Millisecond)
			return err
		}}
		messages, want := testenv.Grid(20, 200)
		require.NoError(t, store.Put(t.Context(), messages...))
		testenv.Relay(t, store, sink, outbox.RelayConfig{BatchSize: 200})
		time.Sleep(25 * time.Second)
		require.Equal(t, want, sink.Payloads())
		require.Less(t, store.loads.Load(), int64(60))
	})
}

func TestConfigErrorsNameTheField(t *testing.T) {
	for field, config := range map[string]outbox.RelayConfig{
		"Concurrency": {Concurrency: -1},
		"BatchSize":   {BatchSize: 10_001},
		"MinBackoff":  {MinBackoff: time.Minute, MaxBackoff: time.Second},
		"Lease":       {Lease: 10},
	} {
		_, err := relay.New(storetest.NewFake(), &testenv.Sink{}, config)
		require.ErrorContains(t, err, field)
	}
}
