CREATE TABLE outbox_delivered (
    seq bigint NOT NULL,
    key_hash bigint NOT NULL,
    size integer NOT NULL,
    id uuid NOT NULL,
    aggregate_type text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL,
    topic text NOT NULL,
    content_type text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    created_at timestamp with time zone NOT NULL,
    unordered boolean NOT NULL,
    replayed boolean NOT NULL,
    metadata text,
    payload bytea NOT NULL,
    processed_at timestamp with time zone NOT NULL
);

CREATE TABLE outbox_events (
    seq bigint NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    aggregate_type character varying(128) DEFAULT ''::character varying NOT NULL COLLATE pg_catalog."C",
    aggregate_id character varying(512) DEFAULT ''::character varying NOT NULL COLLATE pg_catalog."C",
    event_type character varying(255) NOT NULL,
    topic character varying(255) DEFAULT ''::character varying NOT NULL,
    content_type character varying(255) DEFAULT 'application/json'::character varying NOT NULL,
    occurred_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    deliver_at timestamp with time zone,
    unordered boolean DEFAULT false NOT NULL,
    replayed boolean DEFAULT false NOT NULL,
    metadata text,
    payload bytea NOT NULL
);

ALTER TABLE outbox_events ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME outbox_events_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE outbox_forwarders (
    id text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    cut_off boolean DEFAULT false NOT NULL
);

CREATE TABLE outbox_inbox (
    handler text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    processed_at bigint NOT NULL
);

CREATE TABLE outbox_migrations (
    version integer NOT NULL,
    oldest_reader integer NOT NULL
);

CREATE TABLE outbox_parked (
    seq bigint NOT NULL,
    key_hash bigint NOT NULL,
    size integer NOT NULL,
    id uuid NOT NULL,
    aggregate_type text NOT NULL COLLATE pg_catalog."C",
    aggregate_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL,
    topic text NOT NULL,
    content_type text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    created_at timestamp with time zone NOT NULL,
    unordered boolean NOT NULL,
    replayed boolean NOT NULL,
    metadata text,
    payload bytea NOT NULL,
    state text NOT NULL,
    place smallint NOT NULL,
    attempts integer NOT NULL,
    strikes integer NOT NULL,
    last_error text NOT NULL,
    due_at timestamp with time zone
);

CREATE TABLE outbox_partitions (
    id integer NOT NULL,
    owner text DEFAULT ''::text NOT NULL,
    token bigint DEFAULT 0 NOT NULL
);

INSERT INTO outbox_delivered VALUES (1, -596360858548812094, 30, '018f3a5e-7c1d-7b2a-9f00-000000000000', 'orders', 'done', 'delivered', 'shop', 'application/octet-stream', '2027-01-02 03:04:05+00', '2027-01-02 06:04:14.249393+00', false, false, '{"tenant":"é\""}', '\x00ff275c64656c697665726564', '2027-01-02 06:04:14.300565+00');

INSERT INTO outbox_events OVERRIDING SYSTEM VALUE VALUES (7, '018f3a5e-7c1d-7b2a-9f00-000000000006', 'orders', 'Größe 🦆', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000006+00', '2027-01-02 06:04:14.31397+00', NULL, false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');
INSERT INTO outbox_events OVERRIDING SYSTEM VALUE VALUES (8, '018f3a5e-7c1d-7b2a-9f00-000000000007', 'orders', 'b ', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000007+00', '2027-01-02 06:04:14.31397+00', NULL, false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');
INSERT INTO outbox_events OVERRIDING SYSTEM VALUE VALUES (9, '018f3a5e-7c1d-7b2a-9f00-000000000008', 'orders', 'b', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000008+00', '2027-01-02 06:04:14.31397+00', NULL, false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');
INSERT INTO outbox_events OVERRIDING SYSTEM VALUE VALUES (10, '018f3a5e-7c1d-7b2a-9f00-000000000009', '', '', 'pending', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000009+00', '2027-01-02 06:04:14.31397+00', NULL, false, false, '{"tenant":"é\""}', '\x00ff275c70656e64696e67');

INSERT INTO outbox_forwarders VALUES ('old-forwarder', '2027-01-02 03:04:05+00', true);

INSERT INTO outbox_inbox VALUES ('books', '018f3a5e-7c1d-7b2a-9f00-000000000000', 1798869854319629);

INSERT INTO outbox_migrations VALUES (1, 1);
INSERT INTO outbox_migrations VALUES (2, 1);

INSERT INTO outbox_parked VALUES (6, -9070439127149415094, 28, '018f3a5e-7c1d-7b2a-9f00-000000000005', 'orders', 'c', 'delayed', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000005+00', '2027-01-02 06:04:14.249393+00', true, false, '{"tenant":"é\""}', '\x00ff275c64656c61796564', 'delayed', 2, 0, 0, '', '2027-01-02 06:04:17.249393+00');
INSERT INTO outbox_parked VALUES (3, -3288560385575490173, 28, '018f3a5e-7c1d-7b2a-9f00-000000000002', 'orders', 'Größe 🦆', 'waiting', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000002+00', '2027-01-02 06:04:14.249393+00', false, false, '{"tenant":"é\""}', '\x00ff275c77616974696e67', 'waiting', 1, 0, 0, '', NULL);
INSERT INTO outbox_parked VALUES (5, 7839122152927723038, 28, '018f3a5e-7c1d-7b2a-9f00-000000000004', 'orders', 'b ', 'waiting', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000004+00', '2027-01-02 06:04:14.249393+00', false, false, '{"tenant":"é\""}', '\x00ff275c77616974696e67', 'waiting', 1, 0, 0, '', NULL);
INSERT INTO outbox_parked VALUES (4, 7839122152927723038, 25, '018f3a5e-7c1d-7b2a-9f00-000000000003', 'orders', 'b ', 'dead', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000003+00', '2027-01-02 06:04:14.249393+00', false, false, '{"tenant":"é\""}', '\x00ff275c64656164', 'dead', 0, 1, 1, 'refused 🚫', NULL);
INSERT INTO outbox_parked VALUES (2, -3288560385575490173, 25, '018f3a5e-7c1d-7b2a-9f00-000000000001', 'orders', 'Größe 🦆', 'held', 'shop', 'application/octet-stream', '2027-01-02 03:04:05.000001+00', '2027-01-02 06:04:14.249393+00', false, false, '{"tenant":"é\""}', '\x00ff275c68656c64', 'held', 0, 0, 0, 'not tried yet: its topic is slow', '2027-01-02 06:04:14.375973+00');

INSERT INTO outbox_partitions VALUES (0, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (1, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (2, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (3, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (4, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (5, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (6, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (7, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (8, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (9, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (10, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (11, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (12, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (13, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (14, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (15, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (16, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (17, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (18, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (19, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (20, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (21, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (22, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (23, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (24, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (25, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (26, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (27, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (28, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (29, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (30, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (31, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (32, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (33, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (34, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (35, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (36, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (37, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (38, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (39, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (40, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (41, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (42, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (43, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (44, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (45, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (46, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (47, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (48, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (49, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (50, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (51, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (52, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (53, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (54, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (55, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (56, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (57, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (58, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (59, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (60, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (61, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (62, 'shop-6kbacp2z4b', 1);
INSERT INTO outbox_partitions VALUES (63, 'shop-6kbacp2z4b', 1);

SELECT pg_catalog.setval('outbox_events_seq_seq', 10, true);

ALTER TABLE ONLY outbox_delivered
    ADD CONSTRAINT outbox_delivered_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY outbox_events
    ADD CONSTRAINT outbox_events_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY outbox_forwarders
    ADD CONSTRAINT outbox_forwarders_pkey PRIMARY KEY (id);

ALTER TABLE ONLY outbox_inbox
    ADD CONSTRAINT outbox_inbox_pkey PRIMARY KEY (handler, message_id);

ALTER TABLE ONLY outbox_migrations
    ADD CONSTRAINT outbox_migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY outbox_parked
    ADD CONSTRAINT outbox_parked_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY outbox_partitions
    ADD CONSTRAINT outbox_partitions_pkey PRIMARY KEY (id);

CREATE INDEX outbox_delivered_aggregate_id_seq_idx ON outbox_delivered USING btree (aggregate_id, seq);

CREATE INDEX outbox_delivered_id_idx ON outbox_delivered USING btree (id);

CREATE INDEX outbox_delivered_processed_at_seq_idx ON outbox_delivered USING btree (processed_at, seq);

CREATE INDEX outbox_inbox_processed_at_idx ON outbox_inbox USING btree (processed_at);

CREATE INDEX outbox_parked_aggregate_id_aggregate_type_idx ON outbox_parked USING btree (aggregate_id, aggregate_type) WHERE (place = 0);

CREATE INDEX outbox_parked_aggregate_id_aggregate_type_place_seq_idx ON outbox_parked USING btree (aggregate_id, aggregate_type, place, seq);

CREATE INDEX outbox_parked_by_queue ON outbox_parked USING btree (((
CASE
    WHEN (attempts = 0) THEN '0'::text
    ELSE '1'::text
END ||
CASE
    WHEN (topic <> ''::text) THEN topic
    WHEN (aggregate_type <> ''::text) THEN aggregate_type
    ELSE event_type
END)), due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_parked_due_at_idx ON outbox_parked USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_parked_id_idx ON outbox_parked USING btree (id);

CREATE INDEX outbox_parked_state_seq_idx ON outbox_parked USING btree (state, seq);

