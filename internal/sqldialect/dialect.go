// Package sqldialect describes what differs between databases, and renders the store's SQL for one of them.
package sqldialect

import (
	"context"
	"database/sql"
)

// Dialect is the SQL that differs between databases. Its statements are templates: see [Renderer].
type Dialect struct {
	Name string
	// Partitions is a power of two, at most 64.
	Partitions int
	// Quote surrounds an identifier.
	Quote string
	// Numbered writes parameters as $1, and binds a set as one array.
	Numbered bool
	// MaxSet is the most members of a set in one statement.
	MaxSet int
	// HasSchemas is false where all tables of a transaction share one namespace.
	HasSchemas bool
	// HasLog is true where Debezium can read the changes.
	HasLog bool
	// Returning is true where an INSERT can return the positions of its rows.
	Returning bool
	// Inlines marks a driver that spends a round trip on preparing every statement with parameters.
	// Small ones then go into the statement, texts as hexadecimal.
	Inlines bool
	// MissingTable is part of the error for a table that does not exist.
	MissingTable string

	// Macros holds, with _ for the argument:
	//
	//	now, epoch    instants, by the database's clock
	//	after, at     the instant _ microseconds after now, and after the epoch
	//	micros        the instant _, as microseconds after the epoch
	//	bytes         the text _, as bytes that no character set or collation touches
	//	id            the event ID _, as text
	//	hash, size    those of a row of the events table
	//	partition     the partition of the hash _
	//	random        a random sort key
	//	bigint        the type of a CAST to 64 bits
	//	delete        DELETE FROM the table _, by primary key alone
	//	update        UPDATE the table _, by primary key alone
	//	claim         the locking clause that skips locked rows
	//	share         the locking clause that keeps rows from changing
	//	renew         the upsert clause that sets expires_at
	Macros map[string]string

	// CheckServer refuses a server or a session that cannot keep the promises.
	CheckServer func(context.Context, *sql.DB) error

	// Isolation is that of the forwarder's transactions.
	Isolation sql.IsolationLevel
	// Begin is their first statement.
	Begin string
	// Borrow and Return run on their connection, before and after.
	Borrow, Return string
	// TunesReads runs large reads in such a transaction too, for the sake of their plans.
	TunesReads bool

	// Writers, where deleted rows slow a scan down, takes the events table's name and lists the open
	// transactions that may have written to it, as one text with commas. A prepared one is named "prepared".
	Writers string
	// Epoch takes the events table's name, and changes whenever its sequence may have gone back.
	Epoch string

	// LockMigrations and UnlockMigrations run on one connection, around the migrations.
	LockMigrations   []string
	UnlockMigrations string
	// Migrations are numbered from 1. Where DDL is not transactional, each statement can be repeated.
	Migrations []Migration
}

// Migration is one step of the schema.
type Migration struct {
	Statements []string
	// OldestReader is the oldest schema version whose code still works after this step.
	OldestReader int
}
