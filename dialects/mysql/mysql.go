// Package mysql is the dialect of MySQL 8.0.13 and later, and of MariaDB 10.6 and later.
package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gormbox/gormbox/dialects"
	"github.com/gormbox/gormbox/internal/sqldialect"
	"github.com/gormbox/gormbox/outbox"
)

// Dialect returns the dialect, for [dialects.New].
func Dialect() dialects.Dialect { return &dialect }

var dialect = sqldialect.Dialect{
	Name:         "mysql",
	Partitions:   64,
	Quote:        "`",
	MaxSet:       999, // MariaDB turns a longer list into a join, which reads and locks other rows.
	HasSchemas:   true,
	HasLog:       true,
	Inlines:      true,
	MissingTable: "Error 1146",
	Macros: map[string]string{
		"now":       "UTC_TIMESTAMP(6)",
		"epoch":     "TIMESTAMP'1970-01-01 00:00:00'",
		"after":     "(UTC_TIMESTAMP(6) + INTERVAL _ MICROSECOND)",
		"at":        "(TIMESTAMP'1970-01-01 00:00:00' + INTERVAL _ MICROSECOND)",
		"micros":    "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', _)",
		"bytes":     "CAST(_ AS BINARY)",
		"id":        "_",
		"hash":      "key_hash",
		"size":      "size",
		"partition": "(_ & 63)",
		"random":    "RAND()",
		"bigint":    "SIGNED",
		"delete":    "DELETE _ FROM _ FORCE INDEX (PRIMARY)",
		"update":    "UPDATE _ FORCE INDEX (PRIMARY)",
		"claim":     "FOR UPDATE SKIP LOCKED",
		"share":     "LOCK IN SHARE MODE",
		"renew":     "ON DUPLICATE KEY UPDATE expires_at = VALUES(expires_at)",
	},
	CheckServer: checkServer,

	// Gap locks, as REPEATABLE READ takes them, would block the application's INSERTs.
	Isolation: sql.LevelReadCommitted,
	// The timeout frees a frozen forwarder's locks.
	Borrow: "SET @gormbox_wait_timeout = @@SESSION.wait_timeout, SESSION wait_timeout = 5",
	Return: "SET SESSION wait_timeout = @gormbox_wait_timeout",

	LockMigrations:   []string{"DO GET_LOCK('gormbox', 86400)"},
	UnlockMigrations: "DO RELEASE_LOCK('gormbox')",
	Migrations:       []sqldialect.Migration{{Statements: version1, OldestReader: 1}},
}

func checkServer(ctx context.Context, db *sql.DB) error {
	rows, err := db.QueryContext(ctx,
		"SHOW VARIABLES WHERE Variable_name IN ('version', 'autocommit', 'transaction_isolation', 'tx_isolation')")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return err
		}
		if err := checkVariable(name, value); err != nil {
			return err
		}
	}
	return rows.Err()
}

func checkVariable(name, value string) error {
	switch {
	case name == "version" && tooOld(value):
		return fmt.Errorf("%w: server %s is too old for SKIP LOCKED and expression defaults; "+
			"upgrade to MySQL 8.0.13 or MariaDB 10.6, or later", outbox.ErrIncompatible, value)
	case name == "autocommit" && value == "OFF", value == "READ-UNCOMMITTED":
		return fmt.Errorf("%w: with %s = %s a forwarder would read stale or uncommitted events; "+
			"give the store a pool without that setting", outbox.ErrIncompatible, name, value)
	}
	return nil
}

func tooOld(version string) bool {
	oldest, numbers := []int{8, 0, 13}, make([]int, 3)
	if strings.Contains(version, "MariaDB") {
		oldest = []int{10, 6, 0}
	}
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &numbers[0], &numbers[1], &numbers[2]) // A missing part counts as zero.
	return slices.Compare(numbers, oldest) < 0
}
