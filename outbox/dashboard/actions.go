package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gormbox/gormbox/outbox"
)

const maxForm = 64 << 10

// act retries or discards the ticked events, or with "-all" every match. A discard is confirmed on a page of its own.
func (d *Dashboard) act(r *http.Request) (page, error) {
	if err := r.ParseForm(); err != nil {
		return page{}, problem{http.StatusBadRequest, "The form cannot be read."}
	}
	form := r.PostForm
	name, all := strings.CutSuffix(form.Get("action"), "-all")
	action := map[string]func(context.Context, outbox.Filter) (int, error){"retry": d.admin.Retry, "discard": d.admin.Discard}[name]
	s := searchOf(form)
	filters := []outbox.Filter{s.Filter}
	if !all {
		filters = nil
		for _, seq := range form["seq"] {
			if n := number(seq); n > 0 {
				filters = append(filters, outbox.Filter{State: s.State, Seq: n})
			}
		}
	}
	switch {
	case action == nil:
		return page{}, problem{http.StatusBadRequest, "The action must be retry or discard."}
	case len(filters) == 0:
		return page{}, problem{http.StatusBadRequest, "No event is ticked."}
	case name == "discard" && !form.Has("confirmed"):
		return d.confirm(r.Context(), s, form, filters)
	}
	total := 0
	for _, filter := range filters {
		n, err := action(r.Context(), filter)
		if total += n; err != nil {
			return page{}, fmt.Errorf("stopped after %d events: %w", total, err)
		}
	}
	return page{redirect: fmt.Sprintf("%s&%s=%d", s.In(s.State), name, total)}, nil
}

func (d *Dashboard) confirm(ctx context.Context, s search, form url.Values, filters []outbox.Filter) (page, error) {
	var total outbox.Count
	for _, filter := range filters {
		count, err := d.admin.Count(ctx, filter)
		if err != nil {
			return page{}, err
		}
		total = outbox.Count{N: total.N + count.N, Estimated: count.Estimated}
	}
	return page{Template: "confirm", Title: "Discard", Tab: "events", Data: struct {
		Search search
		Form   url.Values
		Total  outbox.Count
	}{s, form, total}}, nil
}
