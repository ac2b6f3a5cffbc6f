package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

// addFilter adds the flags that choose events among states, of which the first is the default.
func (a *app) addFilter(cmd *cobra.Command, states ...outbox.State) func() (outbox.Filter, error) {
	a.addGroup(cmd)
	filter, flags := outbox.Filter{State: states[0]}, cmd.Flags()
	flags.Var((*name)(&filter.Key.Type), "aggregate-type", "only events of this aggregate type")
	flags.Var((*name)(&filter.Key.ID), "aggregate-id", "only events of this aggregate ID")
	flags.Var((*name)(&filter.EventType), "event-type", "only events with this name")
	flags.Var((*name)(&filter.Topic), "topic", "only events of this topic")
	if slices.Contains(states, outbox.Dead) {
		flags.Var((*name)(&filter.Cause), "cause", "only events whose error has this pattern, as \"dead causes\" prints it")
	}
	flags.Var((*instant)(&filter.Since), "since", "only events from this time on: 2027-01-31 14:00 (UTC), or 2h for that long ago")
	flags.Var((*instant)(&filter.Until), "until", "only events before this time")
	if len(states) > 1 {
		flags.Var((*name)(&filter.State), "state", fmt.Sprint("one of ", states))
		_ = cmd.RegisterFlagCompletionFunc("state", // It fails only for an unknown flag.
			cobra.FixedCompletions(strings.Fields(strings.Trim(fmt.Sprint(states), "[]")), cobra.ShellCompDirectiveNoFileComp))
	}
	return func() (outbox.Filter, error) {
		filter.State = outbox.State(strings.ToLower(strings.TrimSpace(string(filter.State))))
		if filter.State == display.Handled {
			filter.State = outbox.Delivered
		}
		if !slices.Contains(states, filter.State) {
			return filter, usageError("--state must be one of %v", states)
		}
		if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
			return filter, usageError("--since must be before --until")
		}
		return filter, nil
	}
}

// choice is the events that match a filter in one of some states. If there are IDs, it is only those.
type choice struct {
	filter outbox.Filter
	states []outbox.State
	ids    []string
}

// undelivered stands for the state of events that are not all in the same.
const undelivered outbox.State = "undelivered"

// selectEvents returns the events that match now, each once, and their state. Each ID must be found.
func (a *app) selectEvents(ctx context.Context, admin outbox.Admin, chosen choice) (selected outbox.Selection, state outbox.State, err error) {
	filter := chosen.filter
	if len(chosen.ids) == 0 {
		selected, err = admin.Select(ctx, filter, math.MaxInt)
		return selected, filter.State, err
	}
	seen, foundIn := map[outbox.Mark]bool{}, []outbox.State{}
	for _, filter.ID = range chosen.ids {
		var found outbox.Selection
		for _, filter.State = range chosen.states {
			marks, err := admin.Select(ctx, filter, math.MaxInt)
			if err != nil {
				return nil, "", err
			}
			if len(marks) > 0 {
				found, foundIn = append(found, marks...), append(foundIn, filter.State)
			}
		}
		if len(found) == 0 {
			return nil, "", fmt.Errorf("%w: %s is not among the %s", outbox.ErrNotFound, filter.ID, a.scope.Events(0, commonState(chosen.states)))
		}
		for _, mark := range found {
			if !seen[mark] {
				seen[mark] = true
				selected = append(selected, mark)
			}
		}
	}
	return selected, commonState(foundIn), nil
}

func commonState(states []outbox.State) outbox.State {
	if slices.Min(states) != slices.Max(states) {
		return undelivered
	}
	return states[0]
}
