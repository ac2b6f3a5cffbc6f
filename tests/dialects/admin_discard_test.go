package dialects_test

import (
	"context"
	"errors"
	"fmt"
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

func delayedBy(delay time.Duration, key string) outbox.Message {
	m := testenv.Event(key, "delayed")
	m.Delay = delay
	return m
}

func TestADelayedEventIsOneBeforeAForwarderHasReadIt(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx, delayed := d.Outbox(t), t.Context(), outbox.Filter{State: outbox.Delayed}
		require.NoError(t, o.Put(ctx, delayedBy(time.Hour, "1"), delayedBy(time.Hour, "2")))
		stop := testenv.Relay(t, o, &testenv.Sink{}, outbox.RelayConfig{})
		testenv.Eventually(t, "they are parked", func() bool {
			var parked int
			return o.DB.QueryRow("SELECT COUNT(*) FROM outbox_parked").Scan(&parked) == nil && parked == 2
		})
		stop()
		require.NoError(t, o.Put(ctx, delayedBy(time.Hour, "3"), testenv.Event("4", "now"), delayedBy(time.Hour, "5")))
		status, err := o.Status(ctx)
		require.NoError(t, err)
		require.Equal(t, []outbox.Count{{N: 4}, {N: 1}}, []outbox.Count{status.Counts[outbox.Delayed], status.Counts[outbox.Pending]})
		require.Equal(t, []string{"1", "2", "3", "5"}, listAll(t, o, delayed, 3))
		require.Equal(t, []string{"5", "3", "2", "1"}, listAll(t, o, outbox.Filter{State: outbox.Delayed, NewestFirst: true}, 1))

		discarded, err := o.Discard(ctx, delayed)
		require.NoError(t, err)
		require.Equal(t, 4, discarded)
		require.Empty(t, listAll(t, o, delayed, 10))
		require.Equal(t, []string{"4"}, listAll(t, o, outbox.Filter{State: outbox.Pending}, 10))
	})
}

// listAll returns the aggregate IDs of all pages.
func listAll(t *testing.T, admin outbox.Admin, filter outbox.Filter, pageSize int) (keys []string) {
	for cursor, more := int64(0), true; more; more = cursor != 0 {
		page, err := admin.List(t.Context(), filter, cursor, pageSize)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Entries), pageSize)
		for _, entry := range page.Entries {
			keys = append(keys, entry.Key.ID)
		}
		cursor = page.Next
	}
	return keys
}

// timeAgo is SQL for an instant.
func timeAgo(kind testenv.Kind, ago time.Duration) string {
	instant := time.Now().Add(-ago).UTC()
	switch kind {
	case testenv.SQLite:
		return strconv.FormatInt(instant.UnixMicro(), 10)
	case testenv.Postgres:
		return instant.Format("'2006-01-02 15:04:05Z'")
	}
	return instant.Format("'2006-01-02 15:04:05'")
}

func TestADelayedEventsAgeCountsFromTheEndOfItsDelay(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, week, hour := d.Outbox(t), timeAgo(d.Kind, 7*24*time.Hour), timeAgo(d.Kind, time.Hour)
		requireAnHour := func(when string) {
			status, err := o.Status(t.Context())
			require.NoError(t, err)
			require.InDelta(t, time.Hour, status.OldestAge, float64(10*time.Minute), when)
			for _, topic := range status.Topics {
				require.InDelta(t, time.Hour, topic.OldestAge, float64(10*time.Minute), when)
			}
		}
		change := func(statement string) {
			_, err := o.DB.Exec(statement)
			require.NoError(t, err)
		}
		failUntil := func(state outbox.State, n int) {
			defer testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error {
				return outbox.Permanent(errors.New("refused"))
			}), outbox.RelayConfig{})()
			testenv.AwaitCount(t, o, state, n)
			testenv.Eventually(t, "all are parked", func() bool {
				var pending int
				return o.DB.QueryRow("SELECT COUNT(*) FROM outbox_events").Scan(&pending) == nil && pending == 0
			})
		}
		require.NoError(t, o.Put(t.Context(), delayedBy(time.Hour, "1")))
		failUntil(outbox.Delayed, 1)
		change("UPDATE outbox_parked SET created_at = " + week + ", due_at = " + hour)
		requireAnHour("it is overdue")
		failUntil(outbox.Dead, 1)
		requireAnHour("it has failed")

		change("DELETE FROM outbox_parked")
		require.NoError(t, o.Put(t.Context(), delayedBy(time.Hour, "2")))
		change("UPDATE outbox_events SET created_at = " + week + ", deliver_at = " + hour)
		requireAnHour("no forwarder has read it")
		failUntil(outbox.Dead, 1)
		requireAnHour("it has failed at once")
	})
}

func TestADeliveryTimeInAnotherZoneOrUnitIsNamed(t *testing.T) {
	inAnHour := time.Now().Add(time.Hour)
	for _, c := range []struct {
		kind        testenv.Kind
		value, want string
	}{
		{testenv.MySQL, "CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', '-05:00') + INTERVAL 1 HOUR", "in UTC"},
		{testenv.SQLite, fmt.Sprint(inAnHour.Unix()), "microseconds"},
		{testenv.SQLite, fmt.Sprint(inAnHour.UnixMilli()), "microseconds"},
		{testenv.SQLite, fmt.Sprint(inAnHour.UnixNano()), "microseconds"},
	} {
		o, sink := testenv.NewDatabase(t, c.kind).Outbox(t), &testenv.Sink{}
		_, err := o.DB.Exec("INSERT INTO outbox_events (event_type, payload, deliver_at) VALUES ('reminder', '{}', " + c.value + ")")
		require.NoError(t, err)
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Dead, 1)
		dead, err := o.Show(t.Context(), outbox.Filter{State: outbox.Dead})
		require.NoError(t, err)
		require.Contains(t, dead.LastError, c.want)
		_, err = o.Retry(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		sink.Await(t, 1)
	}
}

// surveyCounter shows when a relay has heard of a discard.
type surveyCounter struct {
	relay.Store
	begun atomic.Int64
}

func (s *surveyCounter) Survey(ctx context.Context) (relay.Survey, error) {
	s.begun.Add(1)
	return s.Store.Survey(ctx)
}

func TestAForwarderDropsWhatIsDiscardedOrErasedAfterItWasRead(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		messages, _ := testenv.Grid(2, 4)
		messages[4].EventType = "unwanted"
		require.NoError(t, o.Put(ctx, messages...))
		var calls atomic.Int64
		proceed, store := make(chan struct{}), &surveyCounter{Store: testenv.Internals(o)}
		sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
			calls.Add(1)
			<-proceed
			return nil
		}}
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		testenv.Eventually(t, "each key's first is in flight", func() bool { return calls.Load() == 2 })

		discarded, err := o.Discard(ctx, outbox.Filter{State: outbox.Pending, EventType: "unwanted"})
		require.NoError(t, err)
		erased, err := o.Erase(ctx, messages[1].Key)
		require.NoError(t, err)
		require.Equal(t, []int{1, 4}, []int{discarded, erased})
		surveys := store.begun.Load()
		testenv.Eventually(t, "it has heard", func() bool { return store.begun.Load() >= surveys+2 })
		close(proceed)
		require.NoError(t, o.Put(ctx, testenv.Event("1", "new")))
		sink.Await(t, 5)
		require.Equal(t, map[string][]string{"0": {"0", "1", "3"}, "1": {"0", "new"}}, sink.Payloads())
	})
}

func TestEraseTakesOneKeyInEveryStateAndNothingElse(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		books, mail := joined(t, o.Store, "books"), joined(t, o.Store, "mail")
		occupy(t, books)
		occupy(t, mail)
		for key, want := range map[outbox.Key]int{{ID: "1"}: 0, {Type: "orders"}: 0, {Type: "orders", ID: "1 "}: 0, {Type: "orders", ID: "1"}: 5} {
			erased, err := books.Erase(ctx, key)
			require.NoError(t, err)
			require.Equal(t, want, erased, key)
		}
		_, err := books.Erase(ctx, outbox.Key{})
		require.ErrorIs(t, err, outbox.ErrInvalidFilter)
		for _, state := range []outbox.State{outbox.Pending, outbox.Waiting, outbox.Held, outbox.Dead, outbox.Delivered} {
			require.Equal(t, []string{"0", "2", "3"}, listAll(t, books, outbox.Filter{State: state}, 10))
			require.Len(t, listAll(t, mail, outbox.Filter{State: state}, 10), 4)
		}

		_, err = o.RemoveGroup(ctx, "books")
		require.ErrorContains(t, err, "stop them first")
		status, err := books.Status(ctx)
		require.NoError(t, err)
		require.NoError(t, books.Heartbeat(ctx, status.Forwarders[0], 0, false))
		removed, err := o.RemoveGroup(ctx, "books")
		require.NoError(t, err)
		require.Equal(t, 15, removed)
		groups, err := o.Groups(ctx)
		require.NoError(t, err)
		require.Equal(t, []string{"mail"}, groups)
		testenv.AwaitCount(t, mail, outbox.Dead, 4)
	})
}

func TestFailuresAreGroupedByTopicAndCause(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		messages, _ := testenv.Grid(60, 1)
		messages[0].Topic = "audit"
		require.NoError(t, o.Put(ctx, messages...))
		stop := testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
			if m.Key.ID == "1" {
				return outbox.Permanent(errors.New(""))
			}
			if strings.HasSuffix(m.Key.ID, "7") {
				return outbox.Permanent(errors.New("it's too large"))
			}
			return outbox.Permanent(fmt.Errorf("order %s of 'user %[1]s':\n no route for %s", m.Key.ID, m.ID))
		}), outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Dead, 60)
		stop()
		causes, err := o.Causes(ctx)
		require.NoError(t, err)
		var lines []string
		for _, cause := range causes {
			lines = append(lines, fmt.Sprint(cause.Count.N, " ", cause.Topic, ": ", cause.Pattern))
			require.Len(t, listAll(t, o, cause.Filter(), 4), int(cause.Count.N))
		}
		require.Equal(t, []string{
			"52 orders: order … of …: no route for …", "6 orders: it's too large", "1 audit: order … of …: no route for …", "1 orders: (no error)",
		}, lines)
		require.Equal(t, []string{"0"}, listAll(t, o, outbox.Filter{State: outbox.Dead, TypeOrTopic: "audit"}, 10))
		require.Len(t, listAll(t, o, outbox.Filter{State: outbox.Dead, TypeOrTopic: "order.changed"}, 100), 60)
		retried, err := o.Retry(ctx, causes[0].Filter())
		require.NoError(t, err)
		require.Equal(t, 52, retried)
		testenv.AwaitCount(t, o, outbox.Dead, 8)
	})
}

func TestAnEventThatIsSetAsideHasNoOthersError(t *testing.T) {
	t.Parallel()
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	messages, _ := testenv.Grid(200, 1)
	require.NoError(t, o.Put(t.Context(), messages...))
	testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
		return errors.New("refused " + m.Key.ID)
	}), outbox.RelayConfig{Concurrency: 4})
	testenv.AwaitCount(t, o, outbox.Held, len(messages))
	held, err := o.List(t.Context(), outbox.Filter{State: outbox.Held}, 0, len(messages))
	require.NoError(t, err)
	for _, entry := range held.Entries {
		require.Contains(t, []string{relay.TopicFails, "refused " + entry.Key.ID}, entry.LastError)
	}
}
