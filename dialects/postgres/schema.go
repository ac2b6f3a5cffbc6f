package postgres

// copiedColumns are those that an event takes along when it leaves the events table.
const copiedColumns = `
	seq            bigint PRIMARY KEY,
	key_hash       bigint NOT NULL,
	size           integer NOT NULL,
	id             uuid NOT NULL,
	aggregate_type text COLLATE "C" NOT NULL,
	aggregate_id   text COLLATE "C" NOT NULL,
	event_type     text NOT NULL,
	topic          text NOT NULL,
	content_type   text NOT NULL,
	occurred_at    timestamptz NOT NULL,
	created_at     timestamptz NOT NULL,
	unordered      boolean NOT NULL,
	replayed       boolean NOT NULL,
	metadata       text,
	payload        bytea NOT NULL`

var version1 = []string{
	`CREATE TABLE {events} (
	seq            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	id             uuid NOT NULL DEFAULT gen_random_uuid(),
	aggregate_type varchar(128) COLLATE "C" NOT NULL DEFAULT '',
	aggregate_id   varchar(512) COLLATE "C" NOT NULL DEFAULT '',
	event_type     varchar(255) NOT NULL,
	topic          varchar(255) NOT NULL DEFAULT '',
	content_type   varchar(255) NOT NULL DEFAULT 'application/json',
	occurred_at    timestamptz NOT NULL DEFAULT statement_timestamp(),
	created_at     timestamptz NOT NULL DEFAULT statement_timestamp(),
	deliver_at     timestamptz,
	unordered      boolean NOT NULL DEFAULT false,
	replayed       boolean NOT NULL DEFAULT false,
	metadata       text,
	payload        bytea NOT NULL
)`,
	`CREATE TABLE {parked} (` + copiedColumns + `,
	state          text NOT NULL,
	place          smallint NOT NULL,
	attempts       integer NOT NULL,
	strikes        integer NOT NULL,
	last_error     text NOT NULL,
	due_at         timestamptz
)`,
	`CREATE INDEX ON {parked} (aggregate_id, aggregate_type, place, seq)`,
	`CREATE INDEX ON {parked} (aggregate_id, aggregate_type) WHERE place = 0`,
	`CREATE INDEX ON {parked} (state, seq)`,
	`CREATE INDEX ON {parked} (due_at) WHERE due_at IS NOT NULL`,
	`CREATE INDEX ON {parked} (id)`,
	`CREATE TABLE {delivered} (` + copiedColumns + `,
	processed_at   timestamptz NOT NULL
)`,
	`CREATE INDEX ON {delivered} (processed_at, seq)`,
	`CREATE INDEX ON {delivered} (aggregate_id, seq)`,
	`CREATE INDEX ON {delivered} (id)`,
	`CREATE TABLE {partitions} (
	id    integer PRIMARY KEY,
	owner text NOT NULL DEFAULT '',
	token bigint NOT NULL DEFAULT 0
)`,
	`INSERT INTO {partitions} (id) SELECT generate_series(0, 63)`,
	`CREATE TABLE {forwarders} (
	id         text PRIMARY KEY,
	expires_at timestamptz NOT NULL
)`,
	`CREATE TABLE {inbox} (
	handler      text COLLATE "C" NOT NULL,
	message_id   text COLLATE "C" NOT NULL,
	processed_at bigint NOT NULL,
	PRIMARY KEY (handler, message_id)
)`,
	`CREATE INDEX ON {inbox} (processed_at)`,
}

// retryQueue is the name of a parked event's queue. Queries must spell it as the index does.
const retryQueue = `((CASE WHEN attempts = 0 THEN '0' ELSE '1' END ||
	CASE WHEN topic <> '' THEN topic WHEN aggregate_type <> '' THEN aggregate_type ELSE event_type END) COLLATE "C")`

var version2 = []string{
	`CREATE INDEX IF NOT EXISTS "{prefix}parked_by_queue" ON {parked} (` + retryQueue + `, due_at) WHERE due_at IS NOT NULL`,
	`ALTER TABLE {forwarders} ADD COLUMN IF NOT EXISTS cut_off boolean NOT NULL DEFAULT false`,
}
