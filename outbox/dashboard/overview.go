package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/internal/pace"
	"github.com/gormbox/gormbox/outbox"
)

const (
	sampleInterval = 5 * time.Second
	// The size of a chart's own coordinates.
	chartWidth, chartHeight = 600, 140
)

// Run takes samples for the charts until ctx ends. Without it they cover only the time that somebody was looking.
func (d *Dashboard) Run(ctx context.Context) {
	for ctx.Err() == nil {
		d.sample(ctx)
		pace.Sleep(ctx, sampleInterval)
	}
}

// sample leaves errors to the overview. Its time limit frees it from a connection that hangs.
func (d *Dashboard) sample(ctx context.Context) {
	const longest = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	_, _ = d.status(ctx, scope{lookup.Source{Admin: d.admin}})
	_, _ = d.sampleGroups(ctx)
}

// status also keeps a sample.
func (d *Dashboard) status(ctx context.Context, in scope) (outbox.Status, error) {
	status, err := in.Admin.Status(ctx)
	if err == nil {
		d.history.add(in.Scope, status)
	}
	return status, err
}

type chart struct {
	Title, Now, Peak, Span string
	// Line is a list of SVG points, or empty until there are two samples.
	Line string
}

func chartOf(samples []sample, title string, value func(sample) int64, format func(int64) string) chart {
	first, last, peak := samples[0], samples[len(samples)-1], int64(0)
	for _, s := range samples {
		peak = max(peak, value(s))
	}
	span := last.at.Sub(first.at)
	c := chart{Title: title, Now: format(value(last)), Peak: format(peak), Span: display.Age(span)}
	if span > 0 {
		var line strings.Builder
		for _, s := range samples {
			fmt.Fprintf(&line, "%.1f,%.1f ", chartWidth*float64(s.at.Sub(first.at))/float64(span), chartHeight*(1-float64(value(s))/float64(max(peak, 1))))
		}
		c.Line = line.String()
	}
	return c
}

func (d *Dashboard) overview(r *http.Request, in scope) (page, error) {
	status, err := d.status(r.Context(), in)
	if err != nil {
		return page{}, err
	}
	trouble := table{Scope: in}
	for _, state := range []outbox.State{outbox.Dead, outbox.Held} {
		found, err := in.Admin.List(r.Context(), outbox.Filter{State: state}, 0, 5)
		if err != nil {
			return page{}, err
		}
		for _, entry := range found.Entries {
			trouble.Rows = append(trouble.Rows, row{Entry: entry})
		}
	}
	var groups groupList
	if in.Group == "" {
		groups = d.listGroups(r.Context())
	}
	samples := d.history.samplesOf(in.Group)
	return page{Template: "overview", Title: "Overview", Tab: "overview", Live: true, Data: struct {
		outbox.Status
		Health  display.Health
		Charts  []chart
		Trouble table
		Groups  groupList
	}{status, in.HealthOf(status), []chart{
		chartOf(samples, "Backlog", func(s sample) int64 { return s.backlog }, func(n int64) string { return display.Count(outbox.Count{N: n}) }),
		chartOf(samples, "Lag: age of the oldest event", func(s sample) int64 { return int64(s.lag) }, func(n int64) string { return display.Age(time.Duration(n)) }),
	}, trouble, groups}}, nil
}

// colours is how many the style sheet has for forwarders.
const colours = 6

func (d *Dashboard) forwarders(r *http.Request, in scope) (page, error) {
	status, err := d.status(r.Context(), in)
	colour := map[string]string{"": "free"}
	for i, name := range status.Forwarders {
		colour[name] = fmt.Sprint("c", i%colours)
	}
	return page{Template: "forwarders", Title: capital(in.Worker()) + "s", Tab: "forwarders", Live: true, Data: struct {
		outbox.Status
		Colour map[string]string
	}{status, colour}}, err
}
