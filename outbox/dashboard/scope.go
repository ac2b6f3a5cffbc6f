package dashboard

import (
	"context"
	"html/template"
	"net/http"
	"net/url"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
)

// scope is what a request is about: the outbox, or the consumer group that its URL names.
type scope struct{ lookup.Source }

// scopeNamed is good for links only.
func scopeNamed(group string) scope { return scope{lookup.Source{Scope: display.Scope{Group: group}}} }

// scopeOf returns the outbox for the empty name.
func (d *Dashboard) scopeOf(ctx context.Context, group string) (scope, error) {
	if group == "" {
		return scope{lookup.Source{Admin: d.admin}}, nil
	}
	groups, ok := d.admin.(outbox.Groups)
	if !ok {
		return scope{}, problem{http.StatusNotFound, "This dashboard shows no consumer groups."}
	}
	admin, err := groups.Group(ctx, group)
	return scope{lookup.Source{Scope: display.Scope{Group: group}, Admin: admin}}, err
}

// Link leads to a view of the same scope. The empty view is the overview, which also takes the forms.
func (s scope) Link(view string) template.URL { return s.link(url.Values{"view": {view}}) }

// Event links to an event's page. After an action there, the browser goes to the page whose query is back.
func (s scope) Event(entry outbox.Entry, back string) template.URL {
	return s.link(url.Values{"view": {"event"}, "event": {encodeEntry(entry)}, "back": {back}})
}

// Search links to a search in all states.
func (s scope) Search(text string) template.URL {
	return s.link(url.Values{"view": {"search"}, "q": {text}})
}

// pageAt links to the page with a query. Whatever that holds, the link stays on the dashboard.
func pageAt(query string) template.URL {
	values, _ := url.ParseQuery(query) // It keeps the readable parts.
	return template.URL("?" + values.Encode())
}

func (s scope) link(values url.Values) template.URL {
	values.Set("group", s.Group)
	for name := range values {
		if values.Get(name) == "" {
			values.Del(name)
		}
	}
	return template.URL("?" + values.Encode())
}
