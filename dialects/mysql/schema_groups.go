package mysql

// Texts are bytes, as they come from other services and are compared exactly.
const groupColumns = `
	consumer_group VARBINARY(64) NOT NULL,
	key_type       VARBINARY(512) NOT NULL,
	id             VARBINARY(255) NOT NULL,
	aggregate_type VARBINARY(128) NOT NULL,
	aggregate_id   VARBINARY(512) NOT NULL,
	event_type     VARBINARY(255) NOT NULL,
	topic          VARBINARY(255) NOT NULL,
	content_type   VARBINARY(255) NOT NULL DEFAULT 'application/json',
	occurred_at    DATETIME(6) NOT NULL,
	created_at     DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
	unordered      BOOLEAN NOT NULL DEFAULT FALSE,
	replayed       BOOLEAN NOT NULL DEFAULT FALSE,
	metadata       LONGBLOB,
	payload        LONGBLOB NOT NULL`

const movedGroupColumns = `
	seq            BIGINT NOT NULL PRIMARY KEY,
	key_hash       INT UNSIGNED NOT NULL,
	size           INT UNSIGNED NOT NULL,` + groupColumns

// version3 counts discards, and has the tables of consumer groups.
var version3 = []string{
	`ALTER TABLE {partitions} ADD COLUMN discards BIGINT NOT NULL DEFAULT 0`,
	`CREATE TABLE IF NOT EXISTS {group_events} (
	seq            BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
	deliver_at     DATETIME(6),` + groupColumns + `,
	key_hash       INT UNSIGNED AS (IF(LENGTH(aggregate_type) + LENGTH(aggregate_id) = 0,
		CRC32(id), CRC32(CONCAT(aggregate_type, '/', aggregate_id)))) STORED,
	size           INT UNSIGNED AS (LENGTH(payload) + COALESCE(LENGTH(metadata), 0)) STORED,
	KEY by_group (consumer_group, seq)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {group_parked} (` + movedGroupColumns + `,
	state          VARBINARY(16) NOT NULL,
	place          TINYINT NOT NULL,
	attempts       INT NOT NULL,
	strikes        INT NOT NULL,
	last_error     BLOB NOT NULL,
	due_at         DATETIME(6),
	retry_queue    VARBINARY(321) AS (IF(due_at <=> NULL, NULL, CONCAT(consumer_group, IF(attempts = 0, x'2f30', x'2f31'), topic))) STORED,
	KEY by_key (aggregate_id, key_type, place, seq),
	KEY by_state (state, consumer_group, seq),
	KEY by_due_at (due_at),
	KEY by_queue (retry_queue, due_at, key_hash),
	KEY by_id (id)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {group_delivered} (` + movedGroupColumns + `,
	processed_at   DATETIME(6) NOT NULL,
	KEY by_group (consumer_group, seq),
	KEY by_processed_at (consumer_group, processed_at, seq),
	KEY by_key (aggregate_id, seq),
	KEY by_id (id)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {group_partitions} (
	consumer_group VARBINARY(64) NOT NULL,
	id             INT NOT NULL,
	owner          VARBINARY(255) NOT NULL DEFAULT '',
	token          BIGINT NOT NULL DEFAULT 0,
	discards       BIGINT NOT NULL DEFAULT 0,
	PRIMARY KEY (consumer_group, id)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {group_forwarders} (
	id             VARBINARY(255) NOT NULL PRIMARY KEY,
	consumer_group VARBINARY(64) NOT NULL,
	expires_at     DATETIME(6) NOT NULL,
	cut_off        BOOLEAN NOT NULL DEFAULT FALSE
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {group_received} (
	message_id     VARBINARY(255) NOT NULL,
	consumer_group VARBINARY(64) NOT NULL,
	topic          VARBINARY(255) NOT NULL,
	handled        BOOLEAN NOT NULL DEFAULT FALSE,
	expires_at     DATETIME(6) NOT NULL,
	PRIMARY KEY (message_id, consumer_group, topic),
	KEY by_expires_at (expires_at)
)` + tableOptions,
	`CREATE TABLE IF NOT EXISTS {group_subscriptions} (
	topic           VARBINARY(255) NOT NULL,
	consumer_group  VARBINARY(64) NOT NULL,
	remember_micros BIGINT NOT NULL,
	PRIMARY KEY (topic, consumer_group)
)` + tableOptions,
}
