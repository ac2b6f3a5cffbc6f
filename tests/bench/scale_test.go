package bench

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
	"github.com/gormbox/gormbox/tests/testenv"
)

var rateAndHeap = []string{"events/s", "MiB of heap"}

// drainWithHeap also reports the largest heap that it sees, garbage included.
func drainWithHeap(t *testing.T, o testenv.Outbox, w workload) []float64 {
	publisher := newCounter(w, nil)
	fill(t, o, w)
	peakHeap := watchHeap(t)
	return []float64{publisher.rate(t, 0, forwarders(t, 1, o, publisher, outbox.RelayConfig{})), peakHeap()}
}

func TestLargeBacklog(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		backlog := func(name string, w workload, waiting int) contender {
			return contender{name, func(t *testing.T) []float64 {
				o := testenv.NewDatabase(t, kind).Outbox(t)
				if waiting > 0 {
					stuff(t, o, kind, outbox.Waiting, scaled(waiting))
				}
				return drainWithHeap(t, o, w.withDefaults())
			}}
		}
		compare(t, 1, rateAndHeap, backlog("1,000,000", workload{events: 1_000_000}, 0), backlog("100,000", workload{}, 0),
			backlog("100,000 beside 1,000,000 held", workload{}, 1_000_000), backlog("500 of 1 MiB", workload{events: 500, size: 1 << 20}, 0))
	})
}

// TestRecovery retries 1,000 dead letters, and drains what waits behind them.
func TestRecovery(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		compare(t, 1, perSecond, contender{"gormbox", func(t *testing.T) []float64 {
			o, sink, events := testenv.NewDatabase(t, kind).Outbox(t), &testenv.Sink{}, scaled(100_000)
			stuff(t, o, kind, outbox.Waiting, events)
			_, err := o.Retry(t.Context(), outbox.Filter{})
			require.NoError(t, err)
			start := time.Now()
			testenv.Relay(t, o, sink, outbox.RelayConfig{})
			sink.Await(t, events)
			return []float64{float64(events) / time.Since(start).Seconds()}
		}})
	})
}

// TestOldSnapshot passes events in ten rounds, while a snapshot keeps their dead rows.
func TestOldSnapshot(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		compare(t, 1, []string{"events/s, first tenth", "events/s, last tenth"}, contender{"gormbox", func(t *testing.T) []float64 {
			o, w := testenv.NewDatabase(t, kind).Outbox(t), workload{}.withDefaults()
			snapshot, err := o.DB.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
			require.NoError(t, err)
			require.NoError(t, snapshot.QueryRow("SELECT COUNT(*) FROM outbox_events").Scan(new(int)))
			var arrived atomic.Int64
			stop := testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error { arrived.Add(1); return nil }), outbox.RelayConfig{})
			var rates []float64
			for tenth := range 10 {
				tx, err := o.DB.Begin()
				require.NoError(t, err)
				for batch := range w.batches() {
					require.NoError(t, o.Insert(t.Context(), tx, batch...))
				}
				require.NoError(t, tx.Commit())
				start := time.Now()
				o.Wake()
				testenv.Eventually(t, "the tenth has arrived", func() bool { return arrived.Load() == int64((tenth+1)*w.events) })
				rates = append(rates, float64(w.events)/time.Since(start).Seconds())
			}
			testenv.AwaitCount(t, o, outbox.Pending, 0)
			stop()
			require.NoError(t, snapshot.Rollback())
			return []float64{rates[0], rates[9]}
		}})
	})
}

// stuff writes n rows of a state straight into its table, over 1,000 keys. The first waiting event of each key is a dead letter.
func stuff(t *testing.T, o testenv.Outbox, kind testenv.Kind, state outbox.State, n int) {
	const thousand = "(SELECT a.id * 32 + b.id AS i FROM outbox_partitions a, outbox_partitions b WHERE b.id < 32 AND a.id * 32 + b.id < 1000)"
	id, offset := "UUID()", map[outbox.State]int{outbox.Waiting: 1e8, outbox.Delivered: 2e8}[state]
	if kind == testenv.Postgres {
		id = fmt.Sprintf("CAST(lpad(to_hex(%d + n), 32, '0') AS uuid)", offset)
	}
	columns, values := "id, aggregate_type, aggregate_id, event_type, payload", id+", 'stuffed', CONCAT(k), 'order.changed', '{}'"
	if state != outbox.Pending {
		columns += ", seq, key_hash, size, topic, content_type, occurred_at, created_at, unordered, replayed"
		values += fmt.Sprintf(", %d + n, k, 2, '', '', NOW(), NOW(), FALSE, FALSE", offset)
	}
	table := map[outbox.State]string{outbox.Pending: "events", outbox.Waiting: "parked", outbox.Delivered: "delivered"}[state]
	switch state {
	case outbox.Waiting:
		columns += ", state, place, attempts, strikes, last_error"
		values += ", CASE WHEN n < 1000 THEN 'dead' ELSE 'waiting' END, CASE WHEN n < 1000 THEN 0 ELSE 1 END, 0, 0, ''"
	case outbox.Delivered:
		columns, values = columns+", processed_at", values+", NOW()"
	}
	for done := 0; done < n; done += 100_000 {
		_, err := o.DB.Exec(fmt.Sprintf("INSERT INTO outbox_%s (%s) SELECT %s FROM (SELECT %d + x.i * 1000 + y.i AS n, y.i AS k FROM %s x, %[5]s y WHERE x.i < %d) numbers ORDER BY n",
			table, columns, values, done, thousand, min(n-done, 100_000)/1000))
		require.NoError(t, err)
	}
}

// TestFiveMillionRows times the subcommands, with the start of their process, and the pages.
func TestFiveMillionRows(t *testing.T) {
	each(t, mainTwo, func(t *testing.T, kind testenv.Kind) {
		d, program := testenv.NewDatabase(t, kind), testenv.Build(t, "cmd/gormbox")
		o := d.Outbox(t)
		for state, n := range map[outbox.State]int{outbox.Pending: 2_000_000, outbox.Waiting: 1_000_000, outbox.Delivered: 2_000_000} {
			stuff(t, o, kind, state, scaled(n))
		}
		dead, err := o.Show(t.Context(), outbox.Filter{State: outbox.Dead})
		require.NoError(t, err)
		board, err := dashboard.New(o, dashboard.Config{Authorize: dashboard.Unprotected})
		require.NoError(t, err)
		list := httptest.NewRecorder()
		board.ServeHTTP(list, httptest.NewRequest(http.MethodGet, "/?view=events", nil))
		mark := regexp.MustCompile(`event=[^"]+`).FindString(list.Body.String())
		for _, action := range []string{
			"status", "dead list", "dead list --state pending", "dead list --state delivered --aggregate-id 7", "dead list --state delivered --since 1d", "dead show ID",
			"dead causes", "find ID", "find nothing", "aggregate stuffed/7", "purge --dry-run", "replay --dry-run --since 1d", "migrate",
			"?", "?view=forwarders", "?view=events", "?view=events&state=waiting", "?view=events&state=pending&key=7",
			"?view=events&state=delivered&key=7", "?view=event&MARK", "?view=payload&MARK", "?view=causes",
			"?view=search&q=ID", "?view=search&q=stuffed/7", "?view=search&q=order.changed", "?view=search&q=nothing", "?view=aggregate&type=stuffed&key=7",
			"?view=events&state=delivered", "?view=events&state=delivered&since=1d", "?view=events&state=delivered&name=nothing",
			"replay --aggregate-id 7", "purge --yes --aggregate-id 7", "dead discard --yes ID", "dead retry --all",
		} {
			line, start := strings.NewReplacer("ID", dead.ID, "MARK", mark).Replace(action), time.Now()
			if page := httptest.NewRecorder(); line[0] == '?' {
				board.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/"+line, nil))
				require.Equal(t, http.StatusOK, page.Code, action)
			} else {
				output, err := exec.Command(program, append(strings.Fields(line), "--database", d.URL)...).CombinedOutput()
				require.True(t, err == nil || action == "find nothing", "%s: %v: %s", action, err, output)
			}
			if *full {
				fmt.Printf("  %-9s %-46s %5.0f ms\n", kind, action, milliseconds(time.Since(start)))
			}
		}
	})
}
