package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

const (
	sampleInterval = 5 * time.Second
	history        = time.Hour
	// The size of a chart's own coordinates.
	chartWidth, chartHeight = 600, 140
)

type sample struct {
	at      time.Time
	backlog int64
	lag     time.Duration
}

// Run takes samples for the charts until ctx ends. Without it they cover only the time that somebody was looking.
func (d *Dashboard) Run(ctx context.Context) {
	for ctx.Err() == nil {
		_, _ = d.status(ctx) // The overview shows the error.
		select {
		case <-ctx.Done():
		case <-time.After(sampleInterval):
		}
	}
}

// status also keeps a sample.
func (d *Dashboard) status(ctx context.Context) (outbox.Status, error) {
	status, err := d.admin.Status(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); err == nil && (len(d.samples) == 0 || now.Sub(d.samples[len(d.samples)-1].at) >= time.Second) {
		d.samples = slices.DeleteFunc(d.samples, func(s sample) bool { return now.Sub(s.at) > history })
		d.samples = append(d.samples, sample{now, display.Backlog(status), status.OldestAge})
	}
	return status, err
}

type chart struct {
	Title, Now, Peak, Span string
	// Line is a list of SVG points, or empty until there are two samples.
	Line string
}

func (d *Dashboard) chart(title string, value func(sample) int64, format func(int64) string) chart {
	d.mu.Lock()
	defer d.mu.Unlock()
	first, last, peak := d.samples[0], d.samples[len(d.samples)-1], int64(0)
	for _, s := range d.samples {
		peak = max(peak, value(s))
	}
	span := last.at.Sub(first.at)
	c := chart{Title: title, Now: format(value(last)), Peak: format(peak), Span: display.Age(span)}
	if span > 0 {
		var line strings.Builder
		for _, s := range d.samples {
			fmt.Fprintf(&line, "%.1f,%.1f ", chartWidth*float64(s.at.Sub(first.at))/float64(span), chartHeight*(1-float64(value(s))/float64(max(peak, 1))))
		}
		c.Line = line.String()
	}
	return c
}

func (d *Dashboard) overview(r *http.Request) (page, error) {
	status, err := d.status(r.Context())
	if err != nil {
		return page{}, err
	}
	var trouble []outbox.Entry
	for _, state := range []outbox.State{outbox.Dead, outbox.Held} {
		found, err := d.admin.List(r.Context(), outbox.Filter{State: state}, 0, 5)
		if err != nil {
			return page{}, err
		}
		trouble = append(trouble, found.Entries...)
	}
	return page{Template: "overview", Title: "Overview", Tab: "overview", Live: true, Data: struct {
		outbox.Status
		Health  display.Health
		Charts  []chart
		Trouble table
	}{status, display.HealthOf(status), []chart{
		d.chart("Backlog", func(s sample) int64 { return s.backlog }, func(n int64) string { return display.Count(outbox.Count{N: n}) }),
		d.chart("Lag: age of the oldest event", func(s sample) int64 { return int64(s.lag) }, func(n int64) string { return display.Age(time.Duration(n)) }),
	}, table{Entries: trouble}}}, nil
}

// colours is how many the style sheet has for forwarders.
const colours = 6

func (d *Dashboard) forwarders(r *http.Request) (page, error) {
	status, err := d.status(r.Context())
	colour := map[string]string{"": "free"}
	for i, name := range status.Forwarders {
		colour[name] = fmt.Sprint("c", i%colours)
	}
	return page{Template: "forwarders", Title: "Forwarders", Tab: "forwarders", Live: true, Data: struct {
		outbox.Status
		Colour map[string]string
	}{status, colour}}, err
}
