// Package mysql is the dialect of MySQL 8.0.13 and later, and of MariaDB 10.6 and later.
package mysql

import (
	"context"
	"database/sql"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/relay"
	"github.com/gormbox/gormbox/internal/sqldialect"
)

// Dialect returns the dialect, for [dialects.New].
func Dialect() dialects.Dialect { return &dialect }

// maxSet is below the length at which MariaDB turns a list into a join, which reads and locks other rows.
const maxSet = 999

const _ uint = maxSet - relay.MaxExceptions // A scan's exceptions are one list.

var dialect = sqldialect.Dialect{
	Name:            "mysql",
	Partitions:      sqldialect.MaxPartitions,
	Quote:           "`",
	MaxSet:          maxSet,
	HasLog:          true,
	Inlines:         true,
	DuplicateColumn: "Error 1060",
	LockTimeout:     "Error 1205",
	DeliverAt:       "in UTC, as UTC_TIMESTAMP(6) is and NOW() need not be",
	MissingTable:    "Error 1146",
	Macros: map[string]string{
		"now":   "UTC_TIMESTAMP(6)",
		"epoch": "TIMESTAMP'1970-01-01 00:00:00'",
		"after": "(UTC_TIMESTAMP(6) + INTERVAL _ MICROSECOND)",
		"at":    "(TIMESTAMP'1970-01-01 00:00:00' + INTERVAL _ MICROSECOND)",
		"micros": `(CASE WHEN NOT (_ <=> NULL) THEN LEAST({latest}, GREATEST({earliest},
			COALESCE(TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', _), {earliest}))) END)`,
		"text":      "_",
		"idhash":    "0",
		"stamp":     "CAST(id AS BINARY)",
		"bytes":     "CAST(_ AS BINARY)",
		"id":        "CAST(_ AS BINARY)",
		"hash":      "key_hash",
		"size":      "size",
		"partition": "(_ & {lastpartition})",
		"queue":     "retry_queue",
		"bykey":     "FORCE INDEX (by_key)",
		"byqueue":   "FORCE INDEX (by_queue)",
		"bigint":    "SIGNED",
		"delete":    "DELETE _ FROM _ FORCE INDEX (PRIMARY)",
		"update":    "UPDATE _ FORCE INDEX (PRIMARY)",
		"claim":     "FOR UPDATE SKIP LOCKED",
		"readonly":  "(CONCAT(@@read_only) NOT IN ('0', 'OFF') OR @@innodb_read_only /*!80000 OR @@transaction_read_only */ /*M! OR @@tx_read_only */)",
		"renew":     "ON DUPLICATE KEY UPDATE expires_at = VALUES(expires_at), cut_off = VALUES(cut_off)",
		"misdated":  "(deliver_at < created_at - INTERVAL 1 MINUTE AND deliver_at > created_at - INTERVAL 13 HOUR)",
		"idlelimit": "_ > 0",
	},
	CheckServer: checkServer,
	CheckEvents: checkEvents,
	Locate:      locate,
	Reopen:      reopen,

	// The driver's own Commit and Rollback would wait for ever on a silent connection.
	Transaction: sqldialect.Bracket{
		Begin: []string{
			// The timeout frees a frozen forwarder's locks. The mode copies any date that a writer could store.
			`SET @gormbox_timeout = @@SESSION.wait_timeout, @gormbox_mode = @@SESSION.sql_mode, @gormbox_safe = @@SESSION.sql_safe_updates,
				SESSION wait_timeout = 5, SESSION sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES', SESSION sql_safe_updates = 0`,
			// Gap locks, as REPEATABLE READ takes them, would block the application's INSERTs.
			"SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
			"START TRANSACTION",
		},
		End: []string{
			"COMMIT",
			"SET SESSION wait_timeout = @gormbox_timeout, SESSION sql_mode = @gormbox_mode, SESSION sql_safe_updates = @gormbox_safe",
		},
	},

	Migration: sqldialect.Bracket{
		Begin: []string{"DO GET_LOCK('gormbox', 86400)", "SET @gormbox_timeout = @@SESSION.lock_wait_timeout, SESSION lock_wait_timeout = 1"},
		End:   []string{"SET SESSION lock_wait_timeout = @gormbox_timeout", "DO RELEASE_LOCK('gormbox')"},
	},
	Migrations: []sqldialect.Migration{
		{Statements: version1, OldestReader: 1}, {Statements: version2, OldestReader: 1}, {Statements: version3, OldestReader: 1},
	},
}

func locate(ctx context.Context, db *sql.DB, table string) (schema string, err error) {
	err = db.QueryRowContext(ctx, "SELECT DATABASE() FROM (SELECT COUNT(*) FROM "+table+" WHERE FALSE) found").Scan(&schema)
	return schema, err
}

// reopen relies on a savepoint that is set outside a transaction being forgotten at once.
func reopen(exec func(string) error) bool {
	if exec("SAVEPOINT gormbox_open") == nil && exec("RELEASE SAVEPOINT gormbox_open") == nil {
		return false
	}
	_ = exec("START TRANSACTION") // If it fails the connection is lost, and nothing more can commit.
	return true
}
