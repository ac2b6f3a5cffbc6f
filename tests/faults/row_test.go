package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// oddValue is what a plain INSERT can put in a column, and the state that the event must reach.
type oddValue struct {
	column, value string
	ends          outbox.State
}

func oddValues(kind testenv.Kind) []oddValue {
	values := []oddValue{
		{"seq", "-9223372036854775807", outbox.Delivered},
		{"event_type", "''", outbox.Dead}, {"topic", "' '", outbox.Delivered}, {"content_type", "''", outbox.Delivered},
		{"metadata", "'[1]'", outbox.Dead}, {"metadata", "'null'", outbox.Delivered}, {"metadata", "''", outbox.Delivered},
		{"metadata", `'{"_watermill_message_uuid": "x"}'`, outbox.Delivered}, {"payload", "''", outbox.Delivered},
		{"aggregate_id", "'" + incompressible(512) + "'", outbox.Delivered}, {"aggregate_type", "'" + incompressible(128) + "'", outbox.Delivered},
	}
	var past, future []string
	switch kind {
	case testenv.Postgres:
		past, future = []string{"'-infinity'", "'4713-01-01 BC'"}, []string{"'infinity'", "'294276-12-31'"}
	case testenv.SQLite:
		past, future = []string{"-9223372036854775807"}, []string{"9223372036854775807"}
		values = append(values, oddValue{"payload", "1.5", outbox.Delivered}, oddValue{"aggregate_id", "CAST(x'ff00' AS TEXT)", outbox.Delivered})
	default:
		past, future = []string{"'0000-00-00'", "'2020-00-10'"}, []string{"'9999-12-31 23:59:59.999999'"}
		values = append(values, oddValue{"id", "''", outbox.Dead}, oddValue{"deliver_at", "'2020-02-31'", outbox.Delivered})
	}
	if kind != testenv.Postgres {
		values = append(values, oddValue{"id", "'no uuid '", outbox.Delivered}, oddValue{"unordered", "-1", outbox.Delivered})
	}
	if kind == testenv.MariaDB {
		values = append(values, oddValue{"id", "x'61ff'", outbox.Delivered})
	}
	for _, instant := range past {
		values = append(values, oddValue{"deliver_at", instant, outbox.Delivered})
	}
	for _, instant := range future {
		values = append(values, oddValue{"deliver_at", instant, outbox.Delayed})
	}
	for _, instant := range append(past, future...) {
		values = append(values, oddValue{"occurred_at", instant, outbox.Dead}, oddValue{"created_at", instant, outbox.Delivered})
	}
	return values
}

// incompressible returns characters of four bytes each.
func incompressible(length int) string {
	var text strings.Builder
	for dice := rand.New(rand.NewPCG(1, 1)); length > 0; length-- {
		text.WriteRune(0x20000 + dice.Int32N(0xA000))
	}
	return text.String()
}

// Every event fails once, so that each value passes through all the tables.
func TestNoValueInOneRowStopsTheOthers(t *testing.T) {
	eachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, writer, want := d.Outbox(t), d, map[outbox.State]int{outbox.Delivered: 1}
		if strings.HasPrefix(d.URL, "mysql") {
			writer.URL += "?sql_mode=%27ALLOW_INVALID_DATES%27"
		}
		db := writer.Open(t)
		for i, odd := range oddValues(d.Kind) {
			row := map[string]string{"aggregate_type": "'" + incompressible(128) + "'", "aggregate_id": fmt.Sprintf("'%d'", i), "event_type": "'odd'", "payload": "'x'"}
			row[odd.column] = odd.value
			var columns, values []string
			for column, value := range row {
				columns, values = append(columns, column), append(values, value)
			}
			overriding := map[testenv.Kind]string{testenv.Postgres: "OVERRIDING SYSTEM VALUE"}[d.Kind]
			exec(t, db, "INSERT INTO outbox_events ("+strings.Join(columns, ", ")+") "+overriding+" VALUES ("+strings.Join(values, ", ")+")")
			want[odd.ends]++
		}
		put(t, o, event("healthy", "x"))
		sink, mended := refusing(outbox.Permanent(errRefused), func(*outbox.Message) bool { return true })
		testenv.Relay(t, o, sink, outbox.RelayConfig{Retention: time.Hour})
		rows := func(where string) (n int) {
			require.NoError(t, o.DB.QueryRow("SELECT COUNT(*) FROM "+where).Scan(&n))
			return n
		}
		testenv.Eventually(t, "all have failed", func() bool {
			return rows("outbox_parked WHERE state = 'dead'") == want[outbox.Dead]+want[outbox.Delivered]
		})
		mended.Store(true)
		_, err := o.Retry(t.Context(), outbox.Filter{})
		require.NoError(t, err)
		testenv.Eventually(t, "the readable ones are delivered", func() bool { return rows("outbox_delivered") == want[outbox.Delivered] })
		for _, m := range sink.Messages() {
			require.Empty(t, m.Metadata)
		}
		for state, n := range want {
			testenv.AwaitCount(t, o, state, n)
			page, err := o.List(t.Context(), outbox.Filter{State: state}, 0, 100)
			require.NoError(t, err)
			require.Len(t, page.Entries, n)
		}
		_, err = o.Status(t.Context())
		require.NoError(t, err)
	})
}

func TestOversizedRowBecomesADeadLetter(t *testing.T) {
	on(t, postgres, func(t *testing.T, d testenv.Database) {
		o, sink := d.Outbox(t), &testenv.Sink{}
		exec(t, o.DB, "INSERT INTO outbox_events (event_type, payload) VALUES ('huge', convert_to(repeat(repeat('x', 1024), 257 * 1024), 'UTF8'))")
		put(t, o, event("1", "x"))
		testenv.Relay(t, o, sink, outbox.RelayConfig{})
		testenv.AwaitCount(t, o, outbox.Dead, 1)
		require.Equal(t, "1", sink.Await(t, 1)[0].Key.ID)
	})
}

func TestErrorThatTheDatabaseCannotSpellIsStored(t *testing.T) {
	t.Parallel()
	server, name := testenv.Database{Kind: testenv.Postgres, URL: testenv.URL(t, testenv.Postgres)}, testenv.Name("latin")
	admin := server.Open(t)
	exec(t, admin, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
	t.Cleanup(func() { exec(t, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	server.URL = strings.Replace(server.URL, "/postgres?", "/"+name+"?client_encoding=UTF8&", 1)
	o, failed := server.Outbox(t), atomic.Bool{}
	sink := &testenv.Sink{Before: func(context.Context, *outbox.Message) error {
		if failed.Swap(true) {
			return nil
		}
		return errors.New("refused 🚫")
	}}
	put(t, o, event("1", "x"))
	testenv.Relay(t, o, sink, outbox.RelayConfig{})
	sink.Await(t, 1)
}
