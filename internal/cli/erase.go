package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/lookup"
	"github.com/gormbox/gormbox/outbox"
)

func (a *app) erase() *cobra.Command {
	var key outbox.Key
	cmd := &cobra.Command{
		Use: "erase TYPE/ID", Short: "Remove all events of an aggregate, in every state, from the outbox and all groups", Args: cobra.MaximumNArgs(1),
		Example: "  gormbox erase customers/17 --dry-run\n  gormbox erase --aggregate-type shop/customer --aggregate-id 17",
	}
	cmd.Flags().Var((*name)(&key.Type), "aggregate-type", "the exact type, in place of TYPE/ID")
	cmd.Flags().Var((*name)(&key.ID), "aggregate-id", "the exact ID, in place of TYPE/ID")
	a.addConsent(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		keys := []outbox.Key{key}
		if len(args) > 0 {
			if strings.Count(args[0], "/") > lookup.MaxSlashes {
				return usageError("with so many slashes it is unclear where the type ends; give --aggregate-type and --aggregate-id")
			}
			keys = exactKeys(args[0])
		}
		if byFlags := key != (outbox.Key{}); byFlags == (len(args) > 0) || len(keys) == 0 {
			return usageError("name one aggregate, either as TYPE/ID with neither part empty, or with --aggregate-type and --aggregate-id")
		}
		if err := refuseBlanks(cmd, nil); err != nil {
			return err
		}
		return a.withStore(func(ctx context.Context, store *dialects.Store, _ []string) error {
			return a.eraseOneOf(ctx, store, keys)
		})(cmd, nil)
	}
	return cmd
}

// exactKeys returns the aggregates that are written as text. A near spelling may be another person's, and an empty part an unset variable.
func exactKeys(text string) []outbox.Key {
	return slices.DeleteFunc(lookup.Keys(text), func(key outbox.Key) bool {
		return blank(key.Type) || blank(key.ID) || key.Type+"/"+key.ID != text && display.Key(key) != text
	})
}

// share is how many of an aggregate's events the outbox or a group has.
type share struct {
	Group  string `json:"group,omitempty"`
	Events int64  `json:"events"`
	// byState is from [tally].
	byState string
}

func (a *app) eraseOneOf(ctx context.Context, store *dialects.Store, keys []outbox.Key) error {
	sources, err := lookup.Sources(ctx, store)
	if err != nil {
		return err
	}
	key, shares, err := onlyStored(ctx, sources, keys)
	if err != nil {
		return err
	}
	if a.dryRun {
		return a.reportErasure("Would erase", key, shares)
	}
	if err := a.confirm(ctx, "erase "+describeErasure(key, shares)+" for good?"); err != nil {
		return err
	}
	var erased []share
	for _, source := range sources { // The outbox is first, so that it cannot refill a group.
		n, err := source.Admin.Erase(ctx, key)
		if n > 0 {
			erased = append(erased, share{Group: source.Group, Events: int64(n)})
		}
		if err != nil {
			return fmt.Errorf("stopped in the %s after %s; run it again: %w", placeOf(source.Scope), describeErasure(key, erased), err)
		}
	}
	return a.reportErasure("Erased", key, erased)
}

// onlyStored returns the one key that has events, and where they are.
func onlyStored(ctx context.Context, sources []lookup.Source, keys []outbox.Key) (stored outbox.Key, shares []share, _ error) {
	var choices []string
	for _, key := range keys {
		found, err := sharesOf(ctx, sources, key)
		if err != nil {
			return stored, nil, err
		}
		if len(found) > 0 {
			stored, shares = key, found
			choices = append(choices, "--aggregate-type "+shellWord(key.Type)+" --aggregate-id "+shellWord(key.ID))
		}
	}
	switch len(choices) {
	case 0:
		return stored, nil, exitError{fmt.Errorf("no event is stored for exactly %s; gormbox find also looks for other spellings", display.Key(keys[0])), exitNotFound}
	case 1:
		return stored, shares, nil
	}
	return stored, nil, usageError("that names %d aggregates, so nothing was changed; choose one with\n  %s", len(choices), strings.Join(choices, "\n  "))
}

// sharesOf goes through the lists: a count can be an estimate, and takes an empty type or ID for any.
func sharesOf(ctx context.Context, sources []lookup.Source, key outbox.Key) (shares []share, _ error) {
	for _, source := range sources {
		counts := map[outbox.State]outbox.Count{}
		for _, state := range outbox.StoredStates() {
			for cursor, more := int64(0), true; more; more = cursor != 0 {
				page, err := source.Admin.List(ctx, outbox.Filter{State: state, Key: key}, cursor, maxPage)
				if err != nil {
					return nil, err
				}
				own := lookup.OnlyOf(key, page.Entries)
				counts[state], cursor = outbox.Count{N: counts[state].N + int64(len(own))}, page.Next
			}
		}
		if total, byState := tally(source.Scope, counts); total.N > 0 {
			shares = append(shares, share{source.Group, total.N, byState})
		}
	}
	return shares, nil
}

func totalOf(shares []share) (total outbox.Count) {
	for _, s := range shares {
		total.N += s.Events
	}
	return total
}

func describeErasure(key outbox.Key, shares []share) string {
	text, separator := eventCount(totalOf(shares))+" of "+display.Key(key), ": "
	for _, s := range shares {
		text += separator + display.Count(outbox.Count{N: s.Events}) + " in the " + placeOf(display.Scope{Group: s.Group}) + s.byState
		separator = ", "
	}
	return text
}

func (a *app) reportErasure(verb string, key outbox.Key, shares []share) error {
	if a.json {
		return a.printJSON(map[string]any{
			"aggregate_type": key.Type, "aggregate_id": key.ID, "events": totalOf(shares).N, "places": append([]share{}, shares...), "dry_run": a.dryRun,
		})
	}
	return a.printTable([]string{verb + " " + describeErasure(key, shares) + "."})
}
