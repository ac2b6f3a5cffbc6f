package faults

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var event = testenv.Event

// eachOutbox runs a test on every database, and on Postgres behind PgBouncer.
func eachOutbox(t *testing.T, test func(*testing.T, testenv.Outbox)) {
	eachServer(t, test)
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		test(t, testenv.NewDatabase(t, testenv.SQLite).Outbox(t))
	})
}

// eachServer leaves out SQLite, which has one partition and one writer.
func eachServer(t *testing.T, test func(*testing.T, testenv.Outbox)) {
	t.Parallel()
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, testenv.NewDatabase(t, kind).Outbox(t))
		})
	}
	t.Run("pgbouncer", func(t *testing.T) {
		t.Parallel()
		db, schema := testenv.BehindPgBouncer(t)
		store, err := dialects.New(db.Open(t), db.Dialect(), dialects.Config{Schema: schema})
		require.NoError(t, err)
		require.NoError(t, store.Migrate(t.Context()))
		pool := db.Open(t)
		test(t, testenv.Outbox{Store: store.WithPool(pool), DB: pool})
	})
}

func put(t *testing.T, o testenv.Outbox, messages ...outbox.Message) {
	t.Helper()
	require.NoError(t, o.Put(t.Context(), messages...))
}

func begin(t *testing.T, o testenv.Outbox, messages ...outbox.Message) *sql.Tx {
	t.Helper()
	tx, err := o.DB.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, o.Insert(t.Context(), tx, messages...))
	return tx
}

func TestLateCommitArrives(t *testing.T) {
	eachServer(t, func(t *testing.T, o testenv.Outbox) {
		sink := &testenv.Sink{}
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		late := begin(t, o, event("late", "first"))
		// So many events pass the open transaction that a scan would like to skip its position.
		for round := range 4 {
			messages, _ := testenv.Grid(100, 10)
			put(t, o, messages...)
			sink.Await(t, 1000*(round+1))
		}
		require.NoError(t, late.Commit())
		put(t, o, event("late", "second"))
		sink.Await(t, 4002)
		require.Equal(t, []string{"first", "second"}, sink.Payloads()["late"])
	})
}

func TestClocksDoNotDecideOrder(t *testing.T) {
	eachServer(t, func(t *testing.T, o testenv.Outbox) {
		older, newer := event("1", "second"), event("1", "first")
		older.OccurredAt, newer.OccurredAt = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		beganFirst := begin(t, o, event("other", ""))
		put(t, o, newer)
		require.NoError(t, o.Insert(t.Context(), beganFirst, older))
		require.NoError(t, beganFirst.Commit())
		sink := &testenv.Sink{}
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		sink.Await(t, 3)
		require.Equal(t, []string{"first", "second"}, sink.Payloads()["1"])
	})
}

func TestPollingAloneKeepsOrderUnderRandomDelays(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
			time.Sleep(rand.N(300 * time.Microsecond))
			return nil
		}}
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		awaitOwners(t, o, 1)
		messages, want := testenv.Grid(2, 1000)
		put(t, o, messages...)
		sink.Await(t, len(messages))
		require.Equal(t, want, sink.Payloads())
	})
}

func TestPayloadsArriveByteForByte(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		want := map[string][]string{"1": {
			"\x00", "\xff\xfe", `{"z":9223372036854775807,  "a":"\u0000"}`, "", `\x41`, strings.Repeat("\x00\xff'", 1<<20/3), strings.Repeat("'", 8<<20),
		}}
		for _, payload := range want["1"] {
			put(t, o, event("1", payload))
		}
		sink := &testenv.Sink{}
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		for i, m := range sink.Await(t, len(want["1"])) {
			require.True(t, want["1"][i] == string(m.Payload), "payload %d differs", i)
		}
	})
}

func TestDelayedEventHoldsNoKey(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		const delay = 1500 * time.Millisecond
		sink := &testenv.Sink{}
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		soon, never := event("1", "soon"), event("1", "never")
		soon.Delay, never.Delay = delay, 100*365*24*time.Hour
		start := time.Now()
		put(t, o, never, soon, event("1", "now"))
		sink.Await(t, 2)
		require.GreaterOrEqual(t, time.Since(start), delay-time.Millisecond)
		require.ElementsMatch(t, []string{"now", "soon"}, sink.Payloads()["1"])
		testenv.AwaitCount(t, o, outbox.Delayed, 1)
	})
}

func TestReplayAppendsWithTheSameID(t *testing.T) {
	eachOutbox(t, func(t *testing.T, o testenv.Outbox) {
		sink := &testenv.Sink{}
		stop := testenv.Relay(t, o, sink, outbox.RelayConfig{Retention: time.Hour})
		messages, _ := testenv.Grid(3, 3)
		put(t, o, messages...)
		testenv.AwaitCount(t, o, outbox.Delivered, 9)

		dedupIDs := map[string]bool{}
		for round := range 2 {
			n, err := o.Replay(t.Context(), outbox.Filter{Key: outbox.Key{ID: "1"}, Since: time.Now().Add(-time.Hour)})
			require.NoError(t, err)
			require.Equal(t, 3, n)
			for i, m := range sink.Await(t, 12+3*round)[9+3*round:] {
				require.Equal(t, strconv.Itoa(i), string(m.Payload))
				dedupIDs[m.Metadata[outbox.MetadataReplayID]] = true
			}
		}
		require.Len(t, dedupIDs, 6)
		require.Equal(t, []string{"0", "1", "2"}, sink.Firsts()["1"])
		stop()
		testenv.AwaitCount(t, o, outbox.Delivered, 9)

		testenv.Relay(t, o, sink, outbox.RelayConfig{Retention: time.Millisecond})
		testenv.AwaitCount(t, o, outbox.Delivered, 0)
	})
}
