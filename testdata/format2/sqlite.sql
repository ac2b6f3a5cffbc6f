BEGIN TRANSACTION;
CREATE TABLE "outbox_delivered" (
	seq            INTEGER PRIMARY KEY,
	processed_at   INTEGER NOT NULL,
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
INSERT INTO "outbox_delivered" VALUES(1,1798869854573000,2045325342020059,29,'018f3a5e-7c1d-7b2a-9f00-000000000000','orders','done','delivered','shop','application/octet-stream',1798859045000000,1798869854551000,0,0,'{"tenant":"é\""}',X'00FF275C64656C697665726564');
CREATE TABLE "outbox_events" (
	seq            INTEGER PRIMARY KEY AUTOINCREMENT,
	key_hash       INTEGER NOT NULL AS (CASE WHEN aggregate_type = '' AND aggregate_id = '' THEN unicode(substr(id, -1)) * 256 + unicode(substr(id, -2))
		ELSE ((((((((length(aggregate_id)) * 67 + ifnull(unicode(substr(aggregate_id, -1, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -2, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -3, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -4, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, -5, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, 1, 1)), 0)) * 67 + ifnull(unicode(substr(aggregate_id, 2, 1)), 0)) * 61 + length(aggregate_type) END) STORED,
	size           INTEGER NOT NULL AS (length(payload) + ifnull(length(metadata), 0)) STORED,
	id             TEXT NOT NULL DEFAULT (lower(hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' || substr(hex(randomblob(2)), 2) || '-' ||
		substr('89ab', 1 + (random() & 3), 1) || substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6)))),
	aggregate_type TEXT NOT NULL DEFAULT '',
	aggregate_id   TEXT NOT NULL DEFAULT '',
	event_type     TEXT NOT NULL,
	topic          TEXT NOT NULL DEFAULT '',
	content_type   TEXT NOT NULL DEFAULT 'application/json',
	occurred_at    INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
	created_at     INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
	deliver_at     INTEGER,
	unordered      INTEGER NOT NULL DEFAULT FALSE,
	replayed       INTEGER NOT NULL DEFAULT FALSE,
	metadata       TEXT,
	payload        ANY NOT NULL
) STRICT;
INSERT INTO "outbox_events" VALUES(7,'018f3a5e-7c1d-7b2a-9f00-000000000006','orders','Größe 🦆','pending','shop','application/octet-stream',1798859045000006,1798869854585000,NULL,0,0,'{"tenant":"é\""}',X'00FF275C70656E64696E67');
INSERT INTO "outbox_events" VALUES(8,'018f3a5e-7c1d-7b2a-9f00-000000000007','orders','b ','pending','shop','application/octet-stream',1798859045000007,1798869854585000,NULL,0,0,'{"tenant":"é\""}',X'00FF275C70656E64696E67');
INSERT INTO "outbox_events" VALUES(9,'018f3a5e-7c1d-7b2a-9f00-000000000008','orders','b','pending','shop','application/octet-stream',1798859045000008,1798869854585000,NULL,0,0,'{"tenant":"é\""}',X'00FF275C70656E64696E67');
INSERT INTO "outbox_events" VALUES(10,'018f3a5e-7c1d-7b2a-9f00-000000000009','','','pending','shop','application/octet-stream',1798859045000009,1798869854585000,NULL,0,0,'{"tenant":"é\""}',X'00FF275C70656E64696E67');
CREATE TABLE "outbox_forwarders" (
	id         TEXT PRIMARY KEY,
	expires_at INTEGER NOT NULL
, cut_off INTEGER NOT NULL DEFAULT FALSE) STRICT;
INSERT INTO "outbox_forwarders" VALUES('old-forwarder',1798859045000000,1);
CREATE TABLE "outbox_inbox" (
	handler      TEXT NOT NULL,
	message_id   TEXT NOT NULL,
	processed_at INTEGER NOT NULL,
	PRIMARY KEY (handler, message_id)
) STRICT, WITHOUT ROWID;
INSERT INTO "outbox_inbox" VALUES('books','018f3a5e-7c1d-7b2a-9f00-000000000000',1798869854586866);
CREATE TABLE "outbox_migrations" (
	version       INTEGER NOT NULL PRIMARY KEY,
	oldest_reader INTEGER NOT NULL
);
INSERT INTO "outbox_migrations" VALUES(1,1);
INSERT INTO "outbox_migrations" VALUES(2,1);
CREATE TABLE "outbox_parked" (
	seq            INTEGER PRIMARY KEY,
	state          TEXT NOT NULL,
	place          INTEGER NOT NULL,
	attempts       INTEGER NOT NULL,
	strikes        INTEGER NOT NULL,
	last_error     TEXT NOT NULL,
	due_at         INTEGER,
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
INSERT INTO "outbox_parked" VALUES(2,'held',0,0,0,'not tried yet: its topic is slow',1798869854648750,716692132880833352,24,'018f3a5e-7c1d-7b2a-9f00-000000000001','orders','Größe 🦆','held','shop','application/octet-stream',1798859045000001,1798869854551000,0,0,'{"tenant":"é\""}',X'00FF275C68656C64');
INSERT INTO "outbox_parked" VALUES(3,'waiting',1,0,0,'',NULL,716692132880833352,27,'018f3a5e-7c1d-7b2a-9f00-000000000002','orders','Größe 🦆','waiting','shop','application/octet-stream',1798859045000002,1798869854551000,0,0,'{"tenant":"é\""}',X'00FF275C77616974696E67');
INSERT INTO "outbox_parked" VALUES(4,'dead',0,1,1,'refused 🚫',NULL,924052626135424,24,'018f3a5e-7c1d-7b2a-9f00-000000000003','orders','b ','dead','shop','application/octet-stream',1798859045000003,1798869854551000,0,0,'{"tenant":"é\""}',X'00FF275C64656164');
INSERT INTO "outbox_parked" VALUES(5,'waiting',1,0,0,'',NULL,924052626135424,27,'018f3a5e-7c1d-7b2a-9f00-000000000004','orders','b ','waiting','shop','application/octet-stream',1798859045000004,1798869854551000,0,0,'{"tenant":"é\""}',X'00FF275C77616974696E67');
INSERT INTO "outbox_parked" VALUES(6,'delayed',2,0,0,'',1798869857551000,915981578247913,27,'018f3a5e-7c1d-7b2a-9f00-000000000005','orders','c','delayed','shop','application/octet-stream',1798859045000005,1798869854551000,1,0,'{"tenant":"é\""}',X'00FF275C64656C61796564');
CREATE TABLE "outbox_partitions" (
	id    INTEGER PRIMARY KEY,
	owner TEXT NOT NULL DEFAULT '',
	token INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO "outbox_partitions" VALUES(0,'shop-s4txcctdc7',1);
CREATE INDEX outbox_parked_by_key ON "outbox_parked" (aggregate_id, aggregate_type, place, seq);
CREATE INDEX outbox_parked_by_state ON "outbox_parked" (state, seq);
CREATE INDEX outbox_parked_by_due_at ON "outbox_parked" (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_parked_by_id ON "outbox_parked" (id);
CREATE INDEX outbox_delivered_by_processed_at ON "outbox_delivered" (processed_at);
CREATE INDEX outbox_delivered_by_key ON "outbox_delivered" (aggregate_id);
CREATE INDEX outbox_delivered_by_id ON "outbox_delivered" (id);
CREATE INDEX outbox_inbox_by_processed_at ON "outbox_inbox" (processed_at);
CREATE INDEX outbox_parked_by_queue ON "outbox_parked" ((CASE WHEN attempts = 0 THEN '0' ELSE '1' END ||
	CASE WHEN topic <> '' THEN topic WHEN aggregate_type <> '' THEN aggregate_type ELSE event_type END), due_at) WHERE due_at IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('outbox_events',10);
COMMIT;
