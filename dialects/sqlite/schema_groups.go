package sqlite

const groupColumns = `
	consumer_group TEXT NOT NULL,
	key_type       TEXT NOT NULL,`

const groupRetryQueue = `(consumer_group || CASE WHEN attempts = 0 THEN '/0' ELSE '/1' END || topic)`

// version3 counts discards, and has the tables of consumer groups.
var version3 = []string{
	`ALTER TABLE {partitions} ADD COLUMN discards INTEGER NOT NULL DEFAULT 0`,
	`CREATE TABLE IF NOT EXISTS {group_events} (
	seq            INTEGER PRIMARY KEY AUTOINCREMENT,` + groupColumns + `
	key_hash       INTEGER NOT NULL AS (CASE WHEN aggregate_type = '' AND aggregate_id = '' THEN ` + hashOf("id") + `
		ELSE (` + hashOf("aggregate_id") + `) * 61 + length(aggregate_type) END) STORED,
	size           INTEGER NOT NULL AS (length(payload) + ifnull(length(metadata), 0)) STORED,
	id             TEXT NOT NULL,
	aggregate_type TEXT NOT NULL,
	aggregate_id   TEXT NOT NULL,
	event_type     TEXT NOT NULL,
	topic          TEXT NOT NULL,
	content_type   TEXT NOT NULL DEFAULT 'application/json',
	occurred_at    INTEGER NOT NULL,
	created_at     INTEGER NOT NULL DEFAULT ` + now + `,
	deliver_at     INTEGER,
	unordered      INTEGER NOT NULL DEFAULT FALSE,
	replayed       INTEGER NOT NULL DEFAULT FALSE,
	metadata       TEXT,
	payload        ANY NOT NULL
) STRICT`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_events_by_group ON {group_events} (consumer_group, seq)`,
	`CREATE TABLE IF NOT EXISTS {group_parked} (
	seq            INTEGER PRIMARY KEY,
	state          TEXT NOT NULL,
	place          INTEGER NOT NULL,
	attempts       INTEGER NOT NULL,
	strikes        INTEGER NOT NULL,
	last_error     TEXT NOT NULL,
	due_at         INTEGER,` + groupColumns + copiedColumns + `
) STRICT`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_parked_by_key ON {group_parked} (aggregate_id, key_type, place, seq)`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_parked_by_state ON {group_parked} (state, consumer_group, seq)`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_parked_by_due_at ON {group_parked} (due_at) WHERE due_at IS NOT NULL`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_parked_by_queue ON {group_parked} (` + groupRetryQueue + `, due_at) WHERE due_at IS NOT NULL`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_parked_by_id ON {group_parked} (id)`,
	`CREATE TABLE IF NOT EXISTS {group_delivered} (
	seq            INTEGER PRIMARY KEY,
	processed_at   INTEGER NOT NULL,` + groupColumns + copiedColumns + `
) STRICT`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_delivered_by_group ON {group_delivered} (consumer_group, seq)`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_delivered_by_time ON {group_delivered} (consumer_group, processed_at)`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_delivered_by_key ON {group_delivered} (aggregate_id, consumer_group)`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_delivered_by_id ON {group_delivered} (id, consumer_group)`,
	`CREATE TABLE IF NOT EXISTS {group_partitions} (
	consumer_group TEXT NOT NULL,
	id             INTEGER NOT NULL,
	owner          TEXT NOT NULL DEFAULT '',
	token          INTEGER NOT NULL DEFAULT 0,
	discards       INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (consumer_group, id)
) STRICT`,
	`CREATE TABLE IF NOT EXISTS {group_forwarders} (
	id             TEXT PRIMARY KEY,
	consumer_group TEXT NOT NULL,
	expires_at     INTEGER NOT NULL,
	cut_off        INTEGER NOT NULL DEFAULT FALSE
) STRICT`,
	`CREATE TABLE IF NOT EXISTS {group_received} (
	message_id     TEXT NOT NULL,
	consumer_group TEXT NOT NULL,
	topic          TEXT NOT NULL,
	handled        INTEGER NOT NULL DEFAULT FALSE,
	expires_at     INTEGER NOT NULL,
	PRIMARY KEY (message_id, consumer_group, topic)
) STRICT, WITHOUT ROWID`,
	`CREATE INDEX IF NOT EXISTS {prefix}group_received_by_time ON {group_received} (expires_at)`,
	`CREATE TABLE IF NOT EXISTS {group_subscriptions} (
	topic           TEXT NOT NULL,
	consumer_group  TEXT NOT NULL,
	remember_micros INTEGER NOT NULL,
	PRIMARY KEY (topic, consumer_group)
) STRICT`,
}
