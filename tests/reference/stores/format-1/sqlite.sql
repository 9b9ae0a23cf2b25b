PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE ledger (seq INTEGER PRIMARY KEY, month TEXT NOT NULL, line TEXT NOT NULL);
INSERT INTO "ledger" VALUES(1,'2027-01','{"v":1,"at":"2027-01-15T00:00:00.000Z","event":"accepted","id":"m-73a9bef499bbf4dc","sender":"ann","target":"bo","landing":"started","hop":1,"purpose":"message","text":"hello"}');
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    recipient TEXT NOT NULL,
    shelf TEXT NOT NULL DEFAULT 'waiting',
    id TEXT NOT NULL,
    checksum BIGINT NOT NULL,
    status TEXT NOT NULL,
    claimer TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    redelivery BOOLEAN NOT NULL DEFAULT FALSE,
    resolved_at TEXT,
    delivered_to TEXT,
    damage TEXT,
    sender TEXT NOT NULL,
    sender_session TEXT,
    reply_to TEXT,
    taint TEXT,
    sent_at TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "messages" VALUES(1,'chat','resolved','20270115T000000-f5b16522',759459508,'delivered',NULL,0,0,'2027-01-15T00:00:00+00:00','talk',NULL,'nightly','night',NULL,'{"private":true,"untrusted":false}','2027-01-15T00:00:00+00:00','delivered é');
INSERT INTO "messages" VALUES(2,'chat','resolved','20270115T000000-4a58b791',2827116352,'dismissed',NULL,0,0,'2027-01-15T00:00:00+00:00',NULL,NULL,'nightly','night',NULL,'{"private":true,"untrusted":false}','2027-01-15T00:00:00+00:00','dismissed');
INSERT INTO "messages" VALUES(3,'chat','waiting','20270115T000000-df6af1d8',238038587,'set-aside',NULL,5,1,NULL,NULL,NULL,'nightly','night',NULL,'{"private":true,"untrusted":false}','2027-01-15T00:00:00+00:00','set aside');
INSERT INTO "messages" VALUES(4,'chat','waiting','20270115T000000-303e61cd',2820850307,'claimed','a461b55ef55b7bea',0,0,NULL,NULL,NULL,'nightly','night',NULL,'{"private":true,"untrusted":false}','2027-01-15T00:00:00+00:00','claimed');
INSERT INTO "messages" VALUES(5,'chat','waiting','20270115T000000-c4bb86c3',3570760377,'pending',NULL,0,0,NULL,NULL,NULL,'nightly','night','20270115T000000-f5b16522','{"private":true,"untrusted":false}','2027-01-15T00:00:00+00:00','pending');
CREATE TABLE producers (name VARCHAR(64) PRIMARY KEY);
INSERT INTO "producers" VALUES('nightly');
INSERT INTO "producers" VALUES('chat');
CREATE TABLE records (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key));
INSERT INTO "records" VALUES('calendar','sessions','{"format":1,"tidied_day":20833}');
INSERT INTO "records" VALUES('sessions','ann','{"key":"ann","name":"ann","agent":"demo","workspace":"shop","connected":true,"host":"fd809a9a9e925b79","taint":{"private":false,"untrusted":false},"traffic_ms":1799971200000}');
INSERT INTO "records" VALUES('sessions','bo','{"key":"bo","name":"bo","agent":"demo","workspace":"shop","connected":true,"host":"fd809a9a9e925b79","state":"running","turn":1,"turn_is_fetched":false,"taint":{"private":false,"untrusted":false},"traffic_ms":1799971200000,"inbox":[{"id":"m-73a9bef499bbf4dc","sender":"ann","hop":1,"stage":"started"}]}');
INSERT INTO "records" VALUES('enrolled','ann','true');
INSERT INTO "records" VALUES('enrolled','bo','true');
INSERT INTO "records" VALUES('senders','ann','{"bucket":[58000,1799971200000],"history":[["bo",1799971200000,"17d8eae34976ac2d0f170482"]]}');
INSERT INTO "records" VALUES('messages','m-73a9bef499bbf4dc','{"sender":"ann","sender_name":"ann","target":"bo","body":"hello","taint":{"private":false,"untrusted":false}}');
CREATE TABLE runs (
    token VARCHAR(16) NOT NULL,
    producer VARCHAR(64) NOT NULL,
    session VARCHAR(128) NOT NULL,
    pid INTEGER NOT NULL,
    started_at TEXT NOT NULL
);
INSERT INTO "runs" VALUES('fd3feb3c9250b797','nightly','night',4242,'2027-01-15T00:00:00+00:00');
INSERT INTO "runs" VALUES('4a9b528b69636321','chat','talk',4242,'2027-01-15T00:00:00+00:00');
CREATE TABLE taints (session VARCHAR(128), flag VARCHAR(16), PRIMARY KEY (session, flag));
INSERT INTO "taints" VALUES('night','private');
INSERT INTO "taints" VALUES('talk','private');
CREATE INDEX messages_in_order ON messages (recipient, shelf, seq);
CREATE INDEX ledger_in_order ON ledger (month, seq);
COMMIT;
