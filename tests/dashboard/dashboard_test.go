package dashboard_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
	"github.com/gormbox/gormbox/tests/testenv"
)

const markup = `<img src=x onerror="document.title='ran'">`

// troubled returns an outbox with so many dead letters, each with one event behind it, and the switch that repairs the broker.
func troubled(t *testing.T, dead int) (testenv.Outbox, *atomic.Bool) {
	o, repaired := testenv.NewDatabase(t, testenv.SQLite).Outbox(t), &atomic.Bool{}
	messages, _ := testenv.Grid(dead, 2)
	messages[0].Payload = []byte(`{"big":9007199254740993,"note":"<b>secret</b>"}`)
	messages[0].Metadata = map[string]string{"tenant": "secret " + markup}
	require.NoError(t, o.Put(t.Context(), messages...))
	testenv.Relay(t, o, outbox.PublisherFunc(func(context.Context, *outbox.Message) error {
		if repaired.Load() {
			return nil
		}
		return outbox.Permanent(errors.New(markup + "\u202e"))
	}), outbox.RelayConfig{})
	testenv.AwaitCount(t, o, outbox.Waiting, dead)
	testenv.AwaitCount(t, o, outbox.Dead, dead)
	return o, repaired
}

func request(t *testing.T, admin outbox.Admin, config dashboard.Config, query, form string, prepare ...func(*http.Request)) (int, string) {
	if config.Authorize == nil {
		config.Authorize = dashboard.Unprotected
	}
	board, err := dashboard.New(admin, config)
	require.NoError(t, err)
	r, w := httptest.NewRequest(http.MethodGet, "/?"+query, strings.NewReader(form)), httptest.NewRecorder()
	if form != "" {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for _, change := range prepare {
		change(r)
	}
	board.ServeHTTP(w, r)
	if next := w.Header().Get("Location"); strings.Contains(next, "view=confirm") {
		return request(t, admin, config, next[1:], "", prepare...)
	}
	return w.Code, w.Body.String()
}

func TestGuards(t *testing.T) {
	o, _ := troubled(t, 1)
	_, err := dashboard.New(o, dashboard.Config{})
	require.ErrorContains(t, err, "Config.Authorize")

	const discard = "action=discard-all&state=dead&confirmed="
	login := func(password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth("ops", password) }
	}
	status := func(config dashboard.Config, form string, prepare ...func(*http.Request)) int {
		code, _ := request(t, o, config, "", form, prepare...)
		return code
	}
	guarded := dashboard.Config{Authorize: dashboard.BasicAuth("ops", "pw")}
	require.Equal(t, http.StatusOK, status(guarded, "", login("pw")))
	require.Equal(t, http.StatusUnauthorized, status(guarded, discard, login("wrong")))
	require.Equal(t, http.StatusUnauthorized, status(dashboard.Config{Authorize: dashboard.BasicAuth("ops", "")}, "", login("")))
	require.Equal(t, http.StatusForbidden, status(guarded, discard, login("pw"), func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") }))
	require.Equal(t, http.StatusForbidden, status(dashboard.Config{ReadOnly: true}, discard))
	require.Equal(t, http.StatusOK, status(dashboard.Config{}, discardAll), "it asks first")
	for _, form := range []string{
		"action=discard&state=dead&confirmed=&event=", "action=discard&state=dead&confirmed=&event=AAAA", "action=discard&event=AgAAAAAAAAAA",
		discardAll + "&confirmed=", "action=drop&state=dead", "action=replay-all" + allDead, "action=erase&confirmed=" + allDead,
		"action=retry-all&state=dead", "action=retry-all&filter=state%3Ddead", "action=retry-all" + allDead + allDead, "action=retry-all" + allDead + "%zz",
		"action=retry-all" + strings.Replace(allDead, "dead", "pending", 1), "action=retry-all" + strings.Replace(allDead, "id%3D", "id%3D%2B", 1),
	} {
		require.Equal(t, http.StatusBadRequest, status(dashboard.Config{}, form), form)
	}
	require.Equal(t, http.StatusSeeOther, status(dashboard.Config{}, "action=discard&state=dead&confirmed="), "none is ticked")
	testenv.AwaitCount(t, o, outbox.Dead, 1)
}

func TestPages(t *testing.T) {
	o, _ := troubled(t, 3)
	first := "view=event&event=" + boxes(t, o, "view=events")[0]
	for query, want := range map[string]struct {
		status int
		text   string
	}{
		"":                                 {200, "Dead letters need a retry"},
		"view=forwarders":                  {200, "0 of 1 without an owner"},
		"view=events&key=+2+":              {200, "1 found"},
		"view=events&state=Held":           {200, "No held events"},
		"view=events&id=nonsense":          {200, "No dead events"},
		"view=events&state=<i>":            {400, "&lt;i&gt;"},
		first:                              {200, "9007199254740993"},
		"view=event&seq=1":                 {400, "does not name its events"},
		"view=event&event=AgAAAAAAAAAA":    {404, "does not hold this event"},
		"view=events&since=soonish":        {400, `value="soonish"`},
		"view=events&since=1h&until=2h":    {400, "must be earlier"},
		"view=search&q=<b>":                {200, "No event in any state"},
		"view=search&q=+":                  {200, "Type an event ID"},
		"view=causes":                      {200, "3 events"},
		"view=aggregate":                   {400, "name an aggregate"},
		"view=aggregate&type=orders&key=1": {200, "Waits for the dead event"},
		"view=other":                       {404, "no such page"},
	} {
		status, body := request(t, o, dashboard.Config{}, query, "")
		require.Equal(t, want.status, status, query)
		require.Contains(t, body, want.text)
		require.NotRegexp(t, "<img|<b>|\u202e|https?://", body)
	}
	for _, query := range []string{first, first + "&as=hex"} {
		_, body := request(t, o, dashboard.Config{HidePayloads: true}, query, "")
		require.Contains(t, body, "tenant")
		require.NotRegexp(t, "secret|7b 22|Download", body)
	}
	status, body := request(t, o, dashboard.Config{HidePayloads: true}, strings.Replace(first, "view=event", "view=payload", 1), "")
	require.Equal(t, http.StatusForbidden, status)
	require.NotContains(t, body, "secret")
	for _, query := range []string{first, "view=causes", "view=events", "view=aggregate&type=orders&key=1"} {
		_, body := request(t, o, dashboard.Config{ReadOnly: true}, query, "")
		require.NotContains(t, body, `name="action"`)
	}
}

func TestLargeBinaryPayloadIsWhole(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, payload := d.Outbox(t), "\n\x00\xff"+strings.Repeat("x", 1<<20-4)+"!"
		require.NoError(t, o.Put(t.Context(), testenv.Event("1", payload)))
		event := "&event=" + boxes(t, o, "view=events&state=pending")[0]
		_, body := request(t, o, dashboard.Config{}, "view=payload"+event, "")
		require.True(t, body == payload)
		_, body = request(t, o, dashboard.Config{}, "view=event"+event, "")
		require.Contains(t, body, "00000000  0a 00 ff 78")
		_, body = request(t, o, dashboard.Config{}, "view=event&as=hex&from=1048560"+event, "")
		require.Regexp(t, "000ffff0  (78 ){15}21", body)
	})
}
