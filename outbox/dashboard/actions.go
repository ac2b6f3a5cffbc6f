package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/outbox"
)

const (
	// maxConfirmed is the most events that one confirmation carries. Each takes 12 bytes, or 24 at worst.
	maxConfirmed = 50_000
	maxForm      = 2 << 20
)

// act retries or discards the events that a form names, or with "-all" those that its search finds.
// A discard is confirmed on a page of its own, whose form names each event.
func (d *Dashboard) act(r *http.Request, in scope) (page, error) {
	if err := r.ParseForm(); err != nil {
		return page{}, problem{http.StatusBadRequest, "The form cannot be read."}
	}
	form := r.PostForm
	// The URL and the form both name the group. If one has lost it, the action must not fall on the outbox, which can hold the same events.
	if len(form["action"]) != 1 || len(form["state"]) != 1 || strings.Join(form["group"], " ") != in.Group {
		return page{}, errIncompleteForm
	}
	var (
		apply  func(context.Context, outbox.Filter) (int, error)
		states []outbox.State
	)
	name, all := strings.CutSuffix(form.Get("action"), "-all")
	switch name {
	case "retry":
		apply, states = in.admin.Retry, outbox.RetryableStates()
	case "discard":
		apply, states = in.admin.Discard, outbox.DiscardableStates()
	default:
		return page{}, problem{http.StatusBadRequest, "The action must be retry or discard."}
	}
	s := searchOf(form)
	if !slices.Contains(states, s.State) {
		return page{}, problem{http.StatusBadRequest, fmt.Sprintf("To %s events, their state must be one of %v.", name, states)}
	}
	filterOf := namedEvents
	if all {
		filterOf = searchedEvents
	}
	filter, err := filterOf(form)
	if err != nil {
		return page{}, err
	}
	if name == "discard" && !form.Has("confirmed") {
		return confirm(r.Context(), in, s, filter)
	}
	done, err := apply(r.Context(), filter)
	if err != nil {
		return page{}, fmt.Errorf("stopped after %d events: %w", done, err)
	}
	return page{redirect: fmt.Sprintf("%s&%s=%d", in.List(s, s.State), name, done)}, nil
}

var errIncompleteForm = problem{http.StatusBadRequest, "A field of the form is missing or malformed, so nothing was changed. Open the list again."}

// namedEvents returns the filter for the events that are ticked or confirmed.
func namedEvents(form url.Values) (outbox.Filter, error) {
	if !form.Has("event") {
		return outbox.Filter{}, problem{http.StatusBadRequest, "No event is ticked."}
	}
	named, err := decodeSelection(form["event"])
	return outbox.Filter{State: searchOf(form).State, Only: &named}, err
}

// searchedEvents returns the filter of a form's search. A field that got lost must not widen it,
// and a search cannot stand in for the events of a confirmation.
func searchedEvents(form url.Values) (outbox.Filter, error) {
	s := searchOf(form)
	for name, value := range s.fields() {
		if !slices.Equal(form[name], []string{value}) {
			return outbox.Filter{}, errIncompleteForm
		}
	}
	if form.Has("confirmed") {
		return outbox.Filter{}, errIncompleteForm
	}
	return s.Filter, nil
}

func confirm(ctx context.Context, in scope, s search, filter outbox.Filter) (page, error) {
	selected, err := in.admin.Select(ctx, filter, maxConfirmed+1)
	if err != nil {
		return page{}, err
	}
	if len(selected) == 0 {
		return page{}, problem{http.StatusNotFound, fmt.Sprintf("These events are no longer %s, so there is nothing to discard.", s.State)}
	}
	capped := len(selected) > maxConfirmed
	selected = selected[:min(len(selected), maxConfirmed)]
	return page{Template: "confirm", Title: "Discard", Tab: "events", Data: struct {
		Search search
		Events string
		Total  outbox.Count
		Capped bool
	}{s, encodeSelection(selected), outbox.Count{N: int64(len(selected))}, capped}}, nil
}
