package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
	"github.com/gormbox/gormbox/tests/testenv"
)

// allDead is the field of a form that means all dead letters.
var allDead = "&filter=" + url.QueryEscape("cause=&id=&key=&name=&since=&state=dead&topic=&type=&until=")

var discardAll = "action=discard-all" + allDead

var input = regexp.MustCompile(`<input type="\w+" name="(action|back|event|filter|group|state)" value="([^"]*)"`)

// inputs returns the hidden fields and the boxes of a page.
func inputs(t *testing.T, admin outbox.Admin, query, form string) (url.Values, string) {
	status, body := request(t, admin, dashboard.Config{}, query, form)
	require.Equal(t, http.StatusOK, status, body)
	values := url.Values{}
	for _, match := range input.FindAllStringSubmatch(body, -1) {
		values.Add(match[1], html.UnescapeString(match[2]))
	}
	return values, body
}

func boxes(t *testing.T, admin outbox.Admin, query string) []string {
	values, _ := inputs(t, admin, query, "")
	return values["event"]
}

// submit posts a form to a new dashboard, as to another replica.
func submit(t *testing.T, admin outbox.Admin, form string) {
	status, body := request(t, admin, dashboard.Config{}, "", form)
	require.Equal(t, http.StatusSeeOther, status, body)
}

// withDeadLetters returns an outbox with n of them, at the positions from 1, and a way to run SQL on it.
func withDeadLetters(t *testing.T, d testenv.Database, n int) (testenv.Outbox, func(statement string)) {
	o := d.Outbox(t)
	messages, _ := testenv.Grid(n, 1)
	require.NoError(t, o.Put(t.Context(), messages...))
	stop := testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error {
		return outbox.Permanent(errors.New("refused"))
	}), outbox.RelayConfig{})
	testenv.AwaitCount(t, o, outbox.Dead, n)
	stop()
	return o, func(statement string) {
		_, err := o.DB.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
}

func deadPositions(t *testing.T, admin outbox.Admin) (positions []int64) {
	page, err := admin.List(t.Context(), outbox.Filter{State: outbox.Dead}, 0, 1000)
	require.NoError(t, err)
	for _, entry := range page.Entries {
		positions = append(positions, entry.Seq)
	}
	return positions
}

func TestConfirmationTakesOnlyWhatItCounted(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, exec := withDeadLetters(t, d, 6)
		exec("UPDATE outbox_parked SET state = 'held' WHERE seq IN (1, 3, 6)")
		form, body := inputs(t, o, "", discardAll)
		require.Contains(t, body, "Discard 3 dead events?")
		require.NotContains(t, body, "More events match")
		exec("UPDATE outbox_parked SET state = 'dead'")
		submit(t, o, form.Encode()+"&confirmed=")
		require.Equal(t, []int64{1, 3, 6}, deadPositions(t, o))
	})
}

func TestLinksAndBoxesMeanOneEvent(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, exec := withDeadLetters(t, d, 2)
		if d.Kind != testenv.Postgres {
			exec("UPDATE outbox_parked SET id = 'no UUID' WHERE seq = 2")
		}
		ticked := boxes(t, o, "view=events")
		buttons, _ := inputs(t, o, "view=event&event="+ticked[0], "")
		confirmation, _ := inputs(t, o, "", url.Values{"action": {"discard"}, "state": {"dead"}, "event": ticked}.Encode())

		// After a failover, another event has the first position.
		exec("UPDATE outbox_parked SET id = '018f3a5e-7c1d-7b2a-9f00-0123456789ab' WHERE seq = 1")
		status, _ := request(t, o, dashboard.Config{}, "view=event&event="+ticked[0], "")
		require.Equal(t, http.StatusNotFound, status)
		status, _ = request(t, o, dashboard.Config{}, "", buttons.Encode()+"&action=discard")
		require.Equal(t, http.StatusNotFound, status)
		submit(t, o, buttons.Encode()+"&action=retry")
		require.Equal(t, ticked[1:], boxes(t, o, "view=event&event="+ticked[1]))
		submit(t, o, confirmation.Encode()+"&confirmed=")
		require.Equal(t, []int64{1}, deadPositions(t, o))

		// A pending event shares the position of the dead one.
		require.NoError(t, o.Put(t.Context(), testenv.Event("new", "x")))
		exec("UPDATE outbox_parked SET seq = 3 WHERE seq = 1")
		for _, state := range []string{"pending", "dead"} {
			_, list := inputs(t, o, "view=events&state="+state, "")
			link := regexp.MustCompile(`event=[\w-]+&amp;view=event`).FindString(list)
			shown, _ := inputs(t, o, html.UnescapeString(link), "")
			require.Equal(t, state, shown.Get("state"))
		}
	})
}

func TestLongConfirmationStatesItsCap(t *testing.T) {
	o, exec := withDeadLetters(t, testenv.NewDatabase(t, testenv.SQLite), 49)
	const columns = `state, place, attempts, strikes, last_error, key_hash, size, id, aggregate_type, aggregate_id,
		event_type, topic, content_type, occurred_at, created_at, unordered, replayed, payload`
	total := 49
	for ; total < 50_000; total *= 2 {
		exec(fmt.Sprintf("INSERT INTO outbox_parked (seq, %s) SELECT seq + %d, %[1]s FROM outbox_parked", columns, total))
	}
	form, body := inputs(t, o, "", discardAll)
	require.Contains(t, body, "one confirmation takes at most 50,000")
	submit(t, o, form.Encode()+"&confirmed=")
	left := deadPositions(t, o)
	require.Len(t, left, total-50_000)
	require.EqualValues(t, 50_001, left[0])
}
