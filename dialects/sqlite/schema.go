package sqlite

import "fmt"

// copiedColumns are those that an event takes along when it leaves the events table.
// The payload comes last, so that reading the others does not walk its pages.
const copiedColumns = `
	key_hash       INTEGER NOT NULL,
	size           INTEGER NOT NULL,
	id             TEXT NOT NULL,
	aggregate_type TEXT NOT NULL,
	aggregate_id   TEXT NOT NULL,
	event_type     TEXT NOT NULL,
	topic          TEXT NOT NULL,
	content_type   TEXT NOT NULL,
	occurred_at    INTEGER NOT NULL,
	created_at     INTEGER NOT NULL,
	unordered      INTEGER NOT NULL,
	replayed       INTEGER NOT NULL,
	metadata       TEXT,
	payload        ANY NOT NULL`

const randomUUID = `lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' || substr(hex(randomblob(2)), 2) || '-' ||
		substr('89ab', 1 + (random() & 3), 1) || substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6)))`

// hashOf mixes the ends of a text, as SQLite has no hash function. Keys with one hash only share a buffer.
func hashOf(text string) string {
	hash := "length(" + text + ")"
	for _, position := range []int{-1, -2, -3, -4, -5, 1, 2} {
		hash = fmt.Sprintf("(%s) * 67 + ifnull(unicode(substr(%s, %d, 1)), 0)", hash, text, position)
	}
	return hash
}

var version1 = []string{
	`CREATE TABLE {events} (
	seq            INTEGER PRIMARY KEY AUTOINCREMENT,
	key_hash       INTEGER NOT NULL AS (CASE WHEN aggregate_type = '' AND aggregate_id = '' THEN unicode(substr(id, -1)) * 256 + unicode(substr(id, -2))
		ELSE (` + hashOf("aggregate_id") + `) * 61 + length(aggregate_type) END) STORED,
	size           INTEGER NOT NULL AS (length(payload) + ifnull(length(metadata), 0)) STORED,
	id             TEXT NOT NULL DEFAULT (` + randomUUID + `),
	aggregate_type TEXT NOT NULL DEFAULT '',
	aggregate_id   TEXT NOT NULL DEFAULT '',
	event_type     TEXT NOT NULL,
	topic          TEXT NOT NULL DEFAULT '',
	content_type   TEXT NOT NULL DEFAULT 'application/json',
	occurred_at    INTEGER NOT NULL DEFAULT ` + now + `,
	created_at     INTEGER NOT NULL DEFAULT ` + now + `,
	deliver_at     INTEGER,
	unordered      INTEGER NOT NULL DEFAULT FALSE,
	replayed       INTEGER NOT NULL DEFAULT FALSE,
	metadata       TEXT,
	payload        ANY NOT NULL
) STRICT`,
	`CREATE TABLE {parked} (
	seq            INTEGER PRIMARY KEY,
	state          TEXT NOT NULL,
	place          INTEGER NOT NULL,
	attempts       INTEGER NOT NULL,
	strikes        INTEGER NOT NULL,
	last_error     TEXT NOT NULL,
	due_at         INTEGER,` + copiedColumns + `
) STRICT`,
	`CREATE INDEX {prefix}parked_by_key ON {parked} (aggregate_id, aggregate_type, place, seq)`,
	`CREATE INDEX {prefix}parked_by_state ON {parked} (state, seq)`,
	`CREATE INDEX {prefix}parked_by_due_at ON {parked} (due_at) WHERE due_at IS NOT NULL`,
	`CREATE INDEX {prefix}parked_by_id ON {parked} (id)`,
	`CREATE TABLE {delivered} (
	seq            INTEGER PRIMARY KEY,
	processed_at   INTEGER NOT NULL,` + copiedColumns + `
) STRICT`,
	`CREATE INDEX {prefix}delivered_by_processed_at ON {delivered} (processed_at)`,
	`CREATE INDEX {prefix}delivered_by_key ON {delivered} (aggregate_id)`,
	`CREATE INDEX {prefix}delivered_by_id ON {delivered} (id)`,
	`CREATE TABLE {partitions} (
	id    INTEGER PRIMARY KEY,
	owner TEXT NOT NULL DEFAULT '',
	token INTEGER NOT NULL DEFAULT 0
) STRICT`,
	`INSERT INTO {partitions} (id) VALUES (0)`,
	`CREATE TABLE {forwarders} (
	id         TEXT PRIMARY KEY,
	expires_at INTEGER NOT NULL
) STRICT`,
	`CREATE TABLE {inbox} (
	handler      TEXT NOT NULL,
	message_id   TEXT NOT NULL,
	processed_at INTEGER NOT NULL,
	PRIMARY KEY (handler, message_id)
) STRICT, WITHOUT ROWID`,
	`CREATE INDEX {prefix}inbox_by_processed_at ON {inbox} (processed_at)`,
}

// retryQueue is the name of a parked event's queue. Queries must spell it as the index does.
const retryQueue = `(CASE WHEN attempts = 0 THEN '0' ELSE '1' END ||
	CASE WHEN topic <> '' THEN topic WHEN aggregate_type <> '' THEN aggregate_type ELSE event_type END)`

var version2 = []string{
	`CREATE INDEX IF NOT EXISTS {prefix}parked_by_queue ON {parked} (` + retryQueue + `, due_at) WHERE due_at IS NOT NULL`,
	`ALTER TABLE {forwarders} ADD COLUMN cut_off INTEGER NOT NULL DEFAULT FALSE`,
}
