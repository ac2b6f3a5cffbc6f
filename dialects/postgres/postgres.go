// Package postgres is the dialect of Postgres 13 and later. It works with any database/sql driver.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// Dialect returns the dialect, for [dialects.New].
func Dialect() dialects.Dialect { return &dialect }

var dialect = sqldialect.Dialect{
	Name:         "postgres",
	Partitions:   64,
	Quote:        `"`,
	Numbered:     true,
	MaxSet:       10_000,
	HasSchemas:   true,
	HasLog:       true,
	Returning:    true,
	MissingTable: "42P01",
	Macros: map[string]string{
		"now":    "statement_timestamp()",
		"epoch":  "'epoch'::timestamptz",
		"after":  "(statement_timestamp() + _::bigint * interval '1 microsecond')",
		"at":     "('epoch'::timestamptz + _::bigint * interval '1 microsecond')",
		"micros": "(date_part('epoch', _) * 1000000)::bigint",
		"bytes":  "_",
		"id":     "_::text",
		// A generated column would cost each INSERT a hundred times what these cost a scan.
		"hash": `(CASE WHEN aggregate_type = '' AND aggregate_id = '' THEN uuid_hash_extended(id, 0)
			ELSE hashtextextended(aggregate_id, hashtext(aggregate_type)) END)`,
		"size":      "(octet_length(payload) + COALESCE(octet_length(metadata), 0))",
		"partition": "(_ & 63)::int",
		"random":    "random()",
		"bigint":    "BIGINT",
		"delete":    "DELETE FROM _",
		"update":    "UPDATE _",
		"claim":     "FOR UPDATE SKIP LOCKED",
		"share":     "FOR SHARE",
		"renew":     "ON CONFLICT (id) DO UPDATE SET expires_at = EXCLUDED.expires_at",
	},
	CheckServer: checkServer,

	Isolation: sql.LevelReadCommitted,
	// A queue's statistics are always wrong, so the planner gets no choice. The timeout frees a frozen forwarder's locks.
	Begin: `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_custom_plan', true),
		set_config('idle_in_transaction_session_timeout', '5s', true)`,
	TunesReads: true,

	// An INSERT takes this lock before it draws from the sequence, and keeps it until its rows are visible.
	Writers: `SELECT COALESCE(string_agg(CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END, ','), '')
		FROM pg_locks WHERE relation = ?::text::regclass AND mode = 'RowExclusiveLock'
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
	Epoch: `(extract(epoch FROM pg_postmaster_start_time())::text || '/' || pg_relation_filenode(?::text::regclass))`,

	LockMigrations:   []string{"BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT pg_advisory_xact_lock(hashtext('gormbox'))"},
	UnlockMigrations: "COMMIT",
	Migrations:       []sqldialect.Migration{{Statements: version1, OldestReader: 1}},
}

func checkServer(ctx context.Context, db *sql.DB) error {
	var (
		version int
		standby bool
	)
	err := db.QueryRowContext(ctx, "SELECT current_setting('server_version_num')::int, pg_is_in_recovery()").Scan(&version, &standby)
	switch {
	case err != nil:
		return err
	case version < 130000:
		return fmt.Errorf("%w: Postgres %d is too old; upgrade to 13 or later", outbox.ErrIncompatible, version/10000)
	case standby: // A failover may cure this.
		return errors.New("outbox: this Postgres is a standby; connect to the primary")
	}
	return nil
}
