package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) migrate() *cobra.Command {
	var (
		printOnly bool
		from      int
	)
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Create or upgrade the outbox's tables",
		Example: "  gormbox migrate --database postgres://app@localhost/shop\n  gormbox migrate --database postgres:// --print",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.open(true)
			switch {
			case err != nil:
				return err
			case printOnly && a.json:
				return a.printJSON(map[string]string{"sql": store.MigrationSQL(from)})
			case printOnly:
				_, err = fmt.Fprint(a.stdout, store.MigrationSQL(from))
				return err
			}
			if err := store.Migrate(cmd.Context()); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]bool{"up_to_date": true})
			}
			_, err = fmt.Fprintln(a.stdout, "The outbox's tables are up to date.")
			return err
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the SQL for your own migration tool, without connecting")
	cmd.Flags().IntVar(&from, "from", 0, "with --print, the schema version that the database has")
	return cmd
}
