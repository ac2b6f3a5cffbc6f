package dashboard_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
	"github.com/gormbox/gormbox/tests/testenv"
)

// narrowWindows looks at one position in each call, as a store with millions of rows looks at a part of them.
type narrowWindows struct {
	outbox.Admin
	last int64
}

func (n narrowWindows) List(ctx context.Context, filter outbox.Filter, cursor int64, limit int) (outbox.Page, error) {
	if filter.TypeOrTopic == "" {
		return n.Admin.List(ctx, filter, cursor, limit)
	}
	if cursor == 0 {
		cursor = n.last + 1
	}
	filter.Seq = cursor - 1
	page, err := n.Admin.List(ctx, filter, 0, limit)
	if filter.Seq > 1 {
		page.Next = filter.Seq
	}
	return page, err
}

func TestSearchTakesWhatPeopleType(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		require.NoError(t, o.Put(t.Context(),
			outbox.Message{Key: outbox.Key{Type: "SalesOrder", ID: "EU/D-137"}, EventType: "OrderPaid", Topic: "billing", Payload: []byte("{}")},
			testenv.Event("2", "x"), testenv.Event("3", "x")))
		wanted, err := o.Show(t.Context(), outbox.Filter{EventType: "OrderPaid"})
		require.NoError(t, err)
		sources := []lookup.Source{{Admin: narrowWindows{o, 3}}}
		for text, n := range map[string]int{
			"SalesOrder/EU/D-137": 1, " salesorder / eu/d-137\n": 1, "eu/d-137": 1, `"OrderPaid"`: 1, "orderpaid": 1, "BILLING ": 1,
			" " + strings.ToUpper(wanted.ID): 1, "Order": 0, "\xff\x00": 0,
		} {
			for _, until := range []time.Time{{}, time.Now()} { // Without any time, it takes many turns to find the same.
				ids, turns := map[string]bool{}, 0
				for resume := ""; turns == 0 || resume != ""; turns++ {
					result, err := lookup.Search(t.Context(), sources, text, resume, lookup.Limits{Events: 5, Until: until})
					require.NoError(t, err, text)
					for _, match := range result.Matches {
						require.Len(t, match.Entries, 1)
						ids[match.Entries[0].ID] = true
					}
					resume = result.Resume
				}
				require.Len(t, ids, n, text)
				require.Equal(t, n == 1, ids[wanted.ID], text)
				require.Equal(t, until.IsZero(), turns == 1, text)
			}
		}
	})
}

func TestUnfinishedSearchSaysSo(t *testing.T) {
	o := testenv.NewDatabase(t, testenv.SQLite).Outbox(t)
	status, body := request(t, narrowWindows{o, 1 << 40}, dashboard.Config{}, "view=search&q=rare", "")
	require.Equal(t, http.StatusOK, status)
	require.Regexp(t, `has not looked everywhere yet.*resume=`, body)
}

// deaf ignores its context, as a driver can.
type deaf struct {
	outbox.Admin
	until <-chan struct{}
}

func (d deaf) Status(context.Context) (outbox.Status, error) {
	<-d.until
	return outbox.Status{}, context.Canceled
}

func TestHangingPageGivesUp(t *testing.T) {
	t.Parallel()
	start := time.Now()
	status, body := request(t, deaf{until: t.Context().Done()}, dashboard.Config{Logger: testenv.Quiet}, "", "")
	testenv.Within(t, 5*time.Second, start, "giving up")
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, body, "The database does not answer")
}
