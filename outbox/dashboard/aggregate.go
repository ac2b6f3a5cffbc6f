package dashboard

import (
	"context"
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
)

// story is what the outbox or a group holds of an aggregate.
type story struct {
	Table    table
	Blockers []blocker
	Gaps     []gap
}

type blocker struct {
	outbox.Entry
	Can actions
}

// gap leads to the events of a state that a story leaves out.
type gap struct {
	lookup.Gap
	List template.URL
}

// aggregatePage tells an aggregate's stories, the outbox's first.
type aggregatePage struct {
	Criteria criteria
	Stories  []story
	// Found counts their events. If Partial is true, there may be more.
	Found   int
	Partial bool
}

// Aggregate links to an aggregate's page.
func (s scope) Aggregate(key outbox.Key) template.URL {
	return s.link(url.Values{"view": {"aggregate"}, "type": {key.Type}, "key": {key.ID}})
}

func (d *Dashboard) aggregate(r *http.Request, _ scope) (page, error) {
	key := criteriaOf(r.URL.Query()).Key
	data, err := d.storiesOf(r.Context(), key, r.URL.Query().Encode())
	return page{Template: "aggregate", Title: display.Key(key), Data: data}, err
}

func (d *Dashboard) storiesOf(ctx context.Context, key outbox.Key, here string) (aggregatePage, error) {
	limits := lookup.Limits{Events: pageSize, Until: time.Now().Add(lookupTime)}
	data := aggregatePage{Criteria: criteria{Key: key}}
	sources, err := lookup.Sources(ctx, d.admin)
	if err != nil {
		return data, err
	}
	stories, err := lookup.Stories(ctx, sources, key, limits)
	for _, found := range stories {
		in := scope{found.Source}
		told := story{Table: table{Scope: in, Back: here}}
		for _, entry := range found.Entries {
			told.Table.Rows = append(told.Table.Rows, row{entry, found.BlockerOf(entry)})
		}
		for _, entry := range found.Blockers {
			told.Blockers = append(told.Blockers, blocker{entry, d.actionsFor(entry.State)})
		}
		for _, g := range found.Gaps {
			told.Gaps = append(told.Gaps, gap{g, in.List(data.Criteria, g.Filter.State)})
		}
		data.Stories, data.Found = append(data.Stories, told), data.Found+len(found.Entries)
		data.Partial = data.Partial || len(found.Gaps) > 0
	}
	return data, err
}

// erase starts with the outbox, which feeds the groups.
func (d *Dashboard) erase(ctx context.Context, key outbox.Key) (total int, _ error) {
	sources, err := lookup.Sources(ctx, d.admin)
	if err != nil {
		return 0, err
	}
	for _, source := range sources {
		erased, err := source.Admin.Erase(ctx, key)
		total += erased
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
