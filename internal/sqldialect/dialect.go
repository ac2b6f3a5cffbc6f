// Package sqldialect describes what differs between databases, and renders the store's SQL for one of them.
package sqldialect

import (
	"context"
	"database/sql"
)

// MaxPartitions is the number of bits in the mask that stands for a set of partitions.
const MaxPartitions = 64

// Dialect is the SQL that differs between databases. Its statements are templates: see [Renderer].
type Dialect struct {
	Name string
	// Partitions is a power of two, at most [MaxPartitions]. The first migration makes a row for each.
	Partitions int
	// Quote surrounds an identifier.
	Quote string
	// Numbered writes parameters as $1, and binds a set as one array.
	Numbered bool
	// MaxSet is the most members of a set in one statement.
	MaxSet int
	// StrictColumns is true where an ID in the outbox must be a UUID, and a text UTF-8 without NUL.
	// Elsewhere a plain INSERT can store anything, and a filter must be able to name it.
	StrictColumns bool
	// HashesIDs is true where the database hashes an ID faster than it parses one.
	HashesIDs bool
	// HasLog is true where Debezium can read the changes.
	HasLog bool
	// Returning is true where an INSERT can return the positions of its rows.
	Returning bool
	// Inlines marks a driver that spends a round trip on preparing every statement with parameters.
	// Small ones then go into the statement, texts as hexadecimal.
	Inlines bool
	// DuplicateColumn, where adding a column cannot be made conditional, is part of the error for one that is there.
	DuplicateColumn string
	// LockTimeout, where a migration waits only briefly for a table, is part of the error when it gives up.
	LockTimeout string
	// DeliverAt says how that column must be written, where there is room for doubt.
	DeliverAt string
	// MissingTable is part of the error for a table that does not exist.
	MissingTable string

	// Macros holds, with _ for the argument:
	//
	//	now, epoch    instants, by the database's clock
	//	after, at     the instant _ microseconds after now, and after the epoch
	//	micros        the instant _, as microseconds after the epoch, from {earliest} to {latest}; NULL stays NULL
	//	bytes         the text _, as bytes that no character set or collation touches
	//	text          the UTF-8 bytes _, as a text that every database encoding can hold
	//	id            the event ID _, as text
	//	idhash        the hash of a row's ID with HashesIDs, and otherwise 0
	//	stamp         a row's ID: hashed to 64 bits with HashesIDs, and otherwise as bytes
	//	hash, size    those of a row of the events table
	//	partition     the partition of the hash _
	//	queue         the name of a parked event's retry queue, as its index has it
	//	bykey         the hint that a query should use the index of a key's parked events
	//	byqueue       the hint that a query should use the index of the retry queues
	//	bigint        the type of a CAST to 64 bits
	//	delete        DELETE FROM the table _, by primary key alone
	//	update        UPDATE the table _, by primary key alone
	//	claim         the locking clause that skips locked rows
	//	readonly      whether the session cannot or must not write
	//	renew         the upsert clause that sets expires_at and cut_off
	//	misdated      whether a pending event's deliver_at looks like a time in another zone or unit
	//	idlelimit     true; where it can, it has the server end a transaction that is idle for _ milliseconds
	Macros map[string]string
	// GroupMacros replaces some of them for the tables of consumer groups, where an ID is any text.
	GroupMacros map[string]string

	// CheckServer refuses a server or a session that cannot keep the promises.
	CheckServer func(context.Context, *sql.DB) error
	// CheckEvents, if not nil, refuses an events table that was changed so that it cannot keep them. It gets the quoted name.
	CheckEvents func(ctx context.Context, db *sql.DB, table string) error
	// Locate, where there are schemas, returns the one in which a connection finds a table. It gets the quoted name.
	Locate func(ctx context.Context, db *sql.DB, table string) (schema string, err error)

	// Transaction surrounds the store's own short transactions, and Migration the migrations.
	Transaction, Migration Bracket
	// Reopen, where a failed statement can end the application's transaction, reports whether it has, and then begins another.
	Reopen func(exec func(statement string) error) bool
	// Embedded is true where the database is in the process. No connection is closed there, as it may be the database.
	Embedded bool
	// TunesReads runs large reads in such a transaction too, for the sake of their plans.
	TunesReads bool

	// Sequence is nil where the database never hands out a position below a stored one, and deleted rows do not slow a scan.
	Sequence *Sequence

	// Hints is nil where one process cannot wake another.
	Hints *Hints

	// Migrations are numbered from 1. Where DDL is not transactional, each statement can be repeated.
	Migrations []Migration
}

// Hints tells other processes of commits. A channel's name is letters, digits and underscores.
type Hints struct {
	// Send reports whether anybody listens.
	Send func(ctx context.Context, db *sql.DB, channel, text string) (heard bool, err error)
	// Listen passes on what is sent, until ctx ends or the connection fails, which must not be used again then.
	// It returns [errors.ErrUnsupported] for a driver or a pooler with which it cannot work, and leaves that connection as it was.
	Listen func(ctx context.Context, conn *sql.Conn, channel string, hear func(text string)) error
}

// Bracket is the statements that run before and after some work, on its connection.
type Bracket struct{ Begin, End []string }

// Sequence has the SQL expressions that say how far positions can be trusted. Each takes the events table's quoted name.
type Sequence struct {
	// Last is the last position that was handed out, or NULL for a user who may not see it.
	Last string
	// Incarnation is a text that changes when the server restarts, recovers or is another, and when the table is.
	Incarnation string
	// Writers lists the open transactions that may have written to the table, as one text with commas.
	// A prepared one is named [PreparedWriter].
	Writers string
}

// PreparedWriter stands for every transaction that waits for the second phase of its commit.
const PreparedWriter = "prepared"

// The micros macro stays within the years 1 to 9999, so that no stored time can fail a statement.
const (
	Earliest = -62135596800_000000
	Latest   = 253402300799_000000
)

// Migration is one step of the schema.
type Migration struct {
	Statements []string
	// OldestReader is the oldest schema version whose code still works after this step.
	OldestReader int
}
