// Package postgres is the dialect of Postgres 13 and later. It works with any database/sql driver.
package postgres

import (
	"context"
	"database/sql"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/sqldialect"
)

// Dialect returns the dialect, for [dialects.New].
func Dialect() dialects.Dialect { return &dialect }

var dialect = sqldialect.Dialect{
	Name:          "postgres",
	Partitions:    sqldialect.MaxPartitions,
	Quote:         `"`,
	Numbered:      true,
	MaxSet:        10_000,
	StrictColumns: true,
	HashesIDs:     true,
	HasLog:        true,
	Returning:     true,
	LockTimeout:   "55P03",
	MissingTable:  "42P01",
	Macros: map[string]string{
		"now":   "statement_timestamp()",
		"epoch": "'epoch'::timestamptz",
		"after": "(statement_timestamp() + _::bigint * interval '1 microsecond')",
		"at":    "('epoch'::timestamptz + _::bigint * interval '1 microsecond')",
		"micros": `(CASE WHEN _ >= '9999-12-31 23:59:59+00' THEN {latest} WHEN _ <= '0001-01-01 00:00:00+00' THEN {earliest}
			ELSE (date_part('epoch', _) * 1000000)::bigint END)`,
		"text": `(SELECT CASE WHEN getdatabaseencoding() = 'UTF8' THEN convert_from(utf8, 'UTF8') ELSE encode(utf8, 'escape') END
			FROM (SELECT _::bytea AS utf8) given)`,
		"idhash": "uuid_hash_extended(id, 0)",
		"stamp":  "{idhash}",
		"bytes":  "_",
		"id":     "_",
		// A generated column would cost each INSERT a hundred times what these cost a scan.
		"hash": `(CASE WHEN aggregate_type = '' AND aggregate_id = '' THEN {idhash}
			ELSE hashtextextended(aggregate_id, hashtext(aggregate_type)) END)`,
		"size":      "(octet_length(payload) + COALESCE(octet_length(metadata), 0))",
		"partition": "(_ & {lastpartition})::int",
		"queue":     retryQueue,
		"bykey":     "",
		"byqueue":   "",
		"bigint":    "BIGINT",
		"delete":    "DELETE FROM _",
		"update":    "UPDATE _",
		"claim":     "FOR UPDATE SKIP LOCKED",
		"readonly":  "(current_setting('transaction_read_only') = 'on')",
		"renew":     "ON CONFLICT (id) DO UPDATE SET expires_at = EXCLUDED.expires_at, cut_off = EXCLUDED.cut_off",
		"misdated":  "FALSE",
		"idlelimit": `CASE WHEN current_setting('idle_in_transaction_session_timeout') <> '0' THEN TRUE
			ELSE set_config('idle_in_transaction_session_timeout', _::bigint::text, TRUE) <> '' END`,
	},
	GroupMacros: map[string]string{"idhash": "hashtextextended(id, 0)", "queue": groupRetryQueue},
	CheckServer: checkServer,
	CheckEvents: checkEvents,
	Locate:      locate,

	Transaction: sqldialect.Bracket{
		// A queue's statistics are always wrong, so the planner gets no choice. The timeout frees a frozen forwarder's locks.
		Begin: []string{`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
			SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL idle_in_transaction_session_timeout = '5s'`},
		End: []string{"COMMIT"},
	},
	TunesReads: true,

	Sequence: &sqldialect.Sequence{
		Last: `(SELECT CASE WHEN has_sequence_privilege(name, 'SELECT, USAGE') THEN COALESCE(pg_sequence_last_value(name::regclass), 0) END
			FROM pg_get_serial_sequence(?::text, 'seq') AS name)`,
		// Recovery from a crash keeps the start time, but ends at a new place in the log.
		Incarnation: `concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), pg_last_wal_replay_lsn(), pg_relation_filenode(?::text::regclass))`,
		// An INSERT takes this lock before it draws from the sequence, and keeps it until its rows are visible.
		Writers: `(SELECT COALESCE(string_agg(CASE WHEN pid IS NULL THEN '` + sqldialect.PreparedWriter + `' ELSE virtualtransaction END, ','), '')
			FROM pg_locks WHERE relation = ?::text::regclass AND mode = 'RowExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`,
	},

	Hints: &sqldialect.Hints{Send: sendHint, Listen: listen},

	Migration: sqldialect.Bracket{
		Begin: []string{"BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT pg_advisory_xact_lock(hashtext('gormbox'))", "SET LOCAL lock_timeout = '500ms'"},
		End:   []string{"COMMIT"},
	},
	Migrations: []sqldialect.Migration{
		{Statements: version1, OldestReader: 1}, {Statements: version2, OldestReader: 1}, {Statements: version3, OldestReader: 1},
	},
}

func locate(ctx context.Context, db *sql.DB, table string) (schema string, err error) {
	err = db.QueryRowContext(ctx,
		"SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1::text)", table).Scan(&schema)
	return schema, err
}
