package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
)

func (a *app) unsubscribe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unsubscribe --group NAME TOPIC...",
		Short: "Stop delivering topics to a consumer group that gets them from local://",
		Long: `Stop delivering topics to a consumer group that gets them from local://.

The group keeps the events that it has. A consumer that starts with a handler for
the topic subscribes again. If no group is left, the outbox holds the topic's events.`,
		Example: "  gormbox unsubscribe --group books orders refunds",
	}
	cmd.Flags().Var((*name)(&a.scope.Group), "group", "the consumer group's `NAME`")
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		if a.scope.Group == "" || len(topics) == 0 || slices.ContainsFunc(topics, blank) {
			return usageError("name the group with --group, and then its topics")
		}
		if err := refuseBlanks(cmd, nil); err != nil {
			return err
		}
		return a.withStore(a.unsubscribeFrom)(cmd, slices.Compact(slices.Sorted(slices.Values(topics))))
	}
	return cmd
}

func (a *app) unsubscribeFrom(ctx context.Context, store *dialects.Store, topics []string) error {
	group := a.scope.Group
	if _, err := store.Group(ctx, group); err != nil {
		return err
	}
	ended, unknown := []string{}, []string{}
	for _, topic := range topics {
		subscribed, err := store.Unsubscribe(ctx, group, topic)
		switch {
		case err != nil:
			return fmt.Errorf("stopped after the topics %q: %w", ended, err)
		case subscribed:
			ended = append(ended, topic)
		default:
			unknown = append(unknown, topic)
		}
	}
	if err := a.printUnsubscribed(ended); err != nil || len(unknown) == 0 {
		return err
	}
	return exitError{fmt.Errorf("the group %s has no subscription to %q on local://; one on a broker is ended there", group, unknown), exitNotFound}
}

func (a *app) printUnsubscribed(topics []string) error {
	if a.json {
		return a.printJSON(map[string]any{"group": a.scope.Group, "unsubscribed": topics})
	}
	for _, topic := range topics {
		if _, err := fmt.Fprintf(a.stdout, "The group %s no longer gets the topic %s.\n", a.scope.Group, display.Line(topic)); err != nil {
			return err
		}
	}
	return nil
}
