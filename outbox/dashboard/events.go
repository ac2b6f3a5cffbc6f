package dashboard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

const (
	pageSize       = 50
	longestPayload = 64 << 10
)

// table is a list of events, with boxes to tick if they can be acted on.
type table struct {
	Scope      scope
	Entries    []outbox.Entry
	Selectable bool
}

// search is the filter of a list, as it travels in links and forms.
type search struct{ outbox.Filter }

func searchOf(values url.Values) search {
	return search{outbox.Filter{
		State: outbox.State(strings.ToLower(values.Get("state"))), ID: strings.TrimSpace(values.Get("id")),
		Key: outbox.Key{Type: strings.TrimSpace(values.Get("type")), ID: values.Get("key")},
	}}
}

// fields returns the search's values, apart from the state, by their names in links and forms.
func (s search) fields() map[string]string {
	return map[string]string{"id": s.ID, "type": s.Key.Type, "key": s.Key.ID}
}

// List links to a search in a state.
func (s scope) List(of search, state outbox.State) template.URL {
	values := url.Values{"view": {"events"}, "state": {string(state)}}
	for name, value := range of.fields() {
		values.Set(name, value)
	}
	return s.link(values)
}

// actions says which buttons a state has.
type actions struct{ Retry, Discard bool }

func (d *Dashboard) actionsFor(state outbox.State) actions {
	if d.config.ReadOnly {
		return actions{}
	}
	return actions{slices.Contains(outbox.RetryableStates(), state), slices.Contains(outbox.DiscardableStates(), state)}
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // Zero stands for none.
	return n
}

func (d *Dashboard) events(r *http.Request, in scope) (page, error) {
	query := r.URL.Query()
	s, cursor := searchOf(query), number(query.Get("after"))
	s.State = cmp.Or(s.State, outbox.Dead)
	found, err := in.admin.List(r.Context(), s.Filter, cursor, pageSize)
	if trimmed := strings.TrimSpace(s.Key.ID); err == nil && len(found.Entries) == 0 && trimmed != s.Key.ID {
		s.Key.ID = trimmed // A key can end in a space, but a pasted one more often does.
		found, err = in.admin.List(r.Context(), s.Filter, cursor, pageSize)
	}
	if err != nil {
		return page{}, err
	}
	total, err := in.admin.Count(r.Context(), s.Filter)
	can, notice := d.actionsFor(s.State), ""
	for action, outcome := range map[string]string{"retry": "Queued for another attempt", "discard": "Discarded"} {
		if query.Has(action) {
			notice = fmt.Sprintf("%s: %d.", outcome, number(query.Get(action)))
		}
	}
	return page{Template: "events", Title: "Events", Tab: "events", Data: struct {
		Search       search
		Table        table
		Total        outbox.Count
		Cursor, Next int64
		Can          actions
		Notice       string
	}{s, table{in, found.Entries, can.Discard}, total, cursor, found.Next, can, notice}}, err
}

func (d *Dashboard) event(r *http.Request, in scope) (page, error) {
	named, err := decodeSelection(r.URL.Query()["event"])
	if err != nil || len(named) != 1 {
		return page{}, errBadSelection
	}
	entry, err := in.admin.Show(r.Context(), outbox.Filter{Only: &named})
	if err != nil {
		return page{}, err
	}
	behind := search{outbox.Filter{State: outbox.Waiting, Key: entry.Key}}
	var (
		waiting outbox.Page
		total   outbox.Count
	)
	if display.HoldsKey(entry) {
		var countErr error
		waiting, err = in.admin.List(r.Context(), behind.Filter, entry.Seq, 10)
		total, countErr = in.admin.Count(r.Context(), behind.Filter)
		err = errors.Join(err, countErr)
	}
	return page{Template: "event", Title: display.Line(entry.EventType), Tab: "events", Data: struct {
		outbox.Entry
		Text        string
		Cut         bool
		Can         actions
		Behind      table
		BehindTotal outbox.Count
		BehindLink  template.URL
	}{
		entry, readable(entry.Payload), len(entry.Payload) > longestPayload, d.actionsFor(entry.State),
		table{Scope: in, Entries: waiting.Entries}, total, in.List(behind, outbox.Waiting),
	}}, err
}

// readable indents JSON without decoding it, so that no number is rounded.
func readable(payload []byte) string {
	payload = payload[:min(len(payload), longestPayload)]
	// Indenting deep nesting would take the square of its size.
	if shallow := bytes.Count(payload, []byte("["))+bytes.Count(payload, []byte("{")) < 500; shallow {
		var indented bytes.Buffer
		if json.Indent(&indented, payload, "", "  ") == nil {
			payload = indented.Bytes()
		}
	}
	return display.Block(string(payload))
}
