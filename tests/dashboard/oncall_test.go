package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

const familyPayload = "\n👩\u200d👧 <b>x</b>"

var longName = strings.Repeat("VeryLongName", 10)

func TestLongOnCall(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, kind)
			d, _, err := testenv.CreateDatabase(t.Context(), kind, server.URL)
			require.NoError(t, err)
			o, proxy := d.Outbox(t), testenv.NewProxy(t, d.URL)
			repaired, placed := startIncident(t, o)
			b := browse(t, testenv.Database{Kind: kind, URL: proxy.URL}.Outbox(t))
			fitsAPhone(b)
			refreshKeepsThePlace(b, o)
			repaired.Store(true)
			finishTheJob(b, o, placed)
			surviveOutages(b, server, proxy)
		})
	}
}

// startIncident leaves dead letters of two causes, and returns the switch that repairs the broker,
// and how often OrderPlaced was published.
func startIncident(t *testing.T, o testenv.Outbox) (repaired *atomic.Bool, placed *atomic.Int64) {
	messages, _ := testenv.Grid(6, 2)
	order := outbox.Key{Type: "order", ID: "D-137"}
	require.NoError(t, o.Put(t.Context(), append(messages,
		outbox.Message{Key: order, EventType: "OrderPlaced", Topic: "orders", Payload: []byte("ok")},
		outbox.Message{Key: order, EventType: "OrderPaid", Topic: "orders", Payload: []byte(familyPayload)},
		outbox.Message{Key: order, EventType: "OrderShipped", Topic: "orders", Payload: []byte("ok")},
		outbox.Message{Key: outbox.Key{Type: longName, ID: longName}, EventType: longName, Payload: []byte(longName)})...))
	repaired, placed = &atomic.Bool{}, &atomic.Int64{}
	testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
		if m.EventType == "OrderPlaced" {
			placed.Add(1)
		}
		if repaired.Load() || string(m.Payload) == "ok" {
			return nil
		}
		return outbox.Permanent(fmt.Errorf("%s refused message %s", m.Topic, m.ID))
	}), outbox.RelayConfig{Name: longName[:60], Retention: time.Hour})
	testenv.AwaitCount(t, o, outbox.Dead, 8)
	testenv.AwaitCount(t, o, outbox.Waiting, 7)
	return repaired, placed
}

func (b browser) holds(condition string) {
	b.t.Helper()
	require.True(b.t, read(b, chromedp.Evaluate[bool]("!!("+condition+")")), condition)
}

// press works a control by keyboard.
func (b browser) press(selector chromedp.CSS, then string) {
	b.t.Helper()
	b.do(chromedp.Focus(selector), chromedp.KeyEvent("\r"), see(then))
}

// search goes on until it has found a text. On a busy machine, that takes several pages.
func (b browser) search(text, wanted string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS("#q"), text+"\r"), see("Results for"), chromedp.WaitVisible(chromedp.CSS("main .card")))
	for !strings.Contains(read(b, chromedp.Evaluate[string]("document.body.textContent")), wanted) {
		b.do(chromedp.Navigate(read(b, chromedp.Evaluate[string](`document.querySelector("a[rel=next]").href`))))
	}
}

func fitsAPhone(b browser) {
	event := "&state=dead&event=" + boxesIn(b, "?view=events&name="+longName)
	aggregate := "&type=" + longName + "&key=" + longName
	for name, query := range map[string]string{
		"overview": "", "causes": "?view=causes", "events": "?view=events", "forwarders": "?view=forwarders", "filter": "?view=events&since=x" + aggregate,
		"event": "?view=event" + event, "hex": "?view=event&as=hex" + event, "confirm": "?view=confirm&action=discard" + event,
		"search": "?view=search&q=orders", "long-search": "?view=search&q=" + longName,
		"aggregate": "?view=aggregate&type=order&key=D-137", "long-aggregate": "?view=aggregate" + aggregate,
	} {
		b.do(chromedp.EmulateViewport(390, 800), chromedp.Navigate(b.url+query))
		require.Equal(b.t, 390, read(b, chromedp.Evaluate[int]("document.documentElement.scrollWidth")), name)
		b.holds(`document.querySelector("main") && !document.getElementById("problem")`)
		if *screenshots != "" {
			for _, width := range []int64{390, 1200} {
				b.do(chromedp.EmulateViewport(width, 800))
				file := filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width))
				require.NoError(b.t, os.WriteFile(file, read(b, chromedp.CaptureScreenshot()), 0o644))
			}
		}
	}
}

func boxesIn(b browser, query string) string {
	b.do(chromedp.Navigate(b.url + query))
	return read(b, chromedp.Evaluate[string](`document.querySelector("td input").value`))
}

func refreshKeepsThePlace(b browser, o testenv.Outbox) {
	b.do(chromedp.EmulateViewport(390, 800), chromedp.Navigate(b.url))
	b.holds(`window.link = document.querySelector("#attention td a"), link.focus(),
		getSelection().selectAllChildren(document.querySelector("#attention td code")), window.selected = getSelection().toString(),
		document.querySelector("#topics .scroll").scrollLeft = 80, window.place = link.getBoundingClientRect().top, scrollY > 0 && selected`)
	require.NoError(b.t, o.Put(b.t.Context(), testenv.To("newcomer", testenv.Event("new", "x"))...))
	b.do(chromedp.WaitVisible(chromedp.CSS(`#topics tr[data-key=newcomer]`)))
	b.holds(`document.activeElement === link && getSelection().toString() === selected`)
	b.holds(`document.querySelector("#topics .scroll").scrollLeft === 80 && Math.abs(link.getBoundingClientRect().top - place) < 2`)
	testenv.AwaitCount(b.t, o, outbox.Dead, 9)
	b.do(chromedp.EmulateViewport(1200, 800))
}

func finishTheJob(b browser, o testenv.Outbox, placed *atomic.Int64) {
	const noNotice = `!document.getElementById("notice")`
	b.search(" Order / d-137 ", "Waits for the dead event")
	b.press("a.key", "It needs a retry or a discard")
	b.holds(`/OrderPlaced.*delivered.*OrderPaid.*dead.*OrderShipped.*waiting/s.test(document.querySelector(".story tbody").innerText)`)

	b.search("orderpaid", "OrderPaid")
	b.press("td a", "Payload")
	require.Equal(b.t, familyPayload, read(b, chromedp.Evaluate[string](`document.getElementById("payload").textContent`)))
	b.press("button[value=discard]", "Discard 1 dead event?")
	b.do(see("OrderPaid"), see("order/D-137"))
	b.press("button[name=confirmed]", "Discarded: 1.")
	b.do(see("for “orderpaid”"), chromedp.Reload())
	b.holds(noNotice)
	b.holds(`history.back(), true`)
	b.do(chromedp.WaitVisible(chromedp.CSS("#problem, button[name=confirmed]")))
	b.holds(noNotice)

	b.do(chromedp.Navigate(b.url+"?view=causes"), see("6 events"))
	b.press("button[value=retry-all]", "Queued for another attempt: 6.")
	testenv.AwaitCount(b.t, o, outbox.Delivered, 14)

	b.do(chromedp.Navigate(b.url+"?view=events&state=delivered&name=OrderPlaced"), chromedp.SendKeys(chromedp.CSS("[name=since]"), "soonish\r"), see("cannot be read"))
	b.holds(`document.querySelector("[name=name]").value === "OrderPlaced"`)
	b.do(chromedp.SetValue(chromedp.CSS("[name=since]"), "1h"))
	b.press("[name=since]", "1 found")
	b.press("button[value=replay]", "No event was ticked")
	b.press("button[value=replay-all]", "Send 1 delivered event again?")
	b.press("button[name=confirmed]", "Queued to go again: 1.")
	b.holds(`document.querySelector("[name=since]").value === "1h"`)
	testenv.Eventually(b.t, "the event is sent again", func() bool { return placed.Load() == 2 })
	testenv.AwaitCount(b.t, o, outbox.Pending, 0)

	b.press("a.key", "Aggregate order/D-137")
	b.press("button[value=erase]", "Erase all events of order/D-137?")
	b.press("button[name=confirmed]", "Erased: 2.")
	b.do(see("No events"))
}

func surviveOutages(b browser, server *testenv.Server, proxy *testenv.Proxy) {
	const sentence = "The database does not answer"
	b.do(chromedp.Navigate(b.url + "?view=causes"))
	proxy.Stall.Store(true)
	start := time.Now()
	b.press("button[value=retry-all]", sentence)
	testenv.Within(b.t, 7*time.Second, start, "giving up")
	proxy.Stall.Store(false)
	proxy.Cut()
	b.do(see("The last action did not finish"), see("Failures by cause"), chromedp.Navigate(b.url))

	server.Kill()
	b.do(see("Not up to date. "+sentence), see("Dead letters need"), chromedp.Navigate(b.url+"?view=events"), see(sentence))
	require.NotRegexp(b.t, `127\.0\.0\.1|EOF|connect`, read(b, chromedp.Evaluate[string]("document.body.innerText")))
	require.NoError(b.t, server.Restart(b.t.Context()))
	b.do(see("2 found"))
}
