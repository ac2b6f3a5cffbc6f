package faults

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/outboxtest"
	"github.com/gormbox/gormbox/tests/testenv"
)

func exec(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.Exec(statement)
		require.NoError(t, err, statement)
	}
}

func eachDatabase(t *testing.T, test func(*testing.T, testenv.Database)) {
	t.Parallel()
	testenv.EachDatabase(t, test)
}

func on(t *testing.T, kinds []testenv.Kind, test func(*testing.T, testenv.Database)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, testenv.NewDatabase(t, kind))
		})
	}
}

var (
	servers     = []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB}
	postgres    = servers[:1]
	mysqlFamily = servers[1:]
)

// resetSequence has the next event start again at 1. Only Postgres allows that while events are pending.
var resetSequence = map[testenv.Kind]string{
	testenv.Postgres: "SELECT setval(pg_get_serial_sequence('outbox_events', 'seq'), 1, false)",
	testenv.MySQL:    "ALTER TABLE outbox_events AUTO_INCREMENT = 1",
	testenv.MariaDB:  "ALTER TABLE outbox_events AUTO_INCREMENT = 1",
	testenv.SQLite:   "DELETE FROM sqlite_sequence",
}

// lateStore records no delivery until a channel is closed.
type lateStore struct {
	relay.Store
	until chan struct{}
}

func (s lateStore) Complete(ctx context.Context, outcomes []relay.Outcome) error {
	<-s.until
	return s.Store.Complete(ctx, outcomes)
}

func TestDeliveriesDeleteNoOtherEventAtTheirPositions(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, sink := d.Outbox(t), &testenv.Sink{}
		messages, want := testenv.Grid(100, 20)
		put(t, o, messages[:1000]...)
		rewound := make(chan struct{})
		testenv.Relay(t, lateStore{testenv.Internals(o), rewound}, sink, outbox.RelayConfig{})
		sink.Await(t, 1000)
		exec(t, o.DB, "DELETE FROM outbox_events", resetSequence[d.Kind])
		put(t, o, messages[1000:]...)
		close(rewound)
		sink.Await(t, 2000)
		require.Equal(t, want, sink.Firsts())
	})
}

func TestSequenceIsResetBesideHistoryAndParkedEvents(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		sink, mended := refusing(outbox.Permanent(errRefused), func(m *outbox.Message) bool { return len(m.Key.ID) == 1 })
		testenv.Relay(t, o, sink, outbox.RelayConfig{Retention: time.Hour})
		messages, want := testenv.Grid(20, 9)
		// The first new events take no position that is parked, the later ones do.
		exec(t, o.DB, "INSERT INTO outbox_events (event_type, payload) SELECT 'filler', 'x' FROM outbox_partitions")
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		for round := range 3 {
			put(t, o, messages[60*round:][:60]...)
			testenv.AwaitCount(t, o, outbox.Pending, 0)
			exec(t, o.DB, resetSequence[d.Kind])
		}
		testenv.AwaitCount(t, o, outbox.Waiting, 80)
		mended.Store(true)
		_, err := o.Retry(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		testenv.Eventually(t, "all are in the history", func() bool {
			count, err := o.Count(t.Context(), outbox.Filter{State: outbox.Delivered, EventType: "order.changed"})
			return err == nil && count.N == 180
		})
		got := sink.Payloads()
		delete(got, "")
		require.Equal(t, want, got)
	})
}

func TestSequenceIsResetBelowPendingEvents(t *testing.T) {
	on(t, postgres, func(t *testing.T, d testenv.Database) {
		o, sink := d.Outbox(t), &testenv.Sink{}
		messages, want := testenv.Grid(10, 20)
		exec(t, o.DB, "ALTER TABLE outbox_events ALTER seq RESTART WITH 1000000")
		put(t, o, messages[:100]...)
		exec(t, o.DB, resetSequence[d.Kind])
		put(t, o, messages[100:]...)
		testenv.Relay(t, o, sink, outbox.RelayConfig{BatchSize: 10})
		sink.Await(t, 200)
		require.Equal(t, want, sink.Payloads())
	})
}

func TestWatermarkHidesNothingAfterAReset(t *testing.T) {
	on(t, postgres, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		var all []relay.Lease
		for partition := range 64 {
			all = append(all, relay.Lease{Partition: partition})
		}
		scan := func() int {
			time.Sleep(25 * time.Millisecond)
			refs, err := testenv.Internals(o).Scan(ctx, relay.Scan{Leases: all, Limit: 10_000})
			require.NoError(t, err)
			return len(refs)
		}
		messages, _ := testenv.Grid(100, 40)
		// The sequence stays below the watermark, or passes it between two scans.
		for _, n := range []int{10, 4000} {
			exec(t, o.DB, "DELETE FROM outbox_events", resetSequence[d.Kind])
			put(t, o, messages[:3000]...)
			for range 4 {
				require.Equal(t, 3000, scan())
			}
			exec(t, o.DB, "DELETE FROM outbox_events")
			require.Zero(t, scan())
			exec(t, o.DB, resetSequence[d.Kind])
			put(t, o, messages[:n]...)
			assert.Equal(t, n, scan(), strconv.Itoa(n))
		}
	})
}

func TestEmptiedTablesAreMended(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, sink := d.Outbox(t), &testenv.Sink{}
		clean := func() {
			for _, table := range []string{"partitions", "forwarders", "migrations"} {
				exec(t, o.DB, "DELETE FROM outbox_"+table)
			}
			put(t, o, event("1", "x"))
		}
		clean()
		require.Len(t, outboxtest.Deliver(t, o, nil), 1)

		forwarder := testenv.NewRelay(t, o, sink, outbox.RelayConfig{Logger: testenv.Quiet})
		testenv.Background(t, forwarder.Run)
		awaitOwners(t, o, 1)
		clean()
		awaitTrouble(t, forwarder, "rows of the partitions table are missing")
		require.NoError(t, o.Migrate(t.Context()))
		sink.Await(t, 1)
	})
}

func awaitTrouble(t *testing.T, forwarder *relay.Relay, cause string) {
	testenv.Eventually(t, "the forwarder says that "+cause, func() bool { return strings.Contains(fmt.Sprint(forwarder.Ready()), cause) })
}

func TestForwarderOutlastsTheGapInARestore(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, sink := d.Outbox(t), &testenv.Sink{}
		forwarder := testenv.NewRelay(t, o, sink, outbox.RelayConfig{Logger: testenv.Quiet})
		testenv.Background(t, forwarder.Run)
		awaitOwners(t, o, 1)
		for _, table := range []string{"partitions", "events", "parked", "delivered", "forwarders", "inbox", "migrations"} {
			exec(t, o.DB, "DROP TABLE outbox_"+table)
		}
		awaitTrouble(t, forwarder, "cannot use the database")
		require.NoError(t, o.Migrate(t.Context()))
		put(t, o, event("1", "x"))
		sink.Await(t, 1)
	})
}

func TestFailingEventsFromBeforeAResetHoldUpNoOthers(t *testing.T) {
	on(t, postgres, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		sink, mended := refusing(errRefused, func(m *outbox.Message) bool { return m.Topic == "orders" })
		messages, want := testenv.Grid(300, 4)
		exec(t, o.DB, "ALTER TABLE outbox_events ALTER seq RESTART WITH 1000000")
		put(t, o, messages[:900]...)
		exec(t, o.DB, resetSequence[d.Kind])
		healthy := event("healthy", "x")
		healthy.Topic, want["healthy"] = "payments", []string{"x"}
		put(t, o, append(messages[900:], healthy)...)
		testenv.Relay(t, o, sink, outbox.RelayConfig{MaxBackoff: time.Second})
		sink.Await(t, 1)
		mended.Store(true)
		sink.Await(t, 1201)
		require.Equal(t, want, sink.Payloads())
	})
}

func TestAnyForwarderWithARetentionExpires(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink := &testenv.Sink{}
		stop := testenv.Relay(t, o, sink, outbox.RelayConfig{Retention: time.Hour})
		put(t, o, event("1", "x"))
		testenv.AwaitCount(t, o, outbox.Delivered, 1)
		stop()
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		awaitOwners(t, o, 1) // It keeps the lowest partitions.
		testenv.Relay(t, o, sink, outbox.RelayConfig{Retention: time.Millisecond})
		testenv.AwaitCount(t, o, outbox.Delivered, 0)
	})
}
