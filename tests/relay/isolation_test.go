package relay_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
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

// isolated is a relay on simulated time, with a topic "healthy" beside the topic "orders", whose publishes go through broken.
type isolated struct {
	t      *testing.T
	store  *storetest.Fake
	sink   *testenv.Sink
	calls  atomic.Int64 // for "orders"
	mended atomic.Bool
	sent   int
}

func isolate(t *testing.T, config outbox.RelayConfig, backlog []outbox.Message, broken outbox.PublisherFunc) *isolated {
	i := &isolated{t: t, store: storetest.NewFake()}
	i.sink = &testenv.Sink{Before: func(ctx context.Context, m *outbox.Message) error {
		if m.Topic == "healthy" || i.mended.Load() {
			time.Sleep(time.Millisecond)
			return nil
		}
		i.calls.Add(1)
		return broken(ctx, m)
	}}
	require.NoError(t, i.store.Put(t.Context(), backlog...))
	testenv.Relay(t, i.store, i.sink, config)
	return i
}

// requireHealthy sends events for a while, each of which must arrive within 150 ms.
func (i *isolated) requireHealthy(length time.Duration) {
	i.t.Helper()
	for end := time.Now().Add(length); time.Now().Before(end); i.sent++ {
		m := testenv.Event(fmt.Sprint("healthy ", i.sent), "x")
		m.Topic = "healthy"
		before := len(i.sink.Messages())
		i.store.Begin(m)(true)
		time.Sleep(150 * time.Millisecond)
		arrived := slices.ContainsFunc(i.sink.Messages()[before:], func(got outbox.Message) bool { return got.Key == m.Key })
		require.True(i.t, arrived, "healthy event %d is late", i.sent)
		time.Sleep(length / 23)
	}
}

func (i *isolated) count(state outbox.State) int {
	count, err := i.store.Count(i.t.Context(), outbox.Filter{State: state})
	require.NoError(i.t, err)
	return int(count.N)
}

func (i *isolated) requireAll(want map[string][]string) {
	i.t.Helper()
	got := i.sink.Firsts()
	maps.DeleteFunc(got, func(key string, _ []string) bool { return strings.HasPrefix(key, "healthy") })
	require.Equal(i.t, want, got)
}

func refused(context.Context, *outbox.Message) error { return errInjected }

func hangs(ctx context.Context, _ *outbox.Message) error {
	<-ctx.Done()
	return ctx.Err()
}

func takes(length time.Duration) outbox.PublisherFunc {
	return func(context.Context, *outbox.Message) error {
		time.Sleep(length)
		return nil
	}
}

func TestBrokenTopicHoldsUpNoOther(t *testing.T) {
	for name, broken := range map[string]outbox.PublisherFunc{"refused": refused, "hangs": hangs, "slow": takes(3 * time.Second), "never overdue": takes(400 * time.Millisecond)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backlog, want := testenv.Grid(1500, 2)
				i := isolate(t, outbox.RelayConfig{BatchSize: 200, Concurrency: 50, MaxAttempts: 1}, backlog, broken)
				time.Sleep(3 * time.Second)
				i.requireHealthy(40 * time.Second)
				require.Zero(t, i.count(outbox.Dead))
				require.True(t, name == "never overdue" || i.calls.Load() < 50*43, i.calls.Load())

				i.mended.Store(true)
				time.Sleep(35 * time.Second) // What hangs must time out.
				i.requireAll(want)
			})
		})
	}
}

func TestLongMendedTopicDrainsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, want := testenv.Grid(2000, 1)
		i := isolate(t, outbox.RelayConfig{}, backlog, refused)
		time.Sleep(3 * time.Minute) // Every key has failed by now.
		before := i.calls.Load()
		time.Sleep(10 * time.Second)
		require.InDelta(t, 160, i.calls.Load()-before, 20)
		i.mended.Store(true)
		time.Sleep(5500 * time.Millisecond)
		i.requireAll(want)
	})
}

func TestSlowTopicAloneHasEveryWorkerAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, want := testenv.Grid(1000, 1)
		var inFlight, most atomic.Int64
		i := isolate(t, outbox.RelayConfig{Concurrency: 100}, backlog, func(context.Context, *outbox.Message) error {
			most.Store(max(most.Load(), inFlight.Add(1)))
			defer inFlight.Add(-1)
			time.Sleep(3 * time.Second)
			return nil
		})
		time.Sleep(31 * time.Second)
		require.Equal(t, want, i.sink.Payloads())
		require.Less(t, most.Load(), int64(110))
	})
}

func TestLongCallsThatNeverReturnStopNoHealthyEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(520, 1)
		i := isolate(t, outbox.RelayConfig{}, backlog, func(context.Context, *outbox.Message) error {
			<-t.Context().Done()
			return errInjected
		})
		time.Sleep(time.Second)
		i.requireHealthy(10 * time.Minute)
		require.LessOrEqual(t, i.calls.Load(), int64(3*520))
	})
}

func TestLargeHangingEventsLeaveTheBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(20, 1)
		payload := make([]byte, 8<<20)
		for i := range backlog {
			backlog[i].Payload = payload
		}
		i := isolate(t, outbox.RelayConfig{}, backlog, hangs)
		time.Sleep(time.Second)
		i.requireHealthy(25 * time.Second)
		require.LessOrEqual(t, i.calls.Load(), int64(10))
	})
}

func TestATenthOfATopicsKeysDoNotStopIt(t *testing.T) {
	unavailable := func(context.Context, *outbox.Message) error { return outbox.Unavailable(errInjected) }
	for name, broken := range map[string]outbox.PublisherFunc{"unavailable": unavailable, "hang": hangs} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backlog, _ := testenv.Grid(3000, 1)
				i := isolate(t, outbox.RelayConfig{}, backlog, func(ctx context.Context, m *outbox.Message) error {
					if strings.HasSuffix(m.Key.ID, "7") {
						return broken(ctx, m)
					}
					time.Sleep(30 * time.Millisecond)
					return nil
				})
				time.Sleep(10 * time.Millisecond)
				require.Less(t, i.count(outbox.Held), 100, "no good key is set aside")
				time.Sleep(time.Second)
				require.Len(t, i.sink.Messages(), 2700)

				time.Sleep(time.Minute)
				delayed := testenv.Event("0", "delayed")
				delayed.Delay = time.Second
				require.NoError(t, i.store.Put(t.Context(), delayed, testenv.Event("0", "new")))
				time.Sleep(2 * time.Second)
				require.Len(t, i.sink.Messages(), 2702)
			})
		})
	}
}

func TestManyFailingTopicsAreTriedInTurnAndNotAllAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, want := testenv.Grid(400, 1)
		for n := range backlog {
			backlog[n].Topic = fmt.Sprint("topic ", n)
		}
		i := isolate(t, outbox.RelayConfig{MaxAttempts: 3, MaxBackoff: 200 * time.Millisecond}, backlog, refused)
		i.requireHealthy(2 * time.Second)
		require.Zero(t, i.count(outbox.Dead))
		before := i.calls.Load()
		time.Sleep(time.Second)
		require.InDelta(t, 128, i.calls.Load()-before, 40)
		i.mended.Store(true)
		time.Sleep(3 * time.Second)
		i.requireAll(want)
	})
}

func TestOutageOfAFewKeysMakesNoDeadLetterAndPoisonDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(3, 1)
		i := isolate(t, outbox.RelayConfig{MaxAttempts: 1}, backlog, func(_ context.Context, m *outbox.Message) error {
			if m.Key.ID == "good" {
				return nil
			}
			return errInjected
		})
		time.Sleep(time.Hour)
		require.Zero(t, i.count(outbox.Dead))
		require.NoError(t, i.store.Put(t.Context(), testenv.Event("good", "x")))
		time.Sleep(6 * time.Second)
		require.Equal(t, 3, i.count(outbox.Dead))
	})
}

func TestRefusalsCountWhateverTheirNumber(t *testing.T) {
	for _, maxAttempts := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			backlog, _ := testenv.Grid(200, 1)
			i := isolate(t, outbox.RelayConfig{MaxAttempts: maxAttempts}, backlog, func(context.Context, *outbox.Message) error {
				return relay.Refusal(errInjected)
			})
			time.Sleep(time.Minute)
			require.Equal(t, 200, i.count(outbox.Dead))
			require.EqualValues(t, 200*maxAttempts, i.calls.Load())
		})
	}
}

func TestManyHangingTopicsLeaveFewWorkersToAHealthyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(300, 1)
		for n := range backlog {
			backlog[n].Topic = fmt.Sprint("topic ", n%30)
		}
		i := isolate(t, outbox.RelayConfig{Concurrency: 4}, backlog, hangs)
		time.Sleep(10 * time.Second)
		i.requireHealthy(2 * time.Minute)
	})
}

// slowParking takes a millisecond for each event that it settles.
type slowParking struct{ *storetest.Fake }

func (s slowParking) Settle(ctx context.Context, leases []relay.Lease, outcomes []relay.Outcome) error {
	time.Sleep(time.Duration(len(outcomes)) * time.Millisecond)
	return s.Fake.Settle(ctx, leases, outcomes)
}

func TestAFailingKeysLongLineIsPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFake()
		sink := &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
			return map[string]error{"0": errInjected}[m.Key.ID]
		}}
		backlog, _ := testenv.Grid(1, 3000)
		require.NoError(t, store.Put(t.Context(), append(backlog, testenv.Event("other", "x"))...))
		testenv.Relay(t, slowParking{store}, sink, outbox.RelayConfig{BatchSize: 50})
		time.Sleep(300 * time.Millisecond)
		require.Len(t, sink.Messages(), 1)
	})
}

func TestOutageUnderLightTrafficMakesNoDeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := isolate(t, outbox.RelayConfig{MaxAttempts: 3}, nil, refused)
		for key := range 12 {
			require.NoError(t, i.store.Put(t.Context(), testenv.Event(fmt.Sprint(key), "x")))
			time.Sleep(5 * time.Second)
		}
		require.Zero(t, i.count(outbox.Dead))
	})
}

func TestOnlyEventThatIsTriedBecomesADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(1, 3)
		i := isolate(t, outbox.RelayConfig{MaxAttempts: 3, Concurrency: 1}, backlog, refused)
		time.Sleep(25 * time.Second)
		require.Equal(t, 1, i.count(outbox.Dead))
	})
}

func TestNewKeysPassARunOfBadOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(3000, 1)
		i := isolate(t, outbox.RelayConfig{}, backlog, func(_ context.Context, m *outbox.Message) error {
			return map[bool]error{false: errInjected}[strings.HasPrefix(m.Key.ID, "good")]
		})
		time.Sleep(time.Second)
		for n := range 25 {
			i.store.Begin(testenv.Event(fmt.Sprint("good ", n), "x"))(true)
			time.Sleep(200 * time.Millisecond)
			require.Len(t, i.sink.Messages(), n+1)
		}
	})
}

func TestLongRetryOfAHealthyTopicWaitsForNoBrokenOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog, _ := testenv.Grid(600, 1)
		for n := range backlog {
			backlog[n].Topic = fmt.Sprint("broken ", n%100)
		}
		var failed, mended atomic.Bool
		i := isolate(t, outbox.RelayConfig{}, backlog, func(_ context.Context, m *outbox.Message) error {
			if m.Topic == "orders" && failed.Swap(true) || m.Topic == "broken 77" && mended.Load() {
				return nil
			}
			return errInjected
		})
		time.Sleep(10 * time.Second)
		i.store.Begin(testenv.Event("flaky", "x"))(true)
		time.Sleep(200 * time.Millisecond)
		require.Len(t, i.sink.Messages(), 1)
		mended.Store(true)
		time.Sleep(5 * time.Second)
		require.Len(t, i.sink.Messages(), 7)
	})
}
