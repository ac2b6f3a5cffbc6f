BEGIN TRANSACTION;
CREATE TABLE IF NOT EXISTS "outbox_group_events" (
	seq            INTEGER PRIMARY KEY AUTOINCREMENT,
	consumer_group TEXT NOT NULL,
	key_type       TEXT NOT NULL,
	key_hash       INTEGER NOT NULL AS (CASE WHEN aggregate_type = '' AND aggregate_id = '' THEN (((((((length(id)) * 67 + ifnull(unicode(substr(id, -1, 1)), 0)) * 67 + ifnull(unicode(substr(id, -2, 1)), 0)) * 67 + ifnull(unicode(substr(id, -3, 1)), 0)) * 67 + ifnull(unicode(substr(id, -4, 1)), 0)) * 67 + ifnull(unicode(substr(id, -5, 1)), 0)) * 67 + ifnull(unicode(substr(id, 1, 1)), 0)) * 67 + ifnull(unicode(substr(id, 2, 1)), 0)
		ELSE ((((((((length(aggregate_id)) * 67 + ifnull(unicode(substr(aggregate_id, -1, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -2, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -3, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -4, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -5, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, 1, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, 2, 1)), 0)) * 61 + length(aggregate_type) END) STORED,
	size           INTEGER NOT NULL AS (length(payload) + ifnull(length(metadata), 0)) STORED,
	id             TEXT NOT NULL,
	aggregate_type TEXT NOT NULL,
	aggregate_id   TEXT NOT NULL,
	event_type     TEXT NOT NULL,
	topic          TEXT NOT NULL,
	content_type   TEXT NOT NULL DEFAULT 'application/json',
	occurred_at    INTEGER NOT NULL,
	created_at     INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
	deliver_at     INTEGER,
	unordered      INTEGER NOT NULL DEFAULT FALSE,
	replayed       INTEGER NOT NULL DEFAULT FALSE,
	metadata       TEXT,
	payload        ANY NOT NULL
) STRICT;
INSERT INTO outbox_group_events VALUES(6,'books','booksshoporders','018f3a5e-7c1d-7b2a-9f00-000000000006','orders','Größe 🦆','pending','shop','application/octet-stream',1798859045000006,1798910574716000,NULL,0,0,'{"tenant":"é\""}',X'00ff275c70656e64696e67');
INSERT INTO outbox_group_events VALUES(7,'books','booksshoporders','018f3a5e-7c1d-7b2a-9f00-000000000007','orders','b ','pending','shop','application/octet-stream',1798859045000007,1798910574716000,NULL,0,0,'{"tenant":"é\""}',X'00ff275c70656e64696e67');
INSERT INTO outbox_group_events VALUES(8,'books','booksshoporders','018f3a5e-7c1d-7b2a-9f00-000000000008','orders','b','pending','shop','application/octet-stream',1798859045000008,1798910574716000,NULL,0,0,'{"tenant":"é\""}',X'00ff275c70656e64696e67');
INSERT INTO outbox_group_events VALUES(9,'books','booksshop','018f3a5e-7c1d-7b2a-9f00-000000000009','','','pending','shop','application/octet-stream',1798859045000009,1798910574716000,NULL,0,0,'{"tenant":"é\""}',X'00ff275c70656e64696e67');
CREATE TABLE IF NOT EXISTS "outbox_group_parked" (
	seq            INTEGER PRIMARY KEY,
	state          TEXT NOT NULL,
	place          INTEGER NOT NULL,
	attempts       INTEGER NOT NULL,
	strikes        INTEGER NOT NULL,
	last_error     TEXT NOT NULL,
	due_at         INTEGER,
	consumer_group TEXT NOT NULL,
	key_type       TEXT NOT NULL,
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
	payload        ANY NOT NULL
) STRICT;
INSERT INTO outbox_group_parked VALUES(2,'held',0,1,1,'refused 🚫',1798910574725000,'books','booksshoporders',716692132880833352,24,'018f3a5e-7c1d-7b2a-9f00-000000000001','orders','Größe 🦆','held','shop','application/octet-stream',1798859045000001,1798910574716000,0,0,'{"tenant":"é\""}',X'00ff275c68656c64');
INSERT INTO outbox_group_parked VALUES(3,'waiting',1,0,0,'',NULL,'books','booksshoporders',716692132880833352,27,'018f3a5e-7c1d-7b2a-9f00-000000000002','orders','Größe 🦆','waiting','shop','application/octet-stream',1798859045000002,1798910574716000,0,0,'{"tenant":"é\""}',X'00ff275c77616974696e67');
INSERT INTO outbox_group_parked VALUES(4,'dead',0,1,1,'refused 🚫',NULL,'books','booksshoporders',924052626135424,24,'018f3a5e-7c1d-7b2a-9f00-000000000003','orders','b ','dead','shop','application/octet-stream',1798859045000003,1798910574716000,0,0,'{"tenant":"é\""}',X'00ff275c64656164');
INSERT INTO outbox_group_parked VALUES(5,'waiting',1,0,0,'',NULL,'books','booksshoporders',924052626135424,27,'018f3a5e-7c1d-7b2a-9f00-000000000004','orders','b ','waiting','shop','application/octet-stream',1798859045000004,1798910574716000,0,0,'{"tenant":"é\""}',X'00ff275c77616974696e67');
CREATE TABLE IF NOT EXISTS "outbox_group_delivered" (
	seq            INTEGER PRIMARY KEY,
	processed_at   INTEGER NOT NULL,
	consumer_group TEXT NOT NULL,
	key_type       TEXT NOT NULL,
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
	payload        ANY NOT NULL
) STRICT;
INSERT INTO outbox_group_delivered VALUES(1,1798910574726000,'books','booksshoporders',2045325342020059,29,'018f3a5e-7c1d-7b2a-9f00-000000000000','orders','done','delivered','shop','application/octet-stream',1798859045000000,1798910574716000,0,0,'{"tenant":"é\""}',X'00ff275c64656c697665726564');
CREATE TABLE IF NOT EXISTS "outbox_group_partitions" (
	consumer_group TEXT NOT NULL,
	id             INTEGER NOT NULL,
	owner          TEXT NOT NULL DEFAULT '',
	token          INTEGER NOT NULL DEFAULT 0,
	discards       INTEGER NOT NULL DEFAULT 0,
	PRIMARY KEY (consumer_group, id)
) STRICT;
INSERT INTO outbox_group_partitions VALUES('books',0,'books-1',213856269893633,0);
CREATE TABLE IF NOT EXISTS "outbox_group_forwarders" (
	id             TEXT PRIMARY KEY,
	consumer_group TEXT NOT NULL,
	expires_at     INTEGER NOT NULL,
	cut_off        INTEGER NOT NULL DEFAULT FALSE
) STRICT;
INSERT INTO outbox_group_forwarders VALUES('books-1','books',1798910579717000,0);
CREATE TABLE IF NOT EXISTS "outbox_group_received" (
	message_id     TEXT NOT NULL,
	consumer_group TEXT NOT NULL,
	topic          TEXT NOT NULL,
	handled        INTEGER NOT NULL DEFAULT FALSE,
	expires_at     INTEGER NOT NULL,
	PRIMARY KEY (message_id, consumer_group, topic)
) STRICT, WITHOUT ROWID;
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000000','books','shop',1,4952510574724000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000001','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000002','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000003','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000004','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000006','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000007','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000008','books','shop',0,4952510574715000);
INSERT INTO outbox_group_received VALUES('018f3a5e-7c1d-7b2a-9f00-000000000009','books','shop',0,4952510574715000);
CREATE TABLE IF NOT EXISTS "outbox_group_subscriptions" (
	topic           TEXT NOT NULL,
	consumer_group  TEXT NOT NULL,
	remember_micros INTEGER NOT NULL,
	PRIMARY KEY (topic, consumer_group)
) STRICT;
INSERT INTO outbox_group_subscriptions VALUES('shop','books',3153600000000000);
CREATE INDEX outbox_group_events_by_group ON "outbox_group_events" (consumer_group, seq);
CREATE INDEX outbox_group_parked_by_key ON "outbox_group_parked" (aggregate_id, key_type, place, seq);
CREATE INDEX outbox_group_parked_by_state ON "outbox_group_parked" (state, consumer_group, seq);
CREATE INDEX outbox_group_parked_by_due_at ON "outbox_group_parked" (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_group_parked_by_queue ON "outbox_group_parked" ((consumer_group || CASE WHEN attempts = 0 THEN '/0' ELSE '/1' END || topic), due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_group_parked_by_id ON "outbox_group_parked" (id);
CREATE INDEX outbox_group_delivered_by_group ON "outbox_group_delivered" (consumer_group, seq);
CREATE INDEX outbox_group_delivered_by_time ON "outbox_group_delivered" (consumer_group, processed_at);
CREATE INDEX outbox_group_delivered_by_key ON "outbox_group_delivered" (aggregate_id, consumer_group);
CREATE INDEX outbox_group_delivered_by_id ON "outbox_group_delivered" (id, consumer_group);
CREATE INDEX outbox_group_received_by_time ON "outbox_group_received" (expires_at);
COMMIT;
ALTER TABLE outbox_partitions ADD COLUMN discards INTEGER NOT NULL DEFAULT 0;
INSERT INTO outbox_migrations VALUES (3, 1);
