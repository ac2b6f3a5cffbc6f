package dashboard

import (
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
)

const (
	// lookupTime leaves the rest of a second to the queries that have begun.
	lookupTime = 400 * time.Millisecond
	matchSize  = 10
)

// match is a part of a search's result.
type match struct {
	State outbox.State
	Table table
	More  bool
	List  template.URL
}

func (d *Dashboard) search(r *http.Request, in scope) (page, error) {
	ctx, query := r.Context(), r.URL.Query()
	limits := lookup.Limits{Events: matchSize, Until: time.Now().Add(lookupTime)}
	var data struct {
		Blank, Resumed bool
		Matches        []match
		Next           template.URL
	}
	p := page{Template: "search", Title: "Search", Query: query.Get("q"), Data: &data}
	data.Blank, data.Resumed = strings.TrimSpace(p.Query) == "", query.Has("resume")
	if data.Blank {
		return p, nil
	}
	sources, err := lookup.Sources(ctx, d.admin)
	if err != nil {
		return p, err
	}
	result, err := lookup.Search(ctx, sources, p.Query, query.Get("resume"), limits)
	if err != nil {
		return p, err
	}
	for _, found := range result.Matches {
		of := scope{found.Source}
		rows, err := tableOf(ctx, of, found.Entries, query.Encode())
		if err != nil {
			return p, err
		}
		data.Matches = append(data.Matches, match{found.Filter.State, rows, found.More, of.List(criteriaFor(found.Filter), found.Filter.State)})
	}
	if result.Resume != "" {
		query.Set("resume", result.Resume)
		data.Next = in.link(query)
	}
	return p, nil
}
