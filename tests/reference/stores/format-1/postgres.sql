CREATE SCHEMA format_1;
CREATE TABLE format_1.format (
    version integer NOT NULL
);
CREATE TABLE format_1.ledger (
    seq bigint NOT NULL,
    month text NOT NULL,
    line text NOT NULL
);
ALTER TABLE format_1.ledger ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME format_1.ledger_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE format_1.messages (
    seq bigint NOT NULL,
    recipient text NOT NULL,
    shelf text DEFAULT 'waiting'::text NOT NULL,
    id text NOT NULL,
    checksum bigint NOT NULL,
    status text NOT NULL,
    claimer text,
    failures integer DEFAULT 0 NOT NULL,
    redelivery boolean DEFAULT false NOT NULL,
    resolved_at timestamp with time zone,
    delivered_to text,
    damage text,
    sender text NOT NULL,
    sender_session text,
    reply_to text,
    taint text,
    sent_at timestamp with time zone NOT NULL,
    body text NOT NULL
);
ALTER TABLE format_1.messages ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME format_1.messages_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE format_1.producers (
    name character varying(64) NOT NULL
);
CREATE TABLE format_1.records (
    kind text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE format_1.runs (
    token character varying(16) NOT NULL,
    producer character varying(64) NOT NULL,
    session character varying(128) NOT NULL,
    pid integer NOT NULL,
    started_at timestamp with time zone NOT NULL
);
CREATE TABLE format_1.taints (
    session character varying(128) NOT NULL,
    flag character varying(16) NOT NULL
);
INSERT INTO format_1.format VALUES (1);
INSERT INTO format_1.ledger OVERRIDING SYSTEM VALUE VALUES (1, '2027-01', '{"v":1,"at":"2027-01-15T00:00:00.000Z","event":"accepted","id":"m-73a9bef499bbf4dc","sender":"ann","target":"bo","landing":"started","hop":1,"purpose":"message","text":"hello"}');
INSERT INTO format_1.messages OVERRIDING SYSTEM VALUE VALUES (1, 'chat', 'resolved', '20270115T000000-f5b16522', 759459508, 'delivered', NULL, 0, false, '2027-01-15 00:00:00+00', 'talk', NULL, 'nightly', 'night', NULL, '{"private":true,"untrusted":false}', '2027-01-15 00:00:00+00', 'delivered é');
INSERT INTO format_1.messages OVERRIDING SYSTEM VALUE VALUES (2, 'chat', 'resolved', '20270115T000000-4a58b791', 2827116352, 'dismissed', NULL, 0, false, '2027-01-15 00:00:00+00', NULL, NULL, 'nightly', 'night', NULL, '{"private":true,"untrusted":false}', '2027-01-15 00:00:00+00', 'dismissed');
INSERT INTO format_1.messages OVERRIDING SYSTEM VALUE VALUES (3, 'chat', 'waiting', '20270115T000000-df6af1d8', 238038587, 'set-aside', NULL, 5, true, NULL, NULL, NULL, 'nightly', 'night', NULL, '{"private":true,"untrusted":false}', '2027-01-15 00:00:00+00', 'set aside');
INSERT INTO format_1.messages OVERRIDING SYSTEM VALUE VALUES (4, 'chat', 'waiting', '20270115T000000-303e61cd', 2820850307, 'claimed', 'a461b55ef55b7bea', 0, false, NULL, NULL, NULL, 'nightly', 'night', NULL, '{"private":true,"untrusted":false}', '2027-01-15 00:00:00+00', 'claimed');
INSERT INTO format_1.messages OVERRIDING SYSTEM VALUE VALUES (5, 'chat', 'waiting', '20270115T000000-c4bb86c3', 3570760377, 'pending', NULL, 0, false, NULL, NULL, NULL, 'nightly', 'night', '20270115T000000-f5b16522', '{"private":true,"untrusted":false}', '2027-01-15 00:00:00+00', 'pending');
INSERT INTO format_1.producers VALUES ('nightly');
INSERT INTO format_1.producers VALUES ('chat');
INSERT INTO format_1.records VALUES ('calendar', 'sessions', '{"format":1,"tidied_day":20833}');
INSERT INTO format_1.records VALUES ('sessions', 'ann', '{"key":"ann","name":"ann","agent":"demo","workspace":"shop","connected":true,"host":"fd809a9a9e925b79","taint":{"private":false,"untrusted":false},"traffic_ms":1799971200000}');
INSERT INTO format_1.records VALUES ('enrolled', 'ann', 'true');
INSERT INTO format_1.records VALUES ('enrolled', 'bo', 'true');
INSERT INTO format_1.records VALUES ('sessions', 'bo', '{"key":"bo","name":"bo","agent":"demo","workspace":"shop","connected":true,"host":"fd809a9a9e925b79","state":"running","turn":1,"turn_is_fetched":false,"taint":{"private":false,"untrusted":false},"traffic_ms":1799971200000,"inbox":[{"id":"m-73a9bef499bbf4dc","sender":"ann","hop":1,"stage":"started"}]}');
INSERT INTO format_1.records VALUES ('senders', 'ann', '{"bucket":[58000,1799971200000],"history":[["bo",1799971200000,"17d8eae34976ac2d0f170482"]]}');
INSERT INTO format_1.records VALUES ('messages', 'm-73a9bef499bbf4dc', '{"sender":"ann","sender_name":"ann","target":"bo","body":"hello","taint":{"private":false,"untrusted":false}}');
INSERT INTO format_1.runs VALUES ('fd3feb3c9250b797', 'nightly', 'night', 4242, '2027-01-15 00:00:00+00');
INSERT INTO format_1.runs VALUES ('4a9b528b69636321', 'chat', 'talk', 4242, '2027-01-15 00:00:00+00');
INSERT INTO format_1.taints VALUES ('night', 'private');
INSERT INTO format_1.taints VALUES ('talk', 'private');
SELECT pg_catalog.setval('format_1.ledger_seq_seq', 1, true);
SELECT pg_catalog.setval('format_1.messages_seq_seq', 5, true);
ALTER TABLE ONLY format_1.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY format_1.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY format_1.producers
    ADD CONSTRAINT producers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY format_1.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY format_1.taints
    ADD CONSTRAINT taints_pkey PRIMARY KEY (session, flag);
CREATE INDEX ledger_in_order ON format_1.ledger USING btree (month, seq);
CREATE INDEX messages_in_order ON format_1.messages USING btree (recipient, shelf, seq);
