-- Whatever has an index of its own: a thread's history, or a project, team or thread shelf.
CREATE TABLE owners (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collection TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT '{}',
    UNIQUE (collection, kind, name)
);

-- All that people wrote lives here and nowhere else. When SQLite rebalances a table it can leave
-- old copies of rows in a page's unused space, even with secure_delete. So this table is never
-- rebalanced: rows are only appended, and erased by writing as many zero bytes over them.
CREATE TABLE texts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    content TEXT NOT NULL,
    metadata TEXT,
    native TEXT
);

CREATE TABLE events (
    owner INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    text INTEGER NOT NULL,
    role TEXT NOT NULL,
    fingerprint INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    importance REAL NOT NULL,
    protected INTEGER NOT NULL,
    released INTEGER NOT NULL,
    forgotten INTEGER NOT NULL,
    dialect TEXT,
    tokens INTEGER,
    occurred_at REAL NOT NULL,
    utc_offset INTEGER NOT NULL,
    created_at REAL NOT NULL,
    indexed_at REAL,
    PRIMARY KEY (owner, sequence),
    UNIQUE (owner, event_id)
) WITHOUT ROWID;
CREATE INDEX protected_events ON events (owner) WHERE protected AND NOT released;

CREATE TABLE books (
    text INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    collection TEXT NOT NULL,
    id TEXT NOT NULL,
    source TEXT NOT NULL,
    importance REAL NOT NULL,
    tokens INTEGER,
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL,
    expires_at REAL,
    origin_session TEXT,
    origin_sequence INTEGER,
    UNIQUE (collection, id)
);
CREATE INDEX books_by_shelf ON books (owner);
CREATE INDEX books_by_source ON books (owner, source);
CREATE INDEX books_by_expiry ON books (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX books_by_origin ON books (collection, origin_session, origin_sequence)
    WHERE origin_session IS NOT NULL;

-- Texts that wait for their vectors. `key` is an event's sequence or a book's text.
CREATE TABLE outbox (
    text INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    key INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    due_at REAL DEFAULT 0, -- NULL: quarantined until retry_failed
    error TEXT
);
CREATE INDEX outbox_by_owner ON outbox (owner, key, failed);

-- A model is known by its name and by its vector for one fixed sentence.
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    probe BLOB NOT NULL,
    complete INTEGER NOT NULL DEFAULT 0 -- every text has its vectors or is in the outbox
);

-- `data` holds one float16 vector for each embedded passage of the text.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text INTEGER NOT NULL UNIQUE,
    owner INTEGER NOT NULL,
    key INTEGER NOT NULL,
    model INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX vectors_by_owner ON vectors (owner);

-- Ids and numbers of a thread's latest prompts, as zlib-compressed MessagePack.
CREATE TABLE requests (
    owner INTEGER NOT NULL,
    number INTEGER NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (owner, number)
);

-- The system text of those prompts, once for each distinct block.
CREATE TABLE system_texts (
    owner INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    text INTEGER NOT NULL,
    last_request INTEGER NOT NULL,
    PRIMARY KEY (owner, hash)
) WITHOUT ROWID;

-- Fingerprints of messages as we changed them, to know them when a host sends them back.
CREATE TABLE aliases (
    owner INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (owner, fingerprint, sequence)
) WITHOUT ROWID;

-- Hashes of a forgotten thread's ids and messages, so that an import or a host cannot revive it.
-- Those of deleted books have an empty session_id.
CREATE TABLE tombstones (
    collection TEXT NOT NULL,
    session_id TEXT NOT NULL,
    mark INTEGER NOT NULL,
    times INTEGER NOT NULL,
    PRIMARY KEY (collection, session_id, mark)
) WITHOUT ROWID;

-- Inserting a text's id here erases it, and all that was derived from it.
CREATE VIEW erasures AS SELECT NULL AS text;
CREATE TRIGGER erase INSTEAD OF INSERT ON erasures BEGIN
    UPDATE texts SET
        content = zeroblob(octet_length(content)),
        metadata = iif(metadata IS NULL, NULL, zeroblob(octet_length(metadata))),
        native = iif(native IS NULL, NULL, zeroblob(octet_length(native)))
    WHERE id = new.text;
    DELETE FROM vectors WHERE text = new.text;
    DELETE FROM outbox WHERE text = new.text;
END;
CREATE TRIGGER erase_event AFTER DELETE ON events BEGIN
    INSERT INTO erasures VALUES (old.text);
END;
CREATE TRIGGER erase_book AFTER DELETE ON books BEGIN
    INSERT INTO erasures VALUES (old.text);
END;
CREATE TRIGGER erase_system_text AFTER DELETE ON system_texts BEGIN
    INSERT INTO erasures VALUES (old.text);
END;
