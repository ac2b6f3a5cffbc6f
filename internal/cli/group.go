package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/outbox"
)

// addGroup adds the flag that turns a subcommand from the outbox to a consumer group.
func (a *app) addGroup(cmd *cobra.Command) {
	cmd.Flags().Var((*name)(&a.scope.Group), "group", "work on the consumer group `NAME`, and not on the outbox")
}

// admin returns the group of --group, or else the outbox.
func (a *app) admin(ctx context.Context, store *dialects.Store) (outbox.Admin, error) {
	if a.scope.Group == "" {
		return store, nil
	}
	return store.Group(ctx, a.scope.Group)
}

// withAdmin makes a subcommand that works on the outbox or on a group.
func (a *app) withAdmin(work func(ctx context.Context, admin outbox.Admin, args []string) error) func(*cobra.Command, []string) error {
	return a.withStore(func(ctx context.Context, store *dialects.Store, args []string) error {
		admin, err := a.admin(ctx, store)
		if err != nil {
			return err
		}
		return work(ctx, admin, args)
	})
}
