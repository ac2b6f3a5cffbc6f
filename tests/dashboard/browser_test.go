package dashboard_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/outbox/dashboard"
	"github.com/gormbox/gormbox/tests/testenv"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the pages, with a minute of sample traffic")

type step = chromedp.Action[chromedp.Void]

// browser is Chromium, and the URL of a dashboard that is mounted under a prefix, behind a TLS proxy.
type browser struct {
	t   *testing.T
	ctx context.Context
	url string
}

func browse(t *testing.T, admin outbox.Admin) browser {
	board, err := dashboard.New(admin, dashboard.Config{Authorize: dashboard.Unprotected, Logger: testenv.Quiet})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/ops/outbox/", http.StripPrefix("/ops/outbox", board))
	backend := httptest.NewServer(mux)
	t.Cleanup(backend.Close)
	address, err := url.Parse(backend.URL)
	require.NoError(t, err)
	server := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }})
	t.Cleanup(server.Close)

	chromium := testenv.Tool(t, "chromium", "usr/lib/chromium/chromium")
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium.Path), chromedp.Env(chromium.Env...), chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("ignore-certificate-errors", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, _ = chromedp.NewContext(ctx)
	return browser{t, ctx, server.URL + "/ops/outbox/"}
}

func (b browser) do(steps ...step) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func read[T any](b browser, action chromedp.Action[T]) T {
	value, err := chromedp.Run(b.ctx, action)
	require.NoError(b.t, err)
	return value
}

func see(text string) step {
	return chromedp.WaitVisible(chromedp.Search(fmt.Sprintf(`//*[ancestor::body and not(self::script) and text()[contains(., %q)]]`, text)))
}

func click(selector chromedp.CSS) step { return chromedp.Click(selector) }

func TestOperatorRepairsAnIncident(t *testing.T) {
	o, repaired := troubled(t, 60)
	b := browse(t, o)
	b.do(chromedp.Navigate(b.url), see("Dead letters need"), see("peak"))
	require.Regexp(t, `orders\s+dead letters\s+0\s+60\s+0\s+60\s.*<img`,
		read(b, chromedp.Evaluate[string](`document.querySelector("#topics tbody").innerText`)))
	background := read(b, chromedp.Evaluate[string]("getComputedStyle(document.body).backgroundColor"))
	require.Equal(t, "rgb(245, 246, 248)", background, "the style passes the content policy")

	b.do(chromedp.Navigate(b.url+"?view=events"), click("td a"), see("Waiting behind it"), see("<b>secret</b>"))
	require.Equal(t, "order.changed · gormbox", read(b, chromedp.Title()))
	repaired.Store(true)
	b.do(click("button[value=retry]"), see("Queued for another attempt: 1."))
	testenv.AwaitCount(t, o, outbox.Waiting, 59)

	b.do(click("a[rel=next]"), see("First page"), click("#tick-all"), click("button[value=discard]"), see("Discard 9 dead events?"))
	testenv.AwaitCount(t, o, outbox.Dead, 59)
	b.do(click("button[name=confirmed]"), see("Discarded: 9."), see("No more dead events"), click(`.tabs a[aria-current]`), click("button[value=retry-all]"), see("No dead events"))

	testenv.AwaitCount(t, o, outbox.Waiting, 0)
	b.do(click(".brand"), see("Events are flowing"))
	repaired.Store(false)
	require.NoError(t, o.Put(t.Context(), testenv.Event("1", "x")))
	b.do(see("Dead letters need")) // The page updates itself.
	if *screenshots != "" {
		takeScreenshots(t)
	}
}

func takeScreenshots(t *testing.T) {
	o := testenv.NewDatabase(t, testenv.Postgres).Outbox(t)
	b := browse(t, o)
	shoot := func(name, query string) {
		for _, scheme := range []string{"light", "dark"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
				emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			require.NoError(t, err)
			b.do(chromedp.EmulateViewport(1200, 860), chromedp.Navigate(b.url+query))
			picture := read(b, chromedp.CaptureScreenshot())
			require.NoError(t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
		}
	}
	shoot("empty", "")
	start := time.Now()
	for _, name := range []string{"shop-1", "shop-2"} {
		testenv.Relay(t, o, outbox.PublisherFunc(func(_ context.Context, m *outbox.Message) error {
			if time.Sleep(20 * time.Millisecond); m.Key.ID == "17" && time.Since(start) > 45*time.Second {
				return outbox.Permanent(errors.New("nats: maximum payload exceeded"))
			}
			if m.Topic == "invoices" && time.Since(start) > 30*time.Second {
				return errors.New(`nats: no stream takes the subject "invoices"`)
			}
			return nil
		}), outbox.RelayConfig{Name: name, Concurrency: 4, Retention: time.Hour})
	}
	for second := range 60 {
		messages, _ := testenv.Grid(int(300+290*math.Sin(float64(second)/5)), 1)
		for i := range messages {
			messages[i].EventType, messages[i].Payload = "order.paid", fmt.Appendf(nil, `{"order_id":%d,"cents":%d}`, i, 1999+second)
		}
		messages = append(messages,
			outbox.Message{Key: outbox.Key{Type: "invoices", ID: fmt.Sprint(second)}, EventType: "invoice.sent", Payload: []byte("{}")},
			outbox.Message{Key: outbox.Key{Type: "customers", ID: fmt.Sprint(second)}, EventType: "customer.joined", Payload: []byte("{}")})
		require.NoError(t, o.Put(t.Context(), messages...))
		b.do(chromedp.Sleep(time.Second), chromedp.Navigate(b.url))
	}
	dead, err := o.Show(t.Context(), outbox.Filter{State: outbox.Dead})
	require.NoError(t, err)
	for name, query := range map[string]string{
		"overview": "", "events": "?view=events&state=waiting", "forwarders": "?view=forwarders", "aggregate": "?view=aggregate&type=orders&key=" + dead.Key.ID,
	} {
		shoot(name, query)
	}
}
