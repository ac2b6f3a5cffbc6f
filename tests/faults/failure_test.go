package faults

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

var errRefused = errors.New("refused by the broker")

// refusing returns a sink that answers matching messages with err, until the switch is set.
func refusing(err error, matches func(*outbox.Message) bool) (*testenv.Sink, *atomic.Bool) {
	mended := &atomic.Bool{}
	return &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
		if !mended.Load() && matches(m) {
			return err
		}
		return nil
	}}, mended
}

func firstOfKeyZero(m *outbox.Message) bool { return m.Key.ID == "0" && string(m.Payload) == "0" }

func TestFailingEventHoldsOnlyItsKey(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink, mended := refusing(errRefused, firstOfKeyZero)
		for range 3 {
			testenv.Relay(t, o, sink, outbox.RelayConfig{MaxBackoff: 200 * time.Millisecond})
		}
		messages, want := testenv.Grid(40, 5)
		put(t, o, messages...)
		sink.Await(t, 195)
		testenv.AwaitCount(t, o, outbox.Waiting, 4)
		held, err := o.Show(t.Context(), outbox.Filter{State: outbox.Held})
		require.NoError(t, err)
		require.Equal(t, errRefused.Error(), held.LastError)
		require.Empty(t, sink.Payloads()["0"])

		mended.Store(true)
		sink.Await(t, 200)
		require.Equal(t, want, sink.Payloads())
	})
}

func TestDeadLetterIsRetriedInOrder(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink, mended := refusing(outbox.Permanent(errRefused), firstOfKeyZero)
		testenv.Relay(t, o, sink, outbox.RelayConfig{BatchSize: 20})
		messages, want := testenv.Grid(1, 400)
		put(t, o, messages[:100]...)
		testenv.AwaitCount(t, o, outbox.Dead, 1)
		dead, err := o.Show(t.Context(), outbox.Filter{State: outbox.Dead})
		require.NoError(t, err)
		require.Equal(t, errRefused.Error(), dead.LastError)
		require.Equal(t, 1, dead.Attempts)

		mended.Store(true)
		for i := 100; i < len(messages); i += 2 {
			if put(t, o, messages[i:i+2]...); i == 150 {
				require.Empty(t, sink.Messages())
				_, err = o.Retry(t.Context(), outbox.Filter{ID: dead.ID})
				require.NoError(t, err)
			}
			time.Sleep(5 * time.Millisecond)
		}
		sink.Await(t, len(messages))
		require.Equal(t, want, sink.Payloads())
	})
}

func TestMaxAttemptsThenDiscard(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink, _ := refusing(relay.Refusal(errRefused), firstOfKeyZero)
		testenv.Relay(t, o, sink, outbox.RelayConfig{MaxAttempts: 3, MinBackoff: time.Millisecond})
		messages, _ := testenv.Grid(1, 4)
		put(t, o, messages...)
		testenv.AwaitCount(t, o, outbox.Dead, 1)
		page, err := o.List(t.Context(), outbox.Filter{State: outbox.Waiting}, 0, 10)
		require.NoError(t, err)
		dead, err := o.Show(t.Context(), outbox.Filter{State: outbox.Dead})
		require.NoError(t, err)
		require.Equal(t, 3, dead.Attempts)

		for _, filter := range []outbox.Filter{{State: outbox.Waiting, Seq: page.Entries[1].Seq}, {}} {
			n, err := o.Discard(t.Context(), filter)
			require.NoError(t, err)
			require.Equal(t, 1, n)
		}
		sink.Await(t, 2)
		require.Equal(t, []string{"1", "3"}, sink.Payloads()["0"])
	})
}

func TestSkipDeadLetters(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink, _ := refusing(outbox.Permanent(errRefused), firstOfKeyZero)
		testenv.Relay(t, o, sink, outbox.RelayConfig{SkipDeadLetters: true})
		messages, _ := testenv.Grid(1, 3)
		put(t, o, messages...)
		sink.Await(t, 2)
		require.Equal(t, []string{"1", "2"}, sink.Payloads()["0"])
		testenv.AwaitCount(t, o, outbox.Dead, 1)
	})
}

func TestHungAndPanickingPublishesAreContained(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		var hung atomic.Int32
		sink := &testenv.Sink{Before: func(_ context.Context, m *outbox.Message) error {
			switch m.Key.ID {
			case "0":
				hung.Add(1)
				<-t.Context().Done()
			case "1":
				panic("boom")
			}
			return nil
		}}
		messages, _ := testenv.Grid(10, 20)
		put(t, o, messages...)
		testenv.Relay(t, o, sink, outbox.RelayConfig{PublishTimeout: 300 * time.Millisecond, MaxBackoff: 10 * time.Millisecond})
		sink.Await(t, 160)
		testenv.Eventually(t, "the hung event was tried often", func() bool {
			entry, _ := o.Show(t.Context(), outbox.Filter{State: outbox.Held, Key: outbox.Key{ID: "0"}})
			return entry.Attempts > 5
		})
		require.EqualValues(t, 3, hung.Load())
		entry, err := o.Show(t.Context(), outbox.Filter{State: outbox.Held, Key: outbox.Key{ID: "1"}})
		require.NoError(t, err)
		require.Contains(t, entry.LastError, "panicked: boom")
	})
}

func TestOutageMakesNoDeadLetters(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		var calls atomic.Int32
		sink, mended := refusing(errRefused, func(*outbox.Message) bool { return calls.Add(1) > 0 })
		messages, want := testenv.Grid(500, 4)
		put(t, o, messages...)
		testenv.Relay(t, o, sink, outbox.RelayConfig{MaxAttempts: 1, MinBackoff: time.Millisecond, Concurrency: 8})
		testenv.Eventually(t, "it has probed often", func() bool { return calls.Load() > 120 })
		status, err := o.Status(t.Context())
		require.NoError(t, err)
		require.Zero(t, status.Counts[outbox.Dead].N)

		mended.Store(true)
		sink.Await(t, len(messages))
		require.Equal(t, want, sink.Payloads())
	})
}

func TestOneTopicIsAway(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink, mended := refusing(errRefused, func(m *outbox.Message) bool { return m.Topic == "orders" })
		messages, want := testenv.Grid(600, 3)
		for i := range 50 {
			m := event("payment", strconv.Itoa(i))
			m.Topic, want["payment"] = "payments", append(want["payment"], strconv.Itoa(i))
			messages = append(messages, m)
		}
		put(t, o, messages...)
		testenv.Relay(t, o, sink, outbox.RelayConfig{MaxBackoff: time.Second})
		sink.Await(t, 50)
		mended.Store(true)
		sink.Await(t, len(messages))
		require.Equal(t, want, sink.Payloads())
	})
}

func TestUnreadableRowBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, sink := d.Outbox(t), &testenv.Sink{}
		put(t, o, event("1", "secret"), event("2", "fine"))
		_, err := o.DB.Exec(`UPDATE outbox_events SET metadata = '{"secret": ' WHERE aggregate_id = '1'`)
		require.NoError(t, err)
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Dead, 1)
		sink.Await(t, 1)
		require.Equal(t, map[string][]string{"2": {"fine"}}, sink.Payloads())
		dead, err := o.Show(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		require.Contains(t, dead.LastError, "metadata")
		require.NotContains(t, dead.LastError, "secret")
	})
}

// The benchmark has the million. This shows why it does not matter: waiting events are read once.
func TestWaitingEventsLeaveTheHotPath(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink, _ := refusing(outbox.Permanent(errRefused), func(m *outbox.Message) bool { return !strings.HasPrefix(m.Key.ID, "free") })
		counted := &countingStore{Store: testenv.Internals(o)}
		messages, _ := testenv.Grid(5, 1000)
		put(t, o, messages...)
		testenv.Relay(t, counted, sink, outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Waiting, len(messages)-5)
		before := counted.listed.Load()
		put(t, o, event("free", "x"))
		sink.Await(t, 1)
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		require.Less(t, counted.listed.Load()-before, int64(1000))
	})
}
