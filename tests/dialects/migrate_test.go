package dialects_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

func unmigrated(t *testing.T, d testenv.Database) testenv.Outbox {
	db := d.Open(t)
	store, err := dialects.New(db, d.Dialect(), dialects.Config{})
	require.NoError(t, err)
	return testenv.Outbox{Store: store, DB: db}
}

func TestTenMigrateAtOnce(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := unmigrated(t, d)
		require.NoError(t, o.DB.Ping()) // SQLite switches its journal mode once.
		var all errgroup.Group
		for range 10 {
			store := unmigrated(t, d)
			all.Go(func() error { return store.Migrate(t.Context()) })
		}
		require.NoError(t, all.Wait())
		require.NoError(t, o.Check(t.Context()))
	})
}

func TestInterruptedMigrationResumes(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := unmigrated(t, d)
		_, err := o.DB.Exec("CREATE TABLE outbox_partitions (obstacle INTEGER)")
		require.NoError(t, err)
		require.Error(t, o.Migrate(t.Context()))
		require.ErrorIs(t, o.Check(t.Context()), outbox.ErrIncompatible)

		_, err = o.DB.Exec("DROP TABLE outbox_partitions")
		require.NoError(t, err)
		require.NoError(t, o.Migrate(t.Context()))
		require.NoError(t, o.Put(t.Context(), testenv.Event("1", "x")))
	})
}

func TestPrintedMigrationIsComplete(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := unmigrated(t, d)
		for statement := range strings.SplitSeq(strings.TrimSuffix(o.MigrationSQL(0), ";\n\n"), ";\n") {
			_, err := o.DB.Exec(statement)
			require.NoError(t, err)
		}
		require.NoError(t, o.Check(t.Context()))
		require.Empty(t, o.MigrationSQL(3))
	})
}

func TestNewerSchema(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		o := d.Outbox(t)
		_, err := o.DB.Exec("INSERT INTO outbox_migrations VALUES (98, 1)")
		require.NoError(t, err)
		require.NoError(t, o.Migrate(t.Context()))
		_, err = o.DB.Exec("INSERT INTO outbox_migrations VALUES (99, 99)")
		require.NoError(t, err)
		require.ErrorContains(t, o.Migrate(t.Context()), "upgrade gormbox")
	})
}

func TestMigrationGivesWayWhileADumpHoldsATable(t *testing.T) {
	for _, kind := range []testenv.Kind{testenv.Postgres, testenv.MySQL, testenv.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			o := testenv.NewDatabase(t, kind).Outbox(t)
			for _, undo := range []string{"DELETE FROM outbox_migrations WHERE version >= 2", "ALTER TABLE outbox_forwarders DROP COLUMN cut_off"} {
				_, err := o.DB.Exec(undo)
				require.NoError(t, err)
			}
			read := func(on storeaccess.Executor) {
				ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
				defer cancel()
				_, err := on.ExecContext(ctx, "SELECT COUNT(*) FROM outbox_forwarders")
				require.NoError(t, err)
			}
			dump, err := o.DB.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			read(dump)
			migrated := make(chan error, 1)
			go func() { migrated <- o.Migrate(t.Context()) }()
			for range 10 {
				time.Sleep(100 * time.Millisecond)
				read(o.DB)
			}
			require.Empty(t, migrated)
			require.NoError(t, dump.Rollback())
			require.NoError(t, <-migrated)
		})
	}
}
