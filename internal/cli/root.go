package cli

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/display"
	"github.com/gormbox/gormbox/internal/dsn"
)

// connectTimeout keeps a dead route from holding a command for minutes.
const connectTimeout = 10 * time.Second

// app is what all subcommands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	database    string
	config      dialects.Config
	json        bool
	scope       display.Scope
	yes, dryRun bool

	started bool // the command line was understood
	db      *sql.DB
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "gormbox",
		Short: "Migrate, forward, inspect and repair a transactional outbox",
		Long: `Migrate, forward, inspect and repair a transactional outbox.

A flag that is not given is read from the environment: --database from
GORMBOX_DATABASE, and so on. That keeps passwords out of the process list.
The flags that choose events, --group, --payload and --yes are never read from there.

Exit codes: 1 failure, 2 wrong usage, 3 over a threshold, 4 no such event,
group or subscription.`,
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := readEnvironment(cmd.Flags())
			a.started = err == nil
			return err
		},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.StringVar(&a.database, "database", "", "postgres://…, mysql://…, sqlite:FILE, or the DSN of a GORM driver")
	flags.StringVar(&a.config.Prefix, "prefix", "outbox_", "the start of the tables' names")
	flags.StringVar(&a.config.Schema, "schema", "", "the schema of the tables, if not the connection's")
	flags.BoolVar(&a.json, "json", false, "write JSON, for scripts")
	root.AddCommand(a.migrate(), a.forward(), a.status(), a.find(), a.aggregate(), a.dead(), a.replay(), a.purge(), a.erase(),
		a.unsubscribe(), a.removeGroup(), a.dashboard(), a.debezium())
	return root
}

// commandLineOnly are the flags that a forgotten variable must not set.
var commandLineOnly = []string{
	"help", "version", "yes", "all", "group", "state", "aggregate-type", "aggregate-id", "event-type", "topic", "cause", "since", "until", "payload",
}

func variableOf(flag string) string {
	return "GORMBOX_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag.Name)
		value := strings.TrimSpace(os.Getenv(variable))
		if value != "" && !flag.Changed && !slices.Contains(commandLineOnly, flag.Name) {
			if invalid := flags.Set(flag.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, invalid))
			}
		}
	})
	return err
}

func (a *app) source() (dsn.Source, error) {
	if strings.TrimSpace(a.database) == "" {
		return dsn.Source{}, usageError("name the database with --database or GORMBOX_DATABASE")
	}
	source, err := dsn.Parse(a.database)
	if err != nil {
		return source, usageError("%w", err)
	}
	a.config.Schema = cmp.Or(a.config.Schema, source.Schema)
	return source, nil
}

// open returns the store without connecting.
func (a *app) open(mayCreate bool) (*dialects.Store, error) {
	source, err := a.source()
	if err != nil {
		return nil, err
	}
	if file := source.File(); file != "" && !mayCreate { // SQLite would make an empty one.
		if _, err := os.Stat(file); err != nil {
			return nil, err
		}
	}
	a.db, err = source.Open()
	if err != nil {
		return nil, err
	}
	a.db.SetMaxOpenConns(8)
	a.db.SetMaxIdleConns(8)
	store, err := dialects.New(a.db, source.Dialect(), a.config)
	if err != nil {
		return nil, usageError("%w", err)
	}
	return store, nil
}

// withStore makes a subcommand that needs a reachable, migrated outbox.
func (a *app) withStore(work func(ctx context.Context, store *dialects.Store, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		store, err := a.open(false)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), connectTimeout)
		defer cancel()
		if err := store.Check(ctx); err != nil {
			return fmt.Errorf("cannot use the database: %w", err)
		}
		return work(cmd.Context(), store, args)
	}
}

func (a *app) logger() *slog.Logger {
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(a.stderr, nil))
}

func (a *app) close() {
	if a.db != nil {
		_ = a.db.Close() // All work is committed.
	}
}
