CREATE TABLE outbox_group_delivered (
    seq bigint NOT NULL,
    key_hash bigint NOT NULL,
    size integer NOT NULL,
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    key_type text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL,
    topic text NOT NULL,
    content_type text DEFAULT 'application/json'::text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    unordered boolean DEFAULT false NOT NULL,
    replayed boolean DEFAULT false NOT NULL,
    metadata text,
    payload bytea NOT NULL,
    processed_at timestamp with time zone NOT NULL
);

CREATE TABLE outbox_group_events (
    seq bigint NOT NULL,
    deliver_at timestamp with time zone,
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    key_type text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL,
    topic text NOT NULL,
    content_type text DEFAULT 'application/json'::text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    unordered boolean DEFAULT false NOT NULL,
    replayed boolean DEFAULT false NOT NULL,
    metadata text,
    payload bytea NOT NULL
);

ALTER TABLE outbox_group_events ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME outbox_group_events_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE outbox_group_forwarders (
    id text NOT NULL,
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL,
    cut_off boolean DEFAULT false NOT NULL
);

CREATE TABLE outbox_group_parked (
    seq bigint NOT NULL,
    key_hash bigint NOT NULL,
    size integer NOT NULL,
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    key_type text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    aggregate_type text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL,
    topic text NOT NULL,
    content_type text DEFAULT 'application/json'::text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    unordered boolean DEFAULT false NOT NULL,
    replayed boolean DEFAULT false NOT NULL,
    metadata text,
    payload bytea NOT NULL,
    state text NOT NULL,
    place smallint NOT NULL,
    attempts integer NOT NULL,
    strikes integer NOT NULL,
    last_error text NOT NULL,
    due_at timestamp with time zone
);

CREATE TABLE outbox_group_partitions (
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    id integer NOT NULL,
    owner text DEFAULT ''::text NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    discards bigint DEFAULT 0 NOT NULL
);

CREATE TABLE outbox_group_received (
    message_id text NOT NULL COLLATE pg_catalog."C",
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    handled boolean DEFAULT false NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (fillfactor='80');

CREATE TABLE outbox_group_subscriptions (
    topic text NOT NULL COLLATE pg_catalog."C",
    consumer_group text NOT NULL COLLATE pg_catalog."C",
    remember_micros bigint NOT NULL
);

INSERT INTO outbox_group_delivered VALUES (1, -596360858548812094, 30, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000000', 'orders', 'done', 'delivered', 'shop', 'application/octet-stream', '2027-01-02 03:04:05+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c64656c697665726564', '2027-01-02 17:22:54.477811+00');

INSERT INTO outbox_group_events OVERRIDING SYSTEM VALUE VALUES (6, NULL, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000006', 'orders', 'Größe 🦆', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000006+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');
INSERT INTO outbox_group_events OVERRIDING SYSTEM VALUE VALUES (7, NULL, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000007', 'orders', 'b ', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000007+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');
INSERT INTO outbox_group_events OVERRIDING SYSTEM VALUE VALUES (8, NULL, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000008', 'orders', 'b', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000008+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');
INSERT INTO outbox_group_events OVERRIDING SYSTEM VALUE VALUES (9, NULL, 'books', 'booksshop', '018f3a5e-7c1d-7b2a-9f00-000000000009', '', '', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000009+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');

INSERT INTO outbox_group_forwarders VALUES ('books-1', 'books', '2027-01-02 17:22:59.446287+00', false);

INSERT INTO outbox_group_parked VALUES (2, -3288560385575490173, 25, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000001', 'orders', 'Größe 🦆', 'held', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000001+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c68656c64', 'held', 0, 1, 1, 'refused 🚫', '2027-01-02 17:22:54.471084+00');
INSERT INTO outbox_group_parked VALUES (3, -3288560385575490173, 28, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000002', 'orders', 'Größe 🦆', 'waiting', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000002+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c77616974696e67', 'waiting', 1, 0, 0, '', NULL);
INSERT INTO outbox_group_parked VALUES (5, 7839122152927723038, 28, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000004', 'orders', 'b ', 'waiting', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000004+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c77616974696e67', 'waiting', 1, 0, 0, '', NULL);
INSERT INTO outbox_group_parked VALUES (4, 7839122152927723038, 25, 'books', 'booksshoporders', '018f3a5e-7c1d-7b2a-9f00-000000000003', 'orders', 'b ', 'dead', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000003+00', '2027-01-02 17:22:54.443103+00', false, false, '{"tenant":"é\""}', '\x00ff275c64656164', 'dead', 0, 1, 1, 'refused 🚫', NULL);

INSERT INTO outbox_group_partitions VALUES ('books', 0, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 1, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 2, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 3, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 4, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 5, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 6, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 7, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 8, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 9, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 10, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 11, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 12, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 13, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 14, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 15, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 16, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 17, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 18, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 19, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 20, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 21, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 22, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 23, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 24, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 25, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 26, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 27, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 28, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 29, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 30, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 31, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 32, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 33, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 34, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 35, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 36, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 37, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 38, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 39, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 40, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 41, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 42, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 43, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 44, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 45, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 46, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 47, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 48, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 49, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 50, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 51, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 52, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 53, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 54, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 55, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 56, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 57, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 58, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 59, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 60, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 61, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 62, 'books-1', 70513293902479361, 0);
INSERT INTO outbox_group_partitions VALUES ('books', 63, 'books-1', 70513293902479361, 0);

INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000001', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000002', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000003', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000004', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000006', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000007', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000008', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000009', 'books', 'shop', false, '2126-12-09 17:22:54.442098+00');
INSERT INTO outbox_group_received VALUES ('018f3a5e-7c1d-7b2a-9f00-000000000000', 'books', 'shop', true, '2126-12-09 17:22:54.466107+00');

INSERT INTO outbox_group_subscriptions VALUES ('shop', 'books', 3153600000000000);

SELECT pg_catalog.setval('outbox_group_events_seq_seq', 9, true);

ALTER TABLE ONLY outbox_group_delivered
    ADD CONSTRAINT outbox_group_delivered_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY outbox_group_events
    ADD CONSTRAINT outbox_group_events_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY outbox_group_forwarders
    ADD CONSTRAINT outbox_group_forwarders_pkey PRIMARY KEY (id);

ALTER TABLE ONLY outbox_group_parked
    ADD CONSTRAINT outbox_group_parked_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY outbox_group_partitions
    ADD CONSTRAINT outbox_group_partitions_pkey PRIMARY KEY (consumer_group, id);

ALTER TABLE ONLY outbox_group_received
    ADD CONSTRAINT outbox_group_received_pkey PRIMARY KEY (message_id, consumer_group, topic);

ALTER TABLE ONLY outbox_group_subscriptions
    ADD CONSTRAINT outbox_group_subscriptions_pkey PRIMARY KEY (topic, consumer_group);

CREATE INDEX outbox_group_delivered_by_group ON outbox_group_delivered USING btree (consumer_group, seq);

CREATE INDEX outbox_group_delivered_by_id ON outbox_group_delivered USING btree (id);

CREATE INDEX outbox_group_delivered_by_key ON outbox_group_delivered USING btree (aggregate_id, seq);

CREATE INDEX outbox_group_delivered_by_time ON outbox_group_delivered USING btree (consumer_group, processed_at, seq);

CREATE INDEX outbox_group_events_by_group ON outbox_group_events USING btree (consumer_group, seq);

CREATE INDEX outbox_group_parked_by_due_at ON outbox_group_parked USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_group_parked_by_id ON outbox_group_parked USING btree (id);

CREATE INDEX outbox_group_parked_by_key ON outbox_group_parked USING btree (aggregate_id, key_type, place, seq);

CREATE INDEX outbox_group_parked_by_queue ON outbox_group_parked USING btree ((((consumer_group ||
CASE
    WHEN (attempts = 0) THEN '/0'::text
    ELSE '/1'::text
END) || topic)), due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_group_parked_by_state ON outbox_group_parked USING btree (state, consumer_group, seq);

CREATE INDEX outbox_group_parked_first ON outbox_group_parked USING btree (aggregate_id, key_type) WHERE (place = 0);

CREATE INDEX outbox_group_received_by_time ON outbox_group_received USING btree (expires_at);
ALTER TABLE outbox_partitions ADD COLUMN discards bigint NOT NULL DEFAULT 0;
INSERT INTO outbox_migrations VALUES (3, 1);
