package relay_test

import (
	"context"
	"fmt"
	"slices"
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

// requireFlow sends an event for each of many keys, and requires all to arrive in time.
func requireFlow(t *testing.T, store *storetest.Fake, sink *testenv.Sink, round string, within time.Duration) {
	t.Helper()
	messages, _ := testenv.Grid(100, 1)
	for i := range messages {
		messages[i].Key.ID, messages[i].Payload = fmt.Sprint(round, i), []byte(round)
	}
	require.NoError(t, store.Put(t.Context(), messages...))
	time.Sleep(within)
	got := sink.Firsts()
	require.Empty(t, slices.DeleteFunc(messages, func(m outbox.Message) bool { return got[m.Key.ID] != nil }), round)
}

func surveyOf(t *testing.T, store *storetest.Fake) relay.Survey {
	survey, err := store.Survey(t.Context())
	require.NoError(t, err)
	return survey
}

func TestForwarderThatIsCutOffLosesItsShareAndComesBack(t *testing.T) {
	for name, broken := range map[string]outbox.PublisherFunc{"refused": refused, "hangs": hangs} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, sink, mended := storetest.NewFake(), &testenv.Sink{}, atomic.Bool{}
				testenv.Relay(t, store, sink, outbox.RelayConfig{})
				testenv.Relay(t, store, outbox.PublisherFunc(func(ctx context.Context, m *outbox.Message) error {
					if mended.Load() {
						return sink.Publish(ctx, m)
					}
					return broken(ctx, m)
				}), outbox.RelayConfig{})
				time.Sleep(5 * time.Second)
				require.Len(t, surveyOf(t, store).Forwarders, 2)
				requireFlow(t, store, sink, "first", 15*time.Second)
				requireFlow(t, store, sink, "while it is away", time.Second)
				mended.Store(true)
				time.Sleep(time.Minute)
				require.Len(t, surveyOf(t, store).Forwarders, 2)
				requireFlow(t, store, sink, "after it is back", time.Second)
			})
		})
	}
}

func TestForwarderThatIsCutOffWithFewKeysLosesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, sink := storetest.NewFake(), &testenv.Sink{}
		testenv.Relay(t, store, outbox.PublisherFunc(refused), outbox.RelayConfig{})
		time.Sleep(time.Second)
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		time.Sleep(5 * time.Second)
		messages, want := testenv.Grid(4, 1)
		require.NoError(t, store.Put(t.Context(), messages...))
		time.Sleep(time.Second)
		require.Less(t, len(sink.Messages()), len(messages), "it must own one of the keys")
		time.Sleep(14 * time.Second)
		require.Equal(t, want, sink.Firsts())
	})
}

func TestNoPartitionMovesWhileAllAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, back := storetest.NewFake(), time.Now().Add(10*time.Minute)
		sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
			if time.Now().Before(back) {
				return outbox.Unavailable(errInjected)
			}
			return nil
		}}
		for range 3 {
			testenv.Relay(t, store, sink, outbox.RelayConfig{})
		}
		time.Sleep(5 * time.Second)
		before := surveyOf(t, store)
		requireFlow(t, store, sink, "outage", time.Until(back)+10*time.Second)
		for i, partition := range surveyOf(t, store).Partitions {
			require.Equal(t, before.Partitions[i].Token, partition.Token)
		}
	})
}

func TestForwarderThatKeepsCrashingLosesItsShare(t *testing.T) {
	for life, settles := range map[time.Duration]time.Duration{time.Second: 0, 5 * time.Second: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			store, sink := storetest.NewFake(), &testenv.Sink{}
			testenv.Background(t, func(ctx context.Context) error {
				for restart := 0; ctx.Err() == nil; restart++ {
					mortal := &mortalStore{Fake: store}
					running, stop := context.WithCancel(ctx)
					time.AfterFunc(life, func() {
						mortal.killed.Store(true)
						stop()
					})
					_ = testenv.NewRelay(t, mortal, sink, outbox.RelayConfig{Name: fmt.Sprint("pod ", restart)}).Run(running)
				}
				return nil
			})
			time.Sleep(100 * time.Millisecond)
			testenv.Relay(t, store, sink, outbox.RelayConfig{Name: "steady"})
			time.Sleep(settles)
			requireFlow(t, store, sink, "first", 14*time.Second)
			for round := range 20 {
				requireFlow(t, store, sink, fmt.Sprint("round ", round, " "), 700*time.Millisecond)
			}
		})
	}
}

func TestHandOverWaitsOnlyForTheKeysInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFake()
		sink := &testenv.Sink{Before: func(ctx context.Context, m *outbox.Message) error {
			if m.Topic == "hanging" {
				return hangs(ctx, m)
			}
			return nil
		}}
		hanging, _ := testenv.Grid(40, 1)
		for i := range hanging {
			hanging[i].Topic = "hanging"
		}
		require.NoError(t, store.Put(t.Context(), hanging...))
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		time.Sleep(time.Second)
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		for round := range 45 {
			requireFlow(t, store, sink, fmt.Sprint("round ", round, " "), time.Second)
		}
		survey := surveyOf(t, store)
		require.Equal(t, len(survey.Partitions)/2, survey.Owned(survey.Forwarders[0]))
	})
}

func TestKeyThatFailsEverywhereMovesOnceAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFake()
		for range 3 {
			testenv.Relay(t, store, outbox.PublisherFunc(func(context.Context, *outbox.Message) error { return outbox.Unavailable(errInjected) }), outbox.RelayConfig{})
		}
		time.Sleep(5 * time.Second)
		require.NoError(t, store.Put(t.Context(), testenv.Event("1", "x")))
		time.Sleep(time.Minute)
		for range 100 {
			require.Len(t, surveyOf(t, store).Forwarders, 3)
			time.Sleep(3 * time.Second)
		}
	})
}
