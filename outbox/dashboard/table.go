package dashboard

import (
	"context"

	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
)

// table is a list of events.
type table struct {
	Scope scope
	Rows  []row
	// Back is the query of the page to return to after an action on one of them.
	Back string
	// Selectable gives each a box to tick.
	Selectable bool
}

type row struct {
	outbox.Entry
	// Blocker is what the event waits for, or nil.
	Blocker *outbox.Entry
}

// tableOf looks up what blocks the waiting events.
func tableOf(ctx context.Context, in scope, entries []outbox.Entry, back string) (table, error) {
	blockers, err := lookup.Blockers(ctx, in.Source, entries)
	t := table{Scope: in, Back: back}
	for i, entry := range entries {
		t.Rows = append(t.Rows, row{entry, blockers[i]})
	}
	return t, err
}
