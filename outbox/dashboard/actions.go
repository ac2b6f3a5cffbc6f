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
	// namedInConfirmation is how many of its events a confirmation lists.
	namedInConfirmation = 10
)

// The actions, as forms name them. With the suffix "-all", the first three take all that a filter finds.
const (
	retry   = "retry"
	discard = "discard"
	replay  = "replay"
	erase   = "erase"
)

var (
	errIncompleteForm = problem{http.StatusBadRequest, "A field of the form is missing or malformed, so nothing was changed. Open the list again."}
	errReadOnly       = problem{http.StatusForbidden, "This dashboard is read-only."}
)

// actions says which buttons a state has.
type actions struct{ Retry, Discard, Replay bool }

func (d *Dashboard) actionsFor(state outbox.State) actions {
	if d.config.ReadOnly {
		return actions{}
	}
	return actions{slices.Contains(outbox.RetryableStates(), state), slices.Contains(outbox.DiscardableStates(), state), state == outbox.Delivered}
}

// order is what a form asks for.
type order struct {
	Action string
	Filter outbox.Filter
	// Back is the query of the page to return to.
	Back string
}

func (d *Dashboard) orderOf(form url.Values) (order, error) {
	if len(form["action"]) != 1 {
		return order{}, errIncompleteForm
	}
	action, all := strings.CutSuffix(form.Get("action"), "-all")
	o := order{Action: action, Back: form.Get("back")}
	var err error
	if all || action == erase {
		o.Filter, err = filterIn(form)
	} else {
		o.Filter, err = namedEvents(form)
	}
	can := d.actionsFor(o.Filter.State)
	switch {
	case err != nil:
		return o, err
	case all && form.Has("confirmed"): // A filter cannot stand in for the events of a confirmation.
		return o, errIncompleteForm
	case !map[string]bool{retry: can.Retry, discard: can.Discard, replay: can.Replay, erase: true}[action]:
		return o, problem{http.StatusBadRequest, fmt.Sprintf("There is no action %q for the state %q.", action, o.Filter.State)}
	}
	if o.Back == "" {
		o.Back = url.Values{"view": {"events"}, "state": {string(o.Filter.State)}, "group": form["group"]}.Encode()
	}
	return o, nil
}

func filterIn(form url.Values) (outbox.Filter, error) {
	c, err := criteriaIn(form)
	if err != nil {
		return outbox.Filter{}, err
	}
	return c.filter()
}

// namedEvents returns the filter for the events that are ticked or confirmed.
func namedEvents(form url.Values) (outbox.Filter, error) {
	if len(form["state"]) != 1 {
		return outbox.Filter{}, errIncompleteForm
	}
	named, err := decodeSelection(form["event"])
	return outbox.Filter{State: outbox.State(form.Get("state")), Only: &named}, err
}

// act does what a form asks for. It answers with a redirect, also to a confirmation, so that Back and reload post nothing.
func (d *Dashboard) act(r *http.Request, in scope) (page, error) {
	form := r.PostForm
	// The URL and the form both name the group. If one has lost it, the action must not fall on the outbox, which can hold the same events.
	if strings.Join(form["group"], " ") != in.Group {
		return page{}, errIncompleteForm
	}
	o, err := d.orderOf(form)
	switch {
	case err != nil:
		return page{}, err
	case o.Filter.Only != nil && len(*o.Filter.Only) == 0:
		return page{redirect: pageAt(o.Back), outcome: outcome{kind: noneTicked}}, nil
	case o.Action != retry && !form.Has("confirmed"):
		values := url.Values{"view": {"confirm"}, "action": form["action"], "state": form["state"], "back": {o.Back}}
		if o.Filter.Only != nil {
			values.Set("event", encodeSelection(*o.Filter.Only))
		} else {
			values.Set("filter", form.Get("filter"))
		}
		return page{redirect: in.link(values)}, nil
	}
	done, err := d.apply(r.Context(), in, o)
	return page{redirect: pageAt(o.Back), outcome: outcome{o.Action, done}}, err
}

func (d *Dashboard) apply(ctx context.Context, in scope, o order) (int, error) {
	switch o.Action {
	case retry:
		return in.Admin.Retry(ctx, o.Filter)
	case discard:
		return in.Admin.Discard(ctx, o.Filter)
	case replay:
		return in.Admin.Replay(ctx, o.Filter)
	}
	return d.erase(ctx, o.Filter.Key)
}

// confirmation asks about a fixed set of events, which its form carries.
type confirmation struct {
	order
	Events string
	Total  outbox.Count
	Capped bool
	First  []outbox.Entry
}

func (d *Dashboard) confirm(r *http.Request, in scope) (page, error) {
	if d.config.ReadOnly {
		return page{}, errReadOnly
	}
	o, err := d.orderOf(r.URL.Query())
	switch {
	case err != nil:
		return page{}, err
	case o.Action == retry:
		return page{}, errIncompleteForm
	case o.Action == erase:
		data, err := d.storiesOf(r.Context(), o.Filter.Key, "")
		return page{Template: "erase", Title: "Erase", Back: o.Back, Data: data}, err
	}
	selected, err := in.Admin.Select(r.Context(), o.Filter, maxConfirmed+1)
	if err != nil {
		return page{}, err
	}
	if len(selected) == 0 {
		return page{Back: o.Back}, problem{http.StatusNotFound, fmt.Sprintf("These events are no longer %s, so there is nothing to confirm.", in.State(o.Filter.State))}
	}
	data := confirmation{order: o, Capped: len(selected) > maxConfirmed}
	selected = selected[:min(len(selected), maxConfirmed)]
	data.Events, data.Total.N = encodeSelection(selected), int64(len(selected))
	for _, mark := range selected[:min(len(selected), namedInConfirmation)] {
		found, err := in.Admin.List(r.Context(), outbox.Filter{State: o.Filter.State, Only: &outbox.Selection{mark}}, 0, 1)
		if err != nil {
			return page{}, err
		}
		data.First = append(data.First, found.Entries...)
	}
	return page{Template: "confirm", Title: "Confirm", Tab: "events", Back: o.Back, Data: data}, nil
}
