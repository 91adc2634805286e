-- Times are epoch seconds. A `body` is MessagePack, under zstd if it can be large, and comes last
-- so that scans can skip it.

-- Every record has one `seq`, its place in arrival order, and lies in `journal` or in `alarms`.
-- A row is one loose record, or a block of many from one stream; `seq` is that of its last.
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY,
    stream TEXT NOT NULL,  -- the device that was read; empty for ticks, failed polls, rules and settings
    loose INTEGER NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX journal_by_stream ON journal (stream, seq, start, end);
CREATE INDEX journal_loose ON journal (stream, seq, start) WHERE loose;

-- When each series was read, as far as blocks go.
CREATE TABLE series (
    device TEXT NOT NULL,
    interface TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    PRIMARY KEY (device, interface)
) WITHOUT ROWID;

-- A row is one record of alarms, with the verdicts that they got live.
CREATE TABLE alarms (
    seq INTEGER PRIMARY KEY,
    first_number INTEGER NOT NULL UNIQUE,
    time REAL NOT NULL,
    rules_version INTEGER NOT NULL,
    backlog INTEGER NOT NULL,
    verdicts BLOB NOT NULL,
    body BLOB NOT NULL
);

CREATE TABLE incidents (
    id INTEGER PRIMARY KEY,
    device TEXT NOT NULL,
    start REAL NOT NULL,
    end REAL NOT NULL,
    open INTEGER NOT NULL,
    rule TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX incidents_open ON incidents (id) WHERE open;

-- What receivers are to be sent, in order: news of an incident, or some alarms of one record.
CREATE TABLE outbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    incident INTEGER,
    alarms_seq INTEGER,
    released_rule TEXT,  -- the alarms that this rule held back; null for the kept ones
    count INTEGER NOT NULL DEFAULT 0,
    UNIQUE (alarms_seq, released_rule)
);
CREATE TRIGGER incident_opened AFTER INSERT ON incidents
    BEGIN INSERT INTO outbox (incident) VALUES (new.id); END;
CREATE TRIGGER incident_changed AFTER UPDATE ON incidents WHEN (old.open, old.rule) != (new.open, new.rule)
    BEGIN INSERT INTO outbox (incident) VALUES (new.id); END;
CREATE TABLE receivers (name TEXT PRIMARY KEY, position INTEGER NOT NULL);

-- The pipeline after record `seq`. The newest serves a restart; history can be cut at an anchor.
CREATE TABLE checkpoints (seq INTEGER PRIMARY KEY, time REAL NOT NULL, anchor INTEGER NOT NULL);
CREATE TABLE checkpoint_parts (
    seq INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (seq, offset)
);

CREATE TABLE rule_versions (
    version INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    who TEXT NOT NULL,
    why TEXT NOT NULL,
    body BLOB NOT NULL
);

CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    start REAL NOT NULL,
    end REAL NOT NULL,
    device TEXT NOT NULL,
    interface TEXT NOT NULL,
    label TEXT NOT NULL,
    time REAL NOT NULL,
    who TEXT NOT NULL,
    UNIQUE (device, start, end, interface, label)
);

CREATE TABLE cursors (name TEXT PRIMARY KEY, cursor BLOB NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, body BLOB NOT NULL);
