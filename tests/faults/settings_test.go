package faults

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/internal/storeaccess"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/tests/testenv"
)

// withSetting returns the database with a session variable on every connection.
func withSetting(d testenv.Database, setting string) testenv.Database {
	separator := "?"
	if strings.Contains(d.URL, "?") {
		separator = "&"
	}
	name, value, _ := strings.Cut(setting, "=")
	d.URL += separator + name + "=" + url.QueryEscape(value)
	return d
}

// passThroughEveryTable fails, holds, delivers, retains and expires events.
func passThroughEveryTable(t *testing.T, o testenv.Outbox, store storeaccess.Holder, events int) {
	sink, mended := refusing(errRefused, firstOfKeyZero)
	messages, want := testenv.Grid(events/4, 4)
	put(t, o, messages...)
	testenv.Relay(t, store, sink, outbox.RelayConfig{Retention: time.Millisecond, MaxBackoff: 100 * time.Millisecond, BatchSize: 200})
	testenv.AwaitCount(t, o, outbox.Waiting, 3)
	mended.Store(true)
	sink.Await(t, len(messages))
	require.Equal(t, want, sink.Payloads())
	testenv.AwaitCount(t, o, outbox.Pending, 0)
	testenv.AwaitCount(t, o, outbox.Delivered, 0)
}

func TestHardenedSessionsWork(t *testing.T) {
	on(t, servers, func(t *testing.T, d testenv.Database) {
		settings := []string{"sql_safe_updates=1", "sql_mode='ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES'", "auto_increment_increment=7", "innodb_lock_wait_timeout=1"}
		if d.Kind == testenv.Postgres {
			settings = []string{"default_transaction_isolation=serializable", "statement_timeout=5s", "lock_timeout=1s", "DateStyle=German", "extra_float_digits=-5", "bytea_output=escape"}
		}
		hardened := d
		for _, setting := range settings {
			hardened = withSetting(hardened, setting)
		}
		passThroughEveryTable(t, d.Outbox(t), hardened.Outbox(t), 20)
	})
}

func TestUserWithTableRightsAloneWorks(t *testing.T) {
	t.Parallel()
	server, name := testenv.Database{Kind: testenv.Postgres, URL: testenv.URL(t, testenv.Postgres)}, testenv.Name("hardened")
	admin := server.Open(t)
	exec(t, admin, "CREATE DATABASE "+name, "CREATE ROLE "+name)
	t.Cleanup(func() { exec(t, admin, "DROP DATABASE "+name+" WITH (FORCE)", "DROP ROLE "+name) })
	server.URL = strings.Replace(server.URL, "/postgres?", "/"+name+"?", 1)
	o := server.Outbox(t)
	exec(t, o.DB, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO "+name, "REVOKE SELECT ON pg_locks FROM PUBLIC")
	passThroughEveryTable(t, o, withSetting(server, "role="+name).Outbox(t), 2000)
}

func refusal(t *testing.T, store storeaccess.Holder) error {
	forwarder := testenv.NewRelay(t, store, &testenv.Sink{}, outbox.RelayConfig{})
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	err := forwarder.Run(ctx)
	require.ErrorIs(t, err, outbox.ErrIncompatible)
	return err
}

func TestUnfitSessionsAreRefused(t *testing.T) {
	on(t, mysqlFamily, func(t *testing.T, d testenv.Database) {
		o, settings := d.Outbox(t), []string{"completion_type=CHAIN", "sql_select_limit=1000", "max_join_size=100000", "binlog_format=STATEMENT", "sql_mode=PAD_CHAR_TO_FULL_LENGTH"}
		if d.Kind == testenv.MariaDB { // It has no binary log.
			settings[3] = "sql_mode=EMPTY_STRING_IS_NULL"
		}
		for _, setting := range settings {
			name, value, _ := strings.Cut(setting, "=")
			if !strings.HasSuffix(value, "0") {
				value = "'" + value + "'"
			}
			require.ErrorContains(t, refusal(t, o.WithPool(withSetting(d, name+"="+value).Open(t))), name)
		}
	})
}

func TestUnfitTablesAreRefusedWithTheirRepair(t *testing.T) {
	on(t, servers, func(t *testing.T, d testenv.Database) {
		o, changes := d.Outbox(t), []string{"ENGINE = MyISAM"}
		if d.Kind == testenv.Postgres {
			changes = []string{"ALTER seq SET CACHE 20", "SET UNLOGGED", "ALTER seq DROP IDENTITY"}
		}
		for _, change := range changes {
			exec(t, o.DB, "ALTER TABLE outbox_events "+change)
			_, repair, _ := strings.Cut(refusal(t, o).Error(), "; run ")
			exec(t, o.DB, repair)
			require.NoError(t, o.Check(t.Context()))
		}
	})
}

func TestOutboxStaysInTheSchemaWhereItWasFound(t *testing.T) {
	on(t, servers, func(t *testing.T, d testenv.Database) {
		tenant := testenv.NewDatabase(t, d.Kind)
		address, err := url.Parse(tenant.URL)
		require.NoError(t, err)
		switchOver := "USE " + strings.TrimPrefix(address.Path, "/")
		if d.Kind == testenv.Postgres {
			switchOver = "SET search_path = " + address.Query().Get("search_path")
		}
		d.Outbox(t)
		decoy := tenant.Outbox(t)

		// This process only writes at first, so it has not migrated.
		db := d.Gorm(t, gorm.Config{})
		pool, err := db.DB()
		require.NoError(t, err)
		pool.SetMaxOpenConns(1)
		require.NoError(t, db.Use(gormplugin.New(gormplugin.Config{})))
		require.NoError(t, db.Exec(switchOver).Error)
		require.NoError(t, gormplugin.EmitAlone(db, outbox.Raw{Name: "pooled"}))
		require.NoError(t, db.Connection(func(conn *gorm.DB) error { return gormplugin.EmitAlone(conn, outbox.Raw{Name: "pinned"}) }))
		testenv.AwaitCount(t, decoy, outbox.Pending, 0)

		store, err := gormplugin.Store(db)
		require.NoError(t, err)
		sink := &testenv.Sink{}
		testenv.Relay(t, store, sink, outbox.RelayConfig{})
		sink.Await(t, 2)
	})
}
