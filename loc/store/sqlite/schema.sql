-- Format 2. format_3.sql is run after it.

-- All that people wrote, and all that holds their words, lives here and nowhere else. When SQLite
-- rebalances a table it can leave old copies of rows in a page's unused space, even with
-- secure_delete. So this table is never rebalanced: a row is appended, and after that only ever
-- overwritten with as many bytes. See slots.py.
CREATE TABLE slots (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE free_slots (size INTEGER, slot INTEGER, PRIMARY KEY (size, slot)) WITHOUT ROWID;

-- A thread, a shelf or a user. A row is never deleted, so its version never starts again.
CREATE TABLE corpora (
    id INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL, -- for a user, a hash of their id
    version INTEGER NOT NULL DEFAULT 0,
    erasures INTEGER NOT NULL DEFAULT 0,
    last_key INTEGER NOT NULL DEFAULT 0, -- for a thread, also its length
    last_vector INTEGER NOT NULL DEFAULT 0,
    -- The texts after `segmented` are in no segment yet.
    segmented INTEGER NOT NULL DEFAULT 0,
    loose_texts INTEGER NOT NULL DEFAULT 0,
    loose_chars INTEGER NOT NULL DEFAULT 0,
    -- Of a thread.
    state TEXT NOT NULL DEFAULT '{}',
    user INTEGER,
    updated_at REAL,
    requests INTEGER NOT NULL DEFAULT 0,
    author INTEGER NOT NULL DEFAULT 0, -- who recorded the last request
    -- Of a user.
    id_slot INTEGER,
    notes_slot INTEGER,
    UNIQUE (collection, kind, name)
);
CREATE INDEX threads_by_time ON corpora (collection, updated_at, name) WHERE updated_at IS NOT NULL;
CREATE INDEX threads_by_user ON corpora (user, updated_at, name) WHERE user IS NOT NULL;

-- The last key that a book, or an event in its user's corpus, was given.
CREATE TABLE last_key (value INTEGER NOT NULL);
INSERT INTO last_key VALUES (0);

CREATE TABLE events (
    corpus INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    slot INTEGER NOT NULL,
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
    user INTEGER,
    user_key INTEGER,
    abandoned INTEGER NOT NULL DEFAULT 0, -- kept only where there is a user
    PRIMARY KEY (corpus, sequence),
    UNIQUE (corpus, event_id)
) WITHOUT ROWID;
CREATE INDEX protected_events ON events (corpus) WHERE protected AND NOT released;
CREATE INDEX events_by_user ON events (user, user_key) WHERE user IS NOT NULL;
CREATE INDEX events_by_key ON events (user_key) WHERE user_key IS NOT NULL;

CREATE TABLE books (
    key INTEGER PRIMARY KEY,
    corpus INTEGER NOT NULL,
    collection TEXT NOT NULL,
    id TEXT NOT NULL,
    slot INTEGER NOT NULL,
    source TEXT NOT NULL,
    importance REAL NOT NULL,
    tokens INTEGER,
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL,
    expires_at REAL,
    origin_session TEXT, -- the thread that it was copied from, and is erased with
    origin_sequence INTEGER, -- NULL for a copy of one of that thread's own books
    UNIQUE (collection, id)
);
CREATE INDEX books_on_shelf ON books (corpus);
CREATE INDEX books_of_source ON books (corpus, source);
CREATE INDEX books_that_expire ON books (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX books_from_thread ON books (collection, origin_session, origin_sequence)
    WHERE origin_session IS NOT NULL;

-- Texts that wait for their vectors. See outbox.py for the life of a row.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    corpus INTEGER NOT NULL,
    key INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failed INTEGER NOT NULL DEFAULT 0,
    words_only INTEGER NOT NULL DEFAULT 0,
    due_at REAL DEFAULT 0,
    worker INTEGER,
    error TEXT,
    UNIQUE (corpus, words_only, key)
);

-- A model is known by its name and by its vector for one fixed sentence.
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    probe BLOB NOT NULL,
    current INTEGER NOT NULL DEFAULT 0 -- every text has its vectors or is in the outbox
);

-- `data` holds one int8 vector for each embedded part of the text.
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    corpus INTEGER NOT NULL,
    key INTEGER NOT NULL,
    user INTEGER,
    user_key INTEGER,
    model INTEGER NOT NULL,
    data BLOB NOT NULL,
    -- Their place in a segment, while `data` is empty. See vectors.py.
    slot INTEGER,
    start INTEGER,
    length INTEGER,
    UNIQUE (corpus, key)
);
CREATE INDEX vectors_of_corpus ON vectors (corpus);
CREATE INDEX vectors_of_user ON vectors (user) WHERE user IS NOT NULL;

CREATE TABLE segments (
    corpus INTEGER NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    version INTEGER NOT NULL DEFAULT 0, -- of the index that built it; 0 if it is not built
    slot INTEGER,
    bytes INTEGER,
    PRIMARY KEY (corpus, last)
) WITHOUT ROWID;
CREATE INDEX segments_by_version ON segments (version);

-- Ids and numbers of a thread's latest prompts.
CREATE TABLE requests (
    corpus INTEGER NOT NULL,
    number INTEGER NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (corpus, number)
);

-- The system text of those prompts, once for each distinct block.
CREATE TABLE system_texts (
    corpus INTEGER NOT NULL,
    hash INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    last_request INTEGER NOT NULL,
    PRIMARY KEY (corpus, hash)
) WITHOUT ROWID;

-- Fingerprints of messages as we changed them, to know them when a host sends them back.
CREATE TABLE aliases (
    corpus INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (corpus, fingerprint, sequence)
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
