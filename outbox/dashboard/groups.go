package dashboard

import (
	"context"
	"slices"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// groupsAtOnce is how many groups one overview counts. The others show their last sample, and take turns.
const groupsAtOnce = 10

// sampleGroups returns the names of all groups, and samples those whose turn it is.
func (d *Dashboard) sampleGroups(ctx context.Context) ([]string, error) {
	groups, ok := d.admin.(outbox.Groups)
	if !ok {
		return nil, nil
	}
	names, err := groups.Groups(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range d.history.stalest(names, groupsAtOnce) {
		in, err := d.scopeOf(ctx, name)
		if err != nil {
			return names, err
		}
		if _, err := d.status(ctx, in); err != nil {
			return names, err
		}
	}
	return names, nil
}

// groupList is the overview's table of consumer groups.
type groupList struct {
	Rows []groupRow
	// Trouble is a sentence about those that need an operator.
	Trouble string
	// Failed does not fail the page, which is first of all the outbox's.
	Failed bool
}

type groupRow struct {
	Scope scope
	// Last is zero until the group has had its turn.
	Last latest
}

// listGroups puts those that need an operator first.
func (d *Dashboard) listGroups(ctx context.Context) groupList {
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	names, err := d.sampleGroups(ctx)
	if err != nil {
		d.logFailure(err)
	}
	var (
		first, rest []groupRow
		troubled    []string
	)
	for _, name := range names {
		row := groupRow{scopeNamed(name), d.history.latestOf(name)}
		if row.Last.Health.Level == display.Critical {
			first, troubled = append(first, row), append(troubled, name)
		} else {
			rest = append(rest, row)
		}
	}
	return groupList{slices.Concat(first, rest), display.TroubledGroups(troubled), err != nil}
}
