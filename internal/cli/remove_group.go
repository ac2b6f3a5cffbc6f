package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/outbox"
)

func (a *app) removeGroup() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove-group NAME", Short: "Remove a retired consumer group, with its subscriptions on local:// and all its events", Args: cobra.ExactArgs(1),
	}
	a.addConsent(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if blank(args[0]) {
			return usageError("the group's name is empty")
		}
		if err := refuseBlanks(cmd, nil); err != nil {
			return err
		}
		return a.withStore(a.removeNamedGroup)(cmd, args)
	}
	return cmd
}

func (a *app) removeNamedGroup(ctx context.Context, store *dialects.Store, args []string) error {
	name := args[0]
	group, err := store.Group(ctx, name)
	if err != nil {
		return err
	}
	status, err := group.Status(ctx)
	if err != nil {
		return err
	}
	if len(status.Forwarders) > 0 { // The store refuses too, but only after the question.
		return fmt.Errorf("the group %s has consumers that run; stop them first: %q", name, status.Forwarders)
	}
	total, byState := tally(display.Scope{Group: name}, status.Counts)
	if a.dryRun {
		return a.reportRemoval("Would remove", name, total, byState)
	}
	if err := a.confirm(ctx, fmt.Sprintf("remove the group %s and its %s%s for good?", name, eventCount(total), byState)); err != nil {
		return err
	}
	removed, err := store.RemoveGroup(ctx, name)
	if err != nil {
		return fmt.Errorf("stopped after %d events: %w", removed, err)
	}
	return a.reportRemoval("Removed", name, outbox.Count{N: int64(removed)}, "")
}

func (a *app) reportRemoval(verb, group string, total outbox.Count, byState string) error {
	if a.json {
		return a.printJSON(map[string]any{"group": group, "events": total.N, "estimated": total.Estimated, "dry_run": a.dryRun})
	}
	return a.printTable([]string{fmt.Sprintf("%s the group %s and its %s%s.", verb, group, eventCount(total), byState)})
}
