package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/lookup"
)

// What a lookup says when it has left events out.
const (
	overLimit     = "There may be more events than --limit shows."
	overTimeLimit = "Not all events were searched in time: add --time-limit 0."
)

// lookupWork is the part of a lookup that differs from subcommand to subcommand.
type lookupWork func(ctx context.Context, sources []lookup.Source, text string, limits lookup.Limits) error

// asLookup makes cmd look its argument up in the outbox and all groups, or in the group of --group.
func (a *app) asLookup(cmd *cobra.Command, limit int, work lookupWork) *cobra.Command {
	timeLimit := duration(500 * time.Millisecond)
	cmd.Args = cobra.ExactArgs(1)
	a.addGroup(cmd)
	cmd.Flags().IntVar(&limit, "limit", limit, "the most events of each state, up to 10,000")
	cmd.Flags().Var(&timeLimit, "time-limit", "when to stop searching a large table; 0 is never")
	cmd.RunE = a.withStore(func(ctx context.Context, store *dialects.Store, args []string) error {
		if blank(args[0]) {
			return usageError("the text to look for is empty")
		}
		if limit < 1 || limit > maxPage {
			return usageError("--limit must be from 1 to 10,000")
		}
		admin, err := a.admin(ctx, store)
		if err != nil {
			return err
		}
		sources := []lookup.Source{{Scope: a.scope, Admin: admin}}
		if a.scope.Group == "" {
			sources, err = lookup.Sources(ctx, store)
		}
		if err != nil {
			return err
		}
		limits := lookup.Limits{Events: limit}
		if timeLimit > 0 {
			limits.Until = time.Now().Add(time.Duration(timeLimit))
		}
		return work(ctx, sources, args[0], limits)
	})
	return cmd
}

func (a *app) find() *cobra.Command {
	return a.asLookup(&cobra.Command{
		Use: "find TEXT", Short: "Find events of any state, in the outbox and all groups, by ID, aggregate, event type or topic",
		Example: "  gormbox find orders/D-137\n  gormbox find order.paid --group books",
	}, 20, a.search)
}

func (a *app) search(ctx context.Context, sources []lookup.Source, text string, limits lookup.Limits) error {
	result, err := lookup.Search(ctx, sources, text, "", limits)
	if err != nil {
		return err
	}
	more := slices.ContainsFunc(result.Matches, func(m lookup.Match) bool { return m.More })
	found, rows := []entryJSON{}, [][]string{{"WHERE", "STATE", "ID", "EVENT", "AGGREGATE", "TOPIC", "STORED", "ERROR"}}
	for _, match := range result.Matches {
		for _, e := range match.Entries {
			out := jsonOf(e)
			out.Group = match.Source.Group
			found = append(found, out)
			rows = append(rows, []string{
				placeOf(match.Source.Scope), match.Source.State(e.State), e.ID, nameCell(e.EventType), display.Key(e.Key),
				nameCell(e.Topic), display.Time(e.StoredAt), fmt.Sprintf("%.100s", e.LastError),
			})
		}
	}
	switch {
	case a.json:
		err = a.printJSON(map[string]any{"events": found, "more": more, "timed_out": result.Resume != ""})
	case len(found) > 0:
		err = a.printTable(rows...)
	}
	return errors.Join(err, a.endLookup(text, len(found) > 0, more, result.Resume != ""))
}

// endLookup says what was left out. Only a search that has looked everywhere can say that there is no such event.
func (a *app) endLookup(text string, found, more, timedOut bool) error {
	switch {
	case !found && (timedOut || more):
		return fmt.Errorf("found nothing for %q, but did not search all events: add --time-limit 0, or raise --limit", text)
	case !found:
		return exitError{fmt.Errorf("found no event for %q; delivered events are kept only for a retention period", strings.TrimSpace(text)), exitNotFound}
	}
	if more {
		fmt.Fprintln(a.stderr, overLimit)
	}
	if timedOut {
		fmt.Fprintln(a.stderr, overTimeLimit)
	}
	return nil
}

func placeOf(scope display.Scope) string {
	if scope.Group == "" {
		return "outbox"
	}
	return "group " + scope.Group
}
