package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/progress"
	"github.com/gormbox/gormbox/outbox"
)

// bulkAction is a subcommand that changes the events that match.
type bulkAction struct {
	verb, past, short string
	states            []outbox.State
	// statesByID, if set, are searched for events that are named by ID without a state.
	statesByID []outbox.State
	destroys   bool
	apply      func(outbox.Admin, context.Context, outbox.Filter) (int, error)
}

func (a *app) replay() *cobra.Command {
	return a.bulk(bulkAction{
		verb: "replay", past: "Replayed", short: "Send delivered events again, or have a group handle its events again (needs a retention period)",
		states: []outbox.State{outbox.Delivered}, apply: outbox.Admin.Replay,
	})
}

func (a *app) purge() *cobra.Command {
	return a.bulk(bulkAction{
		verb: "purge", past: "Purged", short: "Remove delivered events, or those that a group has handled",
		states: []outbox.State{outbox.Delivered}, apply: outbox.Admin.Purge, destroys: true,
	})
}

func (a *app) bulk(action bulkAction) *cobra.Command {
	var all bool
	cmd := &cobra.Command{Use: action.verb + " [EVENT_ID...]", Short: action.short}
	chosen := a.addFilter(cmd, action.states...)
	cmd.Flags().BoolVar(&all, "all", false, "take every event, without a filter")
	a.addConsent(cmd)
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		filter, err := chosen()
		if err != nil {
			return err
		}
		if err := refuseBlanks(cmd, ids); err != nil {
			return err
		}
		named := len(ids) > 0 || filter != outbox.Filter{State: filter.State}
		switch {
		case named && all:
			return usageError("--all takes every %s; leave out either it, or the IDs and filters", a.scope.Events(1, filter.State))
		case !named && !all && !a.dryRun:
			return usageError("name events by ID, give a filter, or pass --all")
		}
		states := []outbox.State{filter.State}
		if len(ids) > 0 && action.statesByID != nil && !cmd.Flag("state").Changed && filter.Cause == "" {
			states = action.statesByID
		}
		return a.withAdmin(func(ctx context.Context, admin outbox.Admin, ids []string) error {
			if a.dryRun && len(ids) == 0 {
				return a.preview(ctx, admin, action, filter)
			}
			return a.perform(ctx, admin, action, choice{filter, states, ids})
		})(cmd, ids)
	}
	return cmd
}

// refuseBlanks catches an unset shell variable that would widen an action, or turn it on the default outbox.
func refuseBlanks(cmd *cobra.Command, ids []string) error {
	if slices.ContainsFunc(ids, blank) {
		return usageError("an event ID is empty")
	}
	for _, name := range []string{"prefix", "schema"} {
		flag := cmd.Flag(name)
		if flag.Changed && blank(flag.Value.String()) {
			return usageError("--%s is empty; give it a value, or leave it out", name)
		}
		value, isSet := os.LookupEnv(variableOf(name))
		if !flag.Changed && isSet && blank(value) {
			return usageError("%s is empty; give it a value, or unset it", variableOf(name))
		}
	}
	return nil
}

func (a *app) preview(ctx context.Context, admin outbox.Admin, action bulkAction, filter outbox.Filter) error {
	total, err := admin.Count(ctx, filter)
	if err != nil {
		return err
	}
	a.explainNone(total, filter)
	return a.report("Would "+action.verb, total, filter.State, true)
}

// perform changes the events that match before it asks, and none that come to match later.
func (a *app) perform(ctx context.Context, admin outbox.Admin, action bulkAction, chosen choice) error {
	selected, state, err := a.selectEvents(ctx, admin, chosen)
	if err != nil {
		return err
	}
	total := outbox.Count{N: int64(len(selected))}
	a.explainNone(total, chosen.filter)
	if a.dryRun {
		return a.report("Would "+action.verb, total, state, true)
	}
	if action.destroys && total.N > 0 {
		if err := a.confirm(ctx, fmt.Sprintf("%s %s for good?", action.verb, a.events(total, state))); err != nil {
			return err
		}
	}
	bar, filter, done := a.progressBar(total), chosen.filter, 0
	filter.Only = &selected
	for _, filter.State = range chosen.states { // An event may have moved on to another of them.
		n, err := action.apply(admin, progress.With(ctx, func(n int) { _ = bar.Set(done + n) }), filter)
		done += n
		if err != nil {
			return errors.Join(fmt.Errorf("stopped after %d events: %w", done, err), bar.Clear())
		}
		if done == len(selected) {
			break
		}
	}
	return errors.Join(bar.Finish(), a.report(action.past, outbox.Count{N: int64(done)}, state, false))
}

// explainNone warns that a name may be misspelled, if nothing matches it.
func (a *app) explainNone(total outbox.Count, filter outbox.Filter) {
	hasName := cmp.Or(filter.Key.Type, filter.Key.ID, filter.EventType, filter.Topic, filter.Cause) != ""
	if total.N == 0 && hasName && !a.json {
		fmt.Fprintln(a.stderr, "Nothing matches. Names and causes are compared exactly; gormbox find and gormbox dead causes show their spelling.")
	}
}

func (a *app) events(count outbox.Count, state outbox.State) string {
	return display.Count(count) + " " + a.scope.Events(count.N, state)
}

func (a *app) report(verb string, count outbox.Count, state outbox.State, dryRun bool) error {
	if a.json {
		return a.printJSON(struct {
			Events    int64 `json:"events"`
			Estimated bool  `json:"estimated"`
			DryRun    bool  `json:"dry_run"`
		}{count.N, count.Estimated, dryRun})
	}
	_, err := fmt.Fprintf(a.stdout, "%s %s.\n", verb, a.events(count, state))
	return err
}

// progressBar shows only on a terminal, and only for more than a batch or two.
func (a *app) progressBar(total outbox.Count) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total.N, 1),
		progressbar.OptionSetVisibility(total.N > 5000 && isTerminal(a.stderr)), progressbar.OptionSetWriter(a.stderr),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
