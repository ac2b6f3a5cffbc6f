package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
	"github.com/gormbox/gormbox/tests/testenv"
	"github.com/gormbox/gormbox/watermilladapter"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
	"github.com/gormbox/gormbox/watermilladapter/local"
)

// troubledGroups returns an outbox whose groups "books" and "mail" have the same three dead letters,
// each with an event behind it, and the switch that repairs their handlers.
func troubledGroups(t *testing.T, d testenv.Database) (testenv.Outbox, *atomic.Bool) {
	o, repaired := d.Outbox(t), &atomic.Bool{}
	for _, group := range []string{"books", "mail"} {
		testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: group}, func(context.Context, string) error {
			if repaired.Load() {
				return nil
			}
			return outbox.Permanent(errors.New("no such account"))
		})
	}
	testenv.Forward(t, o.Store, local.NewPublisher(), watermilladapter.Config{})
	messages, _ := testenv.Grid(3, 2)
	require.NoError(t, o.Put(t.Context(), messages...))
	for _, group := range []string{"books", "mail"} {
		testenv.AwaitCount(t, testenv.GroupOf(t, o, group), outbox.Dead, 3)
		testenv.AwaitCount(t, testenv.GroupOf(t, o, group), outbox.Waiting, 3)
	}
	return o, repaired
}

func TestOperatorRepairsAGroup(t *testing.T) {
	o, repaired := troubledGroups(t, testenv.NewDatabase(t, testenv.SQLite))
	b := browse(t, o)
	b.do(chromedp.Navigate(b.url), see("2 consumer groups need attention"))
	require.Regexp(t, `books\s+critical Dead letters need.*\s+1\s+3\s+3\s`,
		read(b, chromedp.Evaluate[string](`document.querySelector("#groups tbody").innerText`)))
	b.do(click(`#groups a[href="?group=books"]`), see("Consumers: 1"), click("a.tile.dead"), see("3 found"), click("td a"), see("no such account"), see("Waiting behind it"))
	require.Equal(t, "order.changed · books · gormbox", read(b, chromedp.Title()))
	repaired.Store(true)
	b.do(click("button[value=discard]"), see("Discard 1 dead event of the group books?"), click("button[name=confirmed]"), see("Discarded: 1."))
	b.do(click("button[value=retry-all]"), see("Queued for another attempt: 2."), see("No dead events of the group books"))
	testenv.AwaitCount(t, testenv.GroupOf(t, o, "books"), outbox.Delivered, 5)
	b.do(click(`.tabs a[href*=delivered]`), see("5 found"), click("td input"), click("button[value=replay]"), see("Send 1 handled event of the group books again?"),
		click("button[name=confirmed]"), see("Queued to go again: 1."))
	b.do(click(".brand"), see("The consumer group mail needs attention"))
	testenv.AwaitCount(t, testenv.GroupOf(t, o, "mail"), outbox.Dead, 3)
}

var (
	target   = regexp.MustCompile(`(?:<a [^>]*href|<form [^>]*action)="([^"]*)"`)
	htmlForm = regexp.MustCompile(`(?s)<form.*?</form>`)
)

func TestLinksAndFormsKeepTheGroup(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, _ := troubledGroups(t, d)
		ticked := boxes(t, o, "group=books&view=events")
		for query, form := range map[string]string{
			"": "", "view=forwarders": "", "view=causes": "", "view=events&after=1": "", "view=events&id=any+text": "", "view=event&event=" + ticked[0]: "",
			"view=": discardAll + "&group=books",
		} {
			_, body := inputs(t, o, "group=books&"+query, form)
			for _, match := range target.FindAllStringSubmatch(body, -1)[2:] { // The first two skip the header, and lead home.
				require.Contains(t, html.UnescapeString(match[1]), "group=books", query)
			}
			for _, form := range htmlForm.FindAllString(body, -1) {
				require.Contains(t, form, `name="group" value="books"`, query)
			}
			require.NotRegexp(t, `>[^<]*([Ff]orwarder|[Dd]elivered)`, body[strings.Index(body, "<body"):], query)
		}

		retryAll := "action=retry-all" + allDead
		for _, c := range []struct {
			query, form string
			status      int
		}{
			{"", retryAll + "&group=books", 400}, {"group=books", retryAll, 400}, {"group=mail", retryAll + "&group=books", 400},
			{"group=books", retryAll + "&group=books&group=mail", 400}, {"group=boks", retryAll + "&group=boks", 404},
			{"group=mail&view=event&event=" + ticked[0], "", 404},
		} {
			status, _ := request(t, o, dashboard.Config{}, c.query, c.form)
			require.Equal(t, c.status, status, c)
		}
		_, body := request(t, o, dashboard.Config{}, "group=boks", "")
		require.Contains(t, html.UnescapeString(body), `["books" "mail"]`)
		status, _ := request(t, struct{ outbox.Admin }{o}, dashboard.Config{}, "group=books", "")
		require.Equal(t, http.StatusNotFound, status)
	})
}

func TestAggregateIsErasedEverywhere(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o, _ := troubledGroups(t, d)
		page, body := inputs(t, o, "view=aggregate&type=orders&key=1", "")
		require.Equal(t, 2, strings.Count(body, "The topic <code>orders</code> is blocked by the dead event"))
		form, body := inputs(t, o, "", "action=erase&filter="+url.QueryEscape(page.Get("filter")))
		require.Contains(t, body, "Consumer group mail: 2")
		submit(t, o, form.Encode()+"&confirmed=")
		for _, group := range []string{"books", "mail"} {
			testenv.AwaitCount(t, testenv.GroupOf(t, o, group), outbox.Dead, 2)
			testenv.AwaitCount(t, testenv.GroupOf(t, o, group), outbox.Waiting, 2)
		}
	})
}

func TestHiddenPayloadsHideTheErrorsOfHandlers(t *testing.T) {
	o, repaired := troubledGroups(t, testenv.NewDatabase(t, testenv.SQLite))
	hiding := dashboard.Config{HidePayloads: true}
	links, seen, withError := regexp.MustCompile(`href="\?([^"#]*)`), map[string]bool{}, map[string]bool{}
	for todo := []string{"", "view=search&q=orders"}; len(todo) > 0; todo = todo[1:] {
		query, err := url.ParseQuery(todo[0])
		require.NoError(t, err)
		query.Del("back")
		if seen[query.Encode()] {
			continue
		}
		seen[query.Encode()] = true
		_, body := request(t, o, hiding, query.Encode(), "")
		require.NotRegexp(t, "no.{1,6}such.{1,6}account", body, query)
		if strings.Contains(body, "error is hidden") {
			withError[query.Get("view")] = true
		}
		for _, link := range links.FindAllStringSubmatch(body, -1) {
			todo = append(todo, html.UnescapeString(link[1]))
		}
	}
	require.Equal(t, map[string]bool{"": true, "events": true, "event": true, "causes": true, "aggregate": true, "search": true}, withError)

	books := testenv.GroupOf(t, o, "books")
	_, err := dashboard.New(books, dashboard.Config{Authorize: dashboard.Unprotected})
	require.ErrorContains(t, err, "give it the store")
	_, wrapped := request(t, struct{ outbox.Admin }{books}, hiding, "view=causes", "")
	require.Contains(t, wrapped, "error is hidden")

	_, causes := request(t, o, hiding, "view=causes&group=books", "")
	filter := regexp.MustCompile(`name="filter" value="([^"]*)"`).FindStringSubmatch(causes)[1]
	repaired.Store(true)
	request(t, o, hiding, "group=books", url.Values{"group": {"books"}, "action": {"retry-all"}, "filter": {html.UnescapeString(filter)}}.Encode())
	testenv.AwaitCount(t, books, outbox.Delivered, 6)
}

// countingGroups counts the groups that are opened.
type countingGroups struct {
	testenv.Outbox
	opened int
}

func (c *countingGroups) Group(ctx context.Context, name string) (outbox.Admin, error) {
	c.opened++
	return c.Outbox.Group(ctx, name)
}

func TestManyGroupsTakeTurns(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	store := &countingGroups{Outbox: d.Outbox(t)}
	for i := range 25 {
		testenv.RunGroup(t, d, inbox.ConsumerConfig{Group: fmt.Sprint("g", i)}, nil)()
	}
	board, err := dashboard.New(store, dashboard.Config{Authorize: dashboard.Unprotected})
	require.NoError(t, err)
	for i, uncounted := range []int{15, 5, 0} {
		w := httptest.NewRecorder()
		board.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		require.Equal(t, 10*(i+1), store.opened)
		require.Equal(t, uncounted, strings.Count(w.Body.String(), "Not counted yet"))
	}
}
