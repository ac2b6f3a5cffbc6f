package dialects_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/progress"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func TestAdmin(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, ctx := d.Outbox(t), t.Context()
		messages, _ := testenv.Grid(2500, 2)
		require.NoError(t, o.Put(ctx, messages...))
		stop := testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
			if len(m.Key.ID) == 1 {
				return outbox.Permanent(errors.New("too short"))
			}
			return nil
		}), outbox.RelayConfig{Retention: time.Hour})
		testenv.AwaitCount(t, o, outbox.Pending, 0)
		stop()

		status, err := o.Status(ctx)
		require.NoError(t, err)
		require.Equal(t, map[outbox.State]outbox.Count{
			outbox.Pending: {}, outbox.Delayed: {}, outbox.Held: {}, outbox.Waiting: {N: 10}, outbox.Dead: {N: 10}, outbox.Delivered: {N: 4980},
		}, status.Counts)
		require.Positive(t, status.OldestAge)

		var dead []outbox.Entry
		for page := (outbox.Page{}); dead == nil || page.Next != 0; dead = append(dead, page.Entries...) {
			page, err = o.List(ctx, outbox.Filter{State: outbox.Dead}, page.Next, 3)
			require.NoError(t, err)
		}
		require.Len(t, dead, 10)
		shown, err := o.Show(ctx, outbox.Filter{ID: " " + strings.ToUpper(dead[9].ID)})
		require.NoError(t, err)
		require.Equal(t, []string{"9", "0", "too short"}, []string{shown.Key.ID, string(shown.Payload), shown.LastError})
		_, err = o.Show(ctx, outbox.Filter{Key: outbox.Key{ID: "' OR ''='"}})
		require.ErrorIs(t, err, outbox.ErrNotFound)

		hourAgo := time.Now().Add(-time.Hour)
		for filter, want := range map[outbox.Filter]int64{
			{Since: hourAgo}: 4980, {Until: hourAgo}: 0, {EventType: "order.changed"}: 4980, {EventType: "Order.Changed"}: 0,
			{Key: outbox.Key{Type: "orders", ID: "77"}}: 2, {Key: outbox.Key{Type: "carts"}}: 0,
		} {
			filter.State = outbox.Delivered
			count, err := o.Count(ctx, filter)
			require.NoError(t, err)
			require.Equal(t, want, count.N, filter)
		}

		_, err = o.Purge(ctx, outbox.Filter{State: outbox.Pending})
		require.ErrorContains(t, err, "cannot purge pending events")
		var reports []int
		purged, err := o.Purge(progress.With(ctx, func(done int) { reports = append(reports, done) }), outbox.Filter{})
		require.NoError(t, err)
		require.Equal(t, 4980, purged)
		require.Equal(t, []int{2000, 4000, 4980}, reports)
	})
}
