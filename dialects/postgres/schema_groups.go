package postgres

const groupColumns = `
	consumer_group text COLLATE "C" NOT NULL,
	key_type       text COLLATE "C" NOT NULL,
	id             text COLLATE "C" NOT NULL,
	aggregate_type text COLLATE "C" NOT NULL,
	aggregate_id   text COLLATE "C" NOT NULL,
	event_type     text NOT NULL,
	topic          text NOT NULL,
	content_type   text NOT NULL DEFAULT 'application/json',
	occurred_at    timestamptz NOT NULL,
	created_at     timestamptz NOT NULL DEFAULT statement_timestamp(),
	unordered      boolean NOT NULL DEFAULT false,
	replayed       boolean NOT NULL DEFAULT false,
	metadata       text,
	payload        bytea NOT NULL`

const movedGroupColumns = `
	seq            bigint PRIMARY KEY,
	key_hash       bigint NOT NULL,
	size           integer NOT NULL,` + groupColumns

const groupRetryQueue = `((consumer_group || CASE WHEN attempts = 0 THEN '/0' ELSE '/1' END || topic) COLLATE "C")`

// version3 counts discards, and has the tables of consumer groups. The group is part of a key's type and of a queue's name,
// so that the lookups by those have no condition on it. With one, stale statistics could choose any index that has the group.
var version3 = []string{
	`ALTER TABLE {partitions} ADD COLUMN IF NOT EXISTS discards bigint NOT NULL DEFAULT 0`,
	`CREATE TABLE IF NOT EXISTS {group_events} (
	seq            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	deliver_at     timestamptz,` + groupColumns + `
)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_events_by_group" ON {group_events} (consumer_group, seq)`,
	`CREATE TABLE IF NOT EXISTS {group_parked} (` + movedGroupColumns + `,
	state          text NOT NULL,
	place          smallint NOT NULL,
	attempts       integer NOT NULL,
	strikes        integer NOT NULL,
	last_error     text NOT NULL,
	due_at         timestamptz
)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_parked_by_key" ON {group_parked} (aggregate_id, key_type, place, seq)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_parked_first" ON {group_parked} (aggregate_id, key_type) WHERE place = 0`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_parked_by_state" ON {group_parked} (state, consumer_group, seq)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_parked_by_due_at" ON {group_parked} (due_at) WHERE due_at IS NOT NULL`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_parked_by_queue" ON {group_parked} (` + groupRetryQueue + `, due_at) WHERE due_at IS NOT NULL`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_parked_by_id" ON {group_parked} (id)`,
	`CREATE TABLE IF NOT EXISTS {group_delivered} (` + movedGroupColumns + `,
	processed_at   timestamptz NOT NULL
)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_delivered_by_group" ON {group_delivered} (consumer_group, seq)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_delivered_by_time" ON {group_delivered} (consumer_group, processed_at, seq)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_delivered_by_key" ON {group_delivered} (aggregate_id, seq)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_delivered_by_id" ON {group_delivered} (id)`,
	`CREATE TABLE IF NOT EXISTS {group_partitions} (
	consumer_group text COLLATE "C" NOT NULL,
	id             integer NOT NULL,
	owner          text NOT NULL DEFAULT '',
	token          bigint NOT NULL DEFAULT 0,
	discards       bigint NOT NULL DEFAULT 0,
	PRIMARY KEY (consumer_group, id)
)`,
	`CREATE TABLE IF NOT EXISTS {group_forwarders} (
	id             text PRIMARY KEY,
	consumer_group text COLLATE "C" NOT NULL,
	expires_at     timestamptz NOT NULL,
	cut_off        boolean NOT NULL DEFAULT false
)`,
	// Each row is updated once. With room on its page, that touches no index.
	`CREATE TABLE IF NOT EXISTS {group_received} (
	message_id     text COLLATE "C" NOT NULL,
	consumer_group text COLLATE "C" NOT NULL,
	topic          text COLLATE "C" NOT NULL,
	handled        boolean NOT NULL DEFAULT false,
	expires_at     timestamptz NOT NULL,
	PRIMARY KEY (message_id, consumer_group, topic)
) WITH (fillfactor = 80)`,
	`CREATE INDEX IF NOT EXISTS "{prefix}group_received_by_time" ON {group_received} (expires_at)`,
	`CREATE TABLE IF NOT EXISTS {group_subscriptions} (
	topic           text COLLATE "C" NOT NULL,
	consumer_group  text COLLATE "C" NOT NULL,
	remember_micros bigint NOT NULL,
	PRIMARY KEY (topic, consumer_group)
)`,
}
