package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// scopedStatus is the status of the outbox or of a group.
type scopedStatus struct {
	outbox.Status
	scope display.Scope
}

func (s scopedStatus) health() display.Health { return s.scope.HealthOf(s.Status) }

func groupStatuses(ctx context.Context, groups outbox.Groups) ([]scopedStatus, error) {
	names, err := groups.Groups(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the consumer groups: %w", err)
	}
	var statuses []scopedStatus
	for _, name := range names {
		admin, err := groups.Group(ctx, name)
		if err != nil {
			return nil, err
		}
		status, err := admin.Status(ctx)
		if err != nil {
			return nil, fmt.Errorf("the group %s: %w", name, err)
		}
		statuses = append(statuses, scopedStatus{status, display.Scope{Group: name}})
	}
	return statuses, nil
}

// groupVerdict returns a line about the groups that need an operator, if any do.
func groupVerdict(groups []scopedStatus) [][]string {
	var names []string
	for _, group := range groups {
		if group.health().Level == display.Critical {
			names = append(names, group.scope.Group)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return [][]string{{display.TroubledGroups(names) + " See: gormbox status --group " + names[0]}}
}

// groupRows returns a table of the groups, after an empty line.
func groupRows(groups []scopedStatus) [][]string {
	if len(groups) == 0 {
		return nil
	}
	rows := [][]string{nil, {"GROUP", "HEALTH", "CONSUMERS", "BACKLOG", "DEAD", "OLDEST", "SUMMARY"}}
	for _, group := range groups {
		health, oldest := group.health(), "-"
		if group.OldestAge > 0 {
			oldest = display.Age(group.OldestAge)
		}
		rows = append(rows, []string{
			group.scope.Group, health.Level, strconv.Itoa(len(group.Forwarders)),
			display.Count(display.Backlog(group.Status)), display.Count(group.Counts[outbox.Dead]), oldest, health.Summary,
		})
	}
	return rows
}
