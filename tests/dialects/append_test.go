package dialects_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestAppendFollowsTheTransaction(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		for _, name := range []string{"undone", "kept"} {
			tx, err := o.DB.Begin()
			require.NoError(t, err)
			require.NoError(t, o.Append(t.Context(), tx, outbox.Raw{Name: name}, outbox.Aggregate("orders", "1")))
			if name == "kept" {
				require.NoError(t, tx.Commit())
			} else {
				require.NoError(t, tx.Rollback())
			}
		}
		page, err := o.List(t.Context(), outbox.Filter{State: outbox.Pending}, 0, 10)
		require.NoError(t, err)
		require.Len(t, page.Entries, 1)
		require.Equal(t, "kept", page.Entries[0].EventType)
	})
}

func TestFourColumnInsert(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, sink, parameter := d.Outbox(t), &testenv.Sink{}, "?"
		if d.Kind == testenv.Postgres {
			parameter = "$1"
		}
		require.NoError(t, o.Put(t.Context(), testenv.Event("é", "from Go")))
		_, err := o.DB.Exec("INSERT INTO outbox_events (aggregate_type, aggregate_id, event_type, payload) "+
			"VALUES ('orders', 'é', 'order.paid', "+parameter+")", []byte("\x00\xff"))
		require.NoError(t, err)
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		m := sink.Await(t, 2)[1]
		require.NoError(t, uuid.Validate(m.ID))
		require.WithinDuration(t, time.Now(), m.OccurredAt, 10*time.Minute)
		m.ID, m.OccurredAt = "", time.Time{}
		require.Equal(t, outbox.Message{
			Key: outbox.Key{Type: "orders", ID: "é"}, EventType: "order.paid", Topic: "orders",
			ContentType: outbox.ContentTypeJSON, Payload: []byte("\x00\xff"),
		}, m)
	})
}

func TestLongHundredThousandEventsInOneTransaction(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		messages, _ := testenv.Grid(100, 1000)
		for range 5 { // Together they exceed MariaDB's packet.
			messages = append(messages, testenv.Event("large", strings.Repeat("x", 4<<20)))
		}
		require.NoError(t, o.Put(t.Context(), messages...))
		count, err := o.Count(t.Context(), outbox.Filter{State: outbox.Pending})
		require.NoError(t, err)
		require.True(t, count.Estimated)
		require.InDelta(t, len(messages), count.N, 1000)
		var rows int
		require.NoError(t, o.DB.QueryRow("SELECT COUNT(*) FROM outbox_events").Scan(&rows))
		require.Equal(t, len(messages), rows)
	})
}

func TestInvalidEventStoresNothing(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		for want, spoil := range map[string]func(*outbox.Message){
			"the payload has 8388609 bytes":  func(m *outbox.Message) { m.Payload = make([]byte, 8<<20+1) },
			"the aggregate ID has 513 bytes": func(m *outbox.Message) { m.Key.ID = strings.Repeat("k", 513) },
			"the aggregate ID is not UTF-8":  func(m *outbox.Message) { m.Key.ID = "\xff" },
			"the metadata has 65537 bytes":   func(m *outbox.Message) { outbox.Metadata("a", strings.Repeat("v", 64<<10))(m) },
			"the event name is empty":        func(m *outbox.Message) { m.EventType = " " },
			`"Event_Type" is reserved`:       outbox.Metadata("Event_Type", "x"),
			"its ID is not a UUID":           func(m *outbox.Message) { m.ID = "7" },
		} {
			bad := testenv.Event("1", "x")
			spoil(&bad)
			err := o.Insert(t.Context(), o.DB, testenv.Event("1", "good"), bad)
			require.ErrorIs(t, err, outbox.ErrInvalidEvent)
			require.ErrorContains(t, err, want)
		}
		testenv.AwaitCount(t, o, outbox.Pending, 0)
	})
}
