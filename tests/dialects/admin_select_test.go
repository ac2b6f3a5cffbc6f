package dialects_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/progress"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

const strangerID = "018f3a5e-7c1d-7b2a-9f00-0123456789ab"

// bringTo stores n events of different keys, and has them delivered or made dead letters.
func bringTo(t *testing.T, o testenv.Outbox, state outbox.State, n int) {
	t.Helper()
	messages, _ := testenv.Grid(n, 1)
	require.NoError(t, o.Put(t.Context(), messages...))
	stop := testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error {
		if state == outbox.Dead {
			return outbox.Permanent(errors.New("refused"))
		}
		return nil
	}), outbox.RelayConfig{Retention: time.Hour})
	testenv.AwaitCount(t, o, state, n)
	stop()
}

func runSQL(t *testing.T, o testenv.Outbox, format string, args ...any) {
	t.Helper()
	_, err := o.DB.ExecContext(t.Context(), fmt.Sprintf(format, args...))
	require.NoError(t, err)
}

func countOf(t *testing.T, o testenv.Outbox, filter outbox.Filter) int {
	t.Helper()
	count, err := o.Count(t.Context(), filter)
	require.NoError(t, err)
	return int(count.N)
}

func TestSelectionNamesEventsByPositionAndID(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		bringTo(t, o, outbox.Dead, 5)
		selected, err := o.Select(ctx, outbox.Filter{State: outbox.Dead}, 3)
		require.NoError(t, err)
		require.Len(t, selected, 3)
		// After a restore, another event has the second position.
		runSQL(t, o, "UPDATE outbox_parked SET id = '%s' WHERE seq = %d", strangerID, selected[1].Seq)

		repeated := slices.Repeat(selected, 2)
		filter := outbox.Filter{State: outbox.Dead, Only: &repeated}
		require.Equal(t, 2, countOf(t, o, filter))
		page, err := o.List(ctx, filter, 0, 10)
		require.NoError(t, err)
		require.Len(t, page.Entries, 2)
		_, err = o.Show(ctx, outbox.Filter{Only: &outbox.Selection{selected[1]}})
		require.ErrorIs(t, err, outbox.ErrNotFound)

		discarded, err := o.Discard(ctx, outbox.Filter{Only: new(outbox.Selection)})
		require.NoError(t, err)
		require.Zero(t, discarded)
		discarded, err = o.Discard(ctx, filter)
		require.NoError(t, err)
		require.Equal(t, 2, discarded)
		require.Equal(t, 1, countOf(t, o, outbox.Filter{State: outbox.Dead, ID: strangerID}))
	})
}

func TestBulkActionTakesNoStrangerAfterAFailover(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		bringTo(t, o, outbox.Delivered, 2100)
		ctx := progress.With(t.Context(), func(int) { runSQL(t, o, "UPDATE outbox_delivered SET id = '%s'", strangerID) })
		purged, err := o.Purge(ctx, outbox.Filter{})
		require.NoError(t, err)
		require.Equal(t, 2000, purged)
		require.Equal(t, 100, countOf(t, o, outbox.Filter{State: outbox.Delivered}))
	})
}

// lossyConnector makes connections that commit a replay, and lose the answer.
type lossyConnector struct {
	driver driver.Driver
	dsn    string
	armed  *atomic.Bool
}

func (c lossyConnector) Driver() driver.Driver { return c.driver }

func (c lossyConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.dsn)
	return lossyConn{conn, c.armed}, err
}

type lossyConn struct {
	driver.Conn
	armed *atomic.Bool
}

func (c lossyConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.Conn.(driver.ExecerContext).ExecContext(ctx, query, args)
	if err == nil && query == "COMMIT" && c.armed.Swap(false) {
		return nil, driver.ErrBadConn
	}
	return result, err
}

func TestReplayRepeatsNoUnconfirmedCommit(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, armed := d.Outbox(t), &atomic.Bool{}
		bringTo(t, o, outbox.Delivered, 3)
		selected, err := o.Select(t.Context(), outbox.Filter{State: outbox.Delivered}, 10)
		require.NoError(t, err)
		pool := sql.OpenDB(lossyConnector{o.DB.Driver(), d.Source().DSN, armed})
		defer pool.Close()
		armed.Store(true)
		_, err = o.WithPool(pool).Replay(t.Context(), outbox.Filter{Only: &selected})
		require.ErrorContains(t, err, "3 more events got no confirmation")
		require.Equal(t, 3, countOf(t, o, outbox.Filter{State: outbox.Pending}))
	})
}

func TestLongLargeHistoryWithJumpsInItsPositions(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		bringTo(t, o, outbox.Delivered, 110)
		const columns = `key_hash, size, id, aggregate_type, aggregate_id, event_type, topic, content_type,
			occurred_at, created_at, unordered, replayed, payload, processed_at`
		total := 110
		for ; total < 100_000; total *= 2 {
			runSQL(t, o, "INSERT INTO outbox_delivered (seq, %s) SELECT seq + %d, %[1]s FROM outbox_delivered", columns, total)
		}
		// The first jump lies beyond the events that are counted one by one, and the second among them.
		for _, jump := range []string{"seq + 5 * 17592186044416 WHERE seq > 110000", "seq + 17592186044416 WHERE seq BETWEEN 99000 AND 110000"} {
			runSQL(t, o, "UPDATE outbox_delivered SET seq = %s", jump)
			count, err := o.Count(ctx, outbox.Filter{State: outbox.Delivered})
			require.NoError(t, err)
			require.Equal(t, outbox.Count{N: int64(total), Estimated: true}, count, jump)
		}
		selected, err := o.Select(ctx, outbox.Filter{State: outbox.Delivered, EventType: "order.changed"}, math.MaxInt)
		require.NoError(t, err)
		require.Len(t, selected, total)
		require.Equal(t, total, countOf(t, o, outbox.Filter{State: outbox.Delivered, Only: &selected}))
	})
}

func TestOddValuesBreakNoInspection(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		require.NoError(t, o.Put(ctx, testenv.Event("1", "x")))
		past, future := "'1000-01-01 00:00:00'", "'9999-01-01 00:00:00'"
		if d.Kind == testenv.SQLite {
			past, future = "-9223372036854775808", "9223372036854775807"
		}
		for createdAt, want := range map[string]time.Duration{past: math.MaxInt64, future: 0} {
			runSQL(t, o, "UPDATE outbox_events SET created_at = %s", createdAt)
			status, err := o.Status(ctx)
			require.NoError(t, err)
			require.Equal(t, want, status.OldestAge, createdAt)
		}
		if d.Kind == testenv.Postgres { // Its types refuse the values below.
			for _, filter := range []outbox.Filter{{ID: "order-17"}, {Key: outbox.Key{Type: "a\x00b"}}} {
				_, err := o.Show(ctx, filter)
				require.ErrorIs(t, err, outbox.ErrInvalidFilter)
			}
			return
		}
		for _, unordered := range []int{2, -1} {
			runSQL(t, o, "UPDATE outbox_events SET unordered = %d", unordered)
			entry, err := o.Show(ctx, outbox.Filter{})
			require.NoError(t, err)
			require.True(t, entry.Unordered)
			peeked, err := storeaccess.Of(o).Peek(ctx, o.DB)
			require.NoError(t, err)
			require.True(t, peeked[0].Unordered)
		}

		runSQL(t, o, "DELETE FROM outbox_events")
		ids := []string{"order-17", "ORDER-17", "018F3A5E7C1D7B2A9F000123456789AB"}
		bringTo(t, o, outbox.Dead, len(ids))
		for i, id := range ids {
			_, err := o.DB.ExecContext(ctx, "UPDATE outbox_parked SET id = ?, aggregate_type = ? WHERE aggregate_id = ?", id, "a\x00b", fmt.Sprint(i))
			require.NoError(t, err)
		}
		for _, id := range ids {
			entry, err := o.Show(ctx, outbox.Filter{ID: id})
			require.NoError(t, err)
			require.Equal(t, id, entry.ID)
			require.Equal(t, 1, countOf(t, o, outbox.Filter{State: outbox.Dead, Key: entry.Key}))
			discarded, err := o.Discard(ctx, outbox.Filter{ID: id})
			require.NoError(t, err)
			require.Equal(t, 1, discarded)
		}
	})
}
