-- Format 1, after which format_2.sql is run.
--
-- `@name` stands for a table or sequence in our own schema.
--
-- `collection` and `corpus` are hashes of the names (see corpora.py): an index entry has no room
-- for two names of 512 characters, and a client can work out a row's key without asking for it.
-- Every key starts with `collection`, and no statement joins two collections.
--
-- Whatever a caller gives is `bytea` that holds UTF-8. `text` refuses NUL, and its order and the
-- characters that it takes depend on how the database was made.
--
-- The planner takes most threads for one row long, and then finds one index as good as another. So
-- where two would start alike, the second is on an expression such as `corpus || ''`, and is
-- partial. Only the statements that are meant for it repeat those, and they fit no other.

-- A thread, a shelf or a user. A row is never deleted, so its version never starts again.
CREATE TABLE @corpora (
    collection bytea,
    corpus bytea,
    collection_name bytea NOT NULL,
    kind text NOT NULL,
    name bytea, -- NULL for a user who is erased
    version bigint NOT NULL DEFAULT 0,
    erasures bigint NOT NULL DEFAULT 0,
    last_key bigint NOT NULL DEFAULT 0, -- for a thread, also its length
    last_vector bigint NOT NULL DEFAULT 0,
    -- The texts after `segmented` are in no segment yet.
    segmented bigint NOT NULL DEFAULT 0,
    loose_texts bigint NOT NULL DEFAULT 0,
    loose_chars bigint NOT NULL DEFAULT 0,
    -- Of a thread.
    state bytea NOT NULL DEFAULT '{}',
    of_user bytea, -- the corpus of its user
    updated_at float8,
    requests bigint NOT NULL DEFAULT 0,
    author bigint NOT NULL DEFAULT 0, -- who recorded the last request
    -- Of a user.
    notes bytea,
    PRIMARY KEY (collection, corpus)
) WITH (fillfactor = 70); -- leaves room for a row's next version on its own page
CREATE INDEX threads_by_time ON @corpora (collection, updated_at, name)
    WHERE updated_at IS NOT NULL;
CREATE INDEX threads_by_user ON @corpora (collection, of_user, updated_at, name)
    WHERE of_user IS NOT NULL;

CREATE TABLE @events (
    collection bytea,
    corpus bytea,
    sequence bigint,
    event_id bytea NOT NULL,
    role text NOT NULL,
    fingerprint bigint NOT NULL,
    parent bigint NOT NULL,
    importance float8 NOT NULL,
    protected boolean NOT NULL,
    released boolean NOT NULL,
    forgotten boolean NOT NULL,
    dialect text,
    tokens bigint,
    occurred_at float8 NOT NULL,
    utc_offset integer NOT NULL,
    created_at float8 NOT NULL,
    indexed_at float8,
    chars integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (collection, corpus, sequence)
);
CREATE UNIQUE INDEX events_by_id ON @events (collection, (corpus || event_id))
    WHERE event_id IS NOT NULL;
CREATE INDEX protected_events ON @events (collection, (corpus || ''))
    WHERE protected AND NOT released;

-- The keys of books, and of events in their user's corpus. They are drawn only under the lock of
-- that corpus, so within it they rise in the order of their commits.
CREATE SEQUENCE @keys;

-- The corpus of a user: where each event of their threads stands in it.
CREATE TABLE @user_events (
    collection bytea,
    key bigint NOT NULL,
    of_user bytea NOT NULL,
    corpus bytea,
    sequence bigint,
    abandoned boolean NOT NULL DEFAULT false,
    stamp bigint, -- the user's `last_vector` when the event's vectors came
    PRIMARY KEY (collection, corpus, sequence)
);
CREATE UNIQUE INDEX user_events_by_key ON @user_events (collection, (key + 0))
    WHERE key IS NOT NULL;
CREATE INDEX user_events_in_order ON @user_events (collection, of_user, key)
    WHERE of_user IS NOT NULL;
CREATE INDEX user_events_by_stamp ON @user_events (collection, (of_user || ''), stamp)
    WHERE stamp IS NOT NULL;

CREATE TABLE @books (
    collection bytea,
    key bigint,
    corpus bytea NOT NULL,
    id bytea NOT NULL,
    source bytea NOT NULL,
    importance float8 NOT NULL,
    tokens bigint,
    created_at float8 NOT NULL,
    updated_at float8 NOT NULL,
    expires_at float8,
    origin_session bytea, -- the thread that it was copied from, and is erased with
    origin_sequence bigint, -- NULL for a copy of one of that thread's own books
    chars integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (collection, key)
);
CREATE UNIQUE INDEX books_by_id ON @books (collection, id) WHERE id IS NOT NULL;
CREATE INDEX books_on_shelf ON @books (collection, corpus, key) WHERE corpus IS NOT NULL;
CREATE INDEX books_of_source ON @books (collection, sha256(corpus || source))
    WHERE source IS NOT NULL;
CREATE INDEX books_that_expire ON @books (collection, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX books_from_thread ON @books (collection, origin_session, origin_sequence)
    WHERE origin_session IS NOT NULL;

-- Texts that wait for their vectors. See outbox.py.
CREATE TABLE @outbox (
    collection bytea,
    corpus bytea,
    key bigint,
    id bigint GENERATED ALWAYS AS IDENTITY,
    chars integer NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    failed boolean NOT NULL DEFAULT false,
    words_only boolean NOT NULL DEFAULT false,
    due_at float8 DEFAULT 0,
    worker bigint,
    error bytea,
    PRIMARY KEY (collection, corpus, words_only, key)
);
CREATE INDEX jobs_in_order ON @outbox (id); -- an indexer takes the jobs of every collection

-- `data` holds one int8 vector for each embedded part of the text.
CREATE TABLE @vectors (
    collection bytea,
    corpus bytea,
    key bigint,
    model integer NOT NULL,
    stamp bigint NOT NULL, -- the corpus's `last_vector` when it came
    data bytea NOT NULL,
    PRIMARY KEY (collection, corpus, key)
);
CREATE INDEX vectors_by_stamp ON @vectors (collection, (corpus || ''), stamp)
    WHERE stamp IS NOT NULL;

CREATE TABLE @segments (
    collection bytea,
    corpus bytea,
    first bigint NOT NULL,
    last bigint,
    version integer NOT NULL DEFAULT 0, -- of the index that built it; 0 if it is not built
    data bytea,
    PRIMARY KEY (collection, corpus, last)
);
CREATE INDEX segments_by_version ON @segments (version); -- for indexers, as `jobs_in_order`

-- Ids and numbers of a thread's latest prompts.
CREATE TABLE @requests (
    collection bytea,
    corpus bytea,
    number bigint,
    record bytea NOT NULL,
    PRIMARY KEY (collection, corpus, number)
);

-- The system text of those prompts, once for each distinct block.
CREATE TABLE @system_texts (
    collection bytea,
    corpus bytea,
    hash bigint,
    last_request bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (collection, corpus, hash)
);

-- Fingerprints of messages as we changed them, to know them when a host sends them back.
CREATE TABLE @aliases (
    collection bytea,
    corpus bytea,
    fingerprint bigint,
    sequence bigint,
    PRIMARY KEY (collection, corpus, fingerprint, sequence)
);

-- Hashes of a forgotten thread's ids and messages, so that an import or a host cannot revive it.
-- Those of deleted books are in the corpus of the project's shelf.
CREATE TABLE @tombstones (
    collection bytea,
    corpus bytea,
    mark bigint,
    times bigint NOT NULL,
    PRIMARY KEY (collection, corpus, mark)
);

-- The last three tables hold nothing of any collection. Each shard has its own.

-- A model is known by its name and by its vector for one fixed sentence.
CREATE TABLE @models (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name bytea NOT NULL,
    probe bytea NOT NULL,
    current boolean NOT NULL DEFAULT false -- every text has its vectors or is in the outbox
);

-- The number of each process's last commit. See committing.py.
CREATE TABLE @receipts (
    writer bigint PRIMARY KEY,
    number bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);

CREATE TABLE @format (version integer NOT NULL);
INSERT INTO @format VALUES (0);

-- ANALYZE copies sample values into the server's catalog, where no erasure would reach them.
ALTER TABLE @corpora ALTER name SET STATISTICS 0, ALTER state SET STATISTICS 0,
    ALTER notes SET STATISTICS 0;
ALTER TABLE @events ALTER data SET STATISTICS 0;
ALTER TABLE @books ALTER data SET STATISTICS 0, ALTER source SET STATISTICS 0;
ALTER TABLE @system_texts ALTER data SET STATISTICS 0;
-- Vectors do not compress, and trying takes the server's time.
ALTER TABLE @vectors ALTER data SET STATISTICS 0, ALTER data SET STORAGE EXTERNAL;
ALTER TABLE @segments ALTER data SET STATISTICS 0, ALTER data SET STORAGE EXTERNAL;
