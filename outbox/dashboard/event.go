package dashboard

import (
	"cmp"
	"html/template"
	"net/http"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

const followersShown = 10

// eventPage shows one event.
type eventPage struct {
	row
	Can  actions
	Back string
	// Body is nil if payloads are hidden.
	Body *payloadView
	// Behind is the first events that wait for this one.
	Behind      table
	BehindTotal outbox.Count
	BehindLink  template.URL
}

func linkedEvent(r *http.Request, in scope) (outbox.Entry, error) {
	named, err := decodeSelection(r.URL.Query()["event"])
	if err != nil || len(named) != 1 {
		return outbox.Entry{}, errBadSelection
	}
	return in.Admin.Show(r.Context(), outbox.Filter{Only: &named})
}

func (d *Dashboard) event(r *http.Request, in scope) (page, error) {
	ctx, query := r.Context(), r.URL.Query()
	entry, err := linkedEvent(r, in)
	if err != nil {
		return page{}, err
	}
	itself, err := tableOf(ctx, in, []outbox.Entry{entry}, "")
	if err != nil {
		return page{}, err
	}
	data := eventPage{row: itself.Rows[0], Can: d.actionsFor(entry.State), Back: query.Get("back")}
	if !d.config.HidePayloads {
		data.Body = viewOf(entry.Payload, in, query)
	}
	if display.HoldsKey(entry) {
		behind := in.Behind(entry)
		waiting, listErr := in.Admin.List(ctx, behind, 0, followersShown)
		total, countErr := in.Admin.Count(ctx, behind)
		err = cmp.Or(listErr, countErr)
		data.Behind, data.BehindTotal, data.BehindLink = table{Scope: in, Back: data.Back}, total, in.List(criteriaFor(behind), behind.State)
		for _, follower := range waiting.Entries {
			data.Behind.Rows = append(data.Behind.Rows, row{Entry: follower})
		}
	}
	return page{Template: "event", Title: display.Line(entry.EventType), Tab: "events", Data: data}, err
}
