package mysql

const tableOptions = ` ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin`

// noPad keeps MariaDB's subquery cache from taking keys that differ in trailing spaces for one.
const noPad = `/*M! COLLATE utf8mb4_nopad_bin */`

// copiedColumns are those that an event takes along when it leaves the events table.
// Keys are compared here, so they are bytes: even utf8mb4_bin ignores trailing spaces.
const copiedColumns = `
	seq            BIGINT NOT NULL PRIMARY KEY,
	key_hash       INT UNSIGNED NOT NULL,
	size           INT UNSIGNED NOT NULL,
	id             CHAR(36) CHARACTER SET ascii NOT NULL,
	aggregate_type VARBINARY(512) NOT NULL,
	aggregate_id   VARBINARY(2048) NOT NULL,
	event_type     VARCHAR(255) NOT NULL,
	topic          VARCHAR(255) NOT NULL,
	content_type   VARCHAR(255) NOT NULL,
	occurred_at    DATETIME(6) NOT NULL,
	created_at     DATETIME(6) NOT NULL,
	unordered      BOOLEAN NOT NULL,
	replayed       BOOLEAN NOT NULL,
	metadata       MEDIUMTEXT,
	payload        LONGBLOB NOT NULL`

var version1 = []string{
	`CREATE TABLE IF NOT EXISTS {events} (
	seq            BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
	id             VARCHAR(36) CHARACTER SET ascii NOT NULL DEFAULT (UUID()),
	aggregate_type VARCHAR(128) ` + noPad + ` NOT NULL DEFAULT '',
	aggregate_id   VARCHAR(512) ` + noPad + ` NOT NULL DEFAULT '',
	event_type     VARCHAR(255) NOT NULL,
	topic          VARCHAR(255) NOT NULL DEFAULT '',
	content_type   VARCHAR(255) NOT NULL DEFAULT 'application/json',
	occurred_at    DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
	created_at     DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
	deliver_at     DATETIME(6),
	unordered      BOOLEAN NOT NULL DEFAULT FALSE,
	replayed       BOOLEAN NOT NULL DEFAULT FALSE,
	metadata       MEDIUMTEXT,
	payload        LONGBLOB NOT NULL,
	key_hash       INT UNSIGNED AS (IF(LENGTH(aggregate_type) + LENGTH(aggregate_id) = 0,
		CRC32(id), CRC32(CONCAT(aggregate_type, '/', aggregate_id)))) STORED,
	size           INT UNSIGNED AS (LENGTH(payload) + COALESCE(LENGTH(metadata), 0)) STORED
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {parked} (` + copiedColumns + `,
	state          VARBINARY(16) NOT NULL,
	place          TINYINT NOT NULL,
	attempts       INT NOT NULL,
	strikes        INT NOT NULL,
	last_error     BLOB NOT NULL,
	due_at         DATETIME(6),
	KEY by_key (aggregate_id, aggregate_type, place, seq),
	KEY by_state (state, seq),
	KEY by_due_at (due_at),
	KEY by_id (id)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {delivered} (` + copiedColumns + `,
	processed_at   DATETIME(6) NOT NULL,
	KEY by_processed_at (processed_at, seq),
	KEY by_key (aggregate_id, seq),
	KEY by_id (id)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {partitions} (
	id    INT NOT NULL PRIMARY KEY,
	owner VARBINARY(255) NOT NULL DEFAULT '',
	token BIGINT NOT NULL DEFAULT 0
)` + tableOptions,
	`INSERT IGNORE INTO {partitions} (id)
WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 63) SELECT n FROM numbers`,
	`CREATE TABLE IF NOT EXISTS {forwarders} (
	id         VARBINARY(255) NOT NULL PRIMARY KEY,
	expires_at DATETIME(6) NOT NULL
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {inbox} (
	handler      VARBINARY(255) NOT NULL,
	message_id   VARBINARY(255) NOT NULL,
	processed_at BIGINT NOT NULL,
	PRIMARY KEY (handler, message_id),
	KEY by_processed_at (processed_at)
)` + tableOptions,
}

// The queue is NULL for an event without a time, which keeps waiting events out of the index's ranges.
var version2 = []string{
	`ALTER TABLE {parked} ADD COLUMN retry_queue VARBINARY(1021) AS (IF(due_at <=> NULL, NULL, CONCAT(IF(attempts = 0, x'30', x'31'),
	IF(LENGTH(topic) > 0, CAST(topic AS BINARY), IF(LENGTH(aggregate_type) > 0, aggregate_type, CAST(event_type AS BINARY)))))) STORED,
	ADD KEY by_queue (retry_queue, due_at, key_hash)`,
	`ALTER TABLE {forwarders} ADD COLUMN cut_off BOOLEAN NOT NULL DEFAULT FALSE`,
}
