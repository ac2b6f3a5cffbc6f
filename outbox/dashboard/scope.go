package dashboard

import (
	"context"
	"html/template"
	"net/http"
	"net/url"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// scope is what a request is about: the outbox, or the consumer group that its URL names.
type scope struct {
	display.Scope
	admin outbox.Admin
}

// scopeOf returns the outbox for the empty name.
func (d *Dashboard) scopeOf(ctx context.Context, group string) (scope, error) {
	if group == "" {
		return scope{admin: d.admin}, nil
	}
	groups, ok := d.admin.(outbox.Groups)
	if !ok {
		return scope{}, problem{http.StatusNotFound, "This dashboard shows no consumer groups."}
	}
	admin, err := groups.Group(ctx, group)
	return scope{display.Scope{Group: group}, admin}, err
}

// Link leads to a view of the same scope. The empty view is the overview, which also takes the forms.
func (s scope) Link(view string) template.URL { return s.link(url.Values{"view": {view}}) }

func (s scope) link(values url.Values) template.URL {
	values.Set("group", s.Group)
	for name := range values {
		if values.Get(name) == "" {
			values.Del(name)
		}
	}
	return template.URL("?" + values.Encode())
}
