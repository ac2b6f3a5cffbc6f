// Package sqlite is the dialect of SQLite 3.37 and later. It works with any database/sql driver.
package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// Dialect returns the dialect, for [dialects.New].
func Dialect() dialects.Dialect { return &dialect }

// now counts microseconds after the epoch, as every time column does. The clock ticks in milliseconds.
const now = "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)"

// The write lock is the locker. A transaction that reads first could not wait for it.
var exclusive = sqldialect.Bracket{Begin: []string{"BEGIN IMMEDIATE"}, End: []string{"COMMIT"}}

var dialect = sqldialect.Dialect{
	Name:            "sqlite",
	Partitions:      1,
	Quote:           `"`,
	MaxSet:          10_000,
	DuplicateColumn: "duplicate column name",
	DeliverAt:       "in microseconds since 1970",
	MissingTable:    "no such table",
	Macros: map[string]string{
		"now":       now,
		"epoch":     "0",
		"after":     "(" + now + " + _)",
		"at":        "_",
		"micros":    "max({earliest}, min({latest}, _))",
		"text":      "CAST(_ AS TEXT)",
		"idhash":    "0",
		"stamp":     "CAST(id AS BLOB)",
		"bytes":     "_",
		"id":        "_",
		"hash":      "key_hash",
		"size":      "size",
		"partition": "0",
		"queue":     retryQueue,
		"bykey":     "",
		"byqueue":   "",
		"bigint":    "BIGINT",
		"delete":    "DELETE FROM _",
		"update":    "UPDATE _",
		"claim":     "",
		"readonly":  "FALSE",
		"renew":     "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, cut_off = excluded.cut_off",
		"misdated":  "(deliver_at BETWEEN 1e8 AND 1e14 OR deliver_at BETWEEN 1e18 AND 4e18)",
		"idlelimit": "_ > 0",
	},
	GroupMacros: map[string]string{"queue": groupRetryQueue},
	CheckServer: checkServer,

	Transaction: exclusive,
	Migration:   exclusive,
	// BEGIN fails inside a transaction.
	Reopen:   func(exec func(string) error) bool { return exec("BEGIN") == nil },
	Embedded: true,

	Migrations: []sqldialect.Migration{
		{Statements: version1, OldestReader: 1}, {Statements: version2, OldestReader: 1}, {Statements: version3, OldestReader: 1},
	},
}

func checkServer(ctx context.Context, db *sql.DB) error {
	var version string
	if err := db.QueryRowContext(ctx, "SELECT sqlite_version()").Scan(&version); err != nil {
		return err
	}
	var minor int
	if _, err := fmt.Sscanf(version, "3.%d", &minor); err == nil && minor < 37 {
		return fmt.Errorf("%w: SQLite %s is too old; upgrade the driver to one with 3.37 or later", outbox.ErrIncompatible, version)
	}
	return nil
}
