-- What format 3 adds to schema.sql.

-- Release 2.0.0 writes to these at each event, so one that is still running stops here, and does
-- not go on without the rules below.
ALTER TABLE corpora RENAME loose_texts TO tail_texts;
ALTER TABLE corpora RENAME loose_chars TO tail_chars;

ALTER TABLE corpora ADD digest TEXT; -- of a thread: the part of its record ids that names it
CREATE INDEX threads_by_digest ON corpora (digest) WHERE digest IS NOT NULL;

-- Kept only where there is a user. See `Visibility`.
ALTER TABLE events ADD visibility INTEGER NOT NULL DEFAULT 0;
CREATE INDEX messages_by_time ON events (user, visibility, occurred_at, user_key)
    WHERE user IS NOT NULL AND role = 'user';

-- Events and books that were made from a source. See lineage.py.
CREATE TABLE derived (
    collection TEXT NOT NULL,
    source INTEGER NOT NULL,
    corpus INTEGER NOT NULL, -- 0 for a book
    key INTEGER NOT NULL, -- an event's sequence, or a book's key
    due INTEGER NOT NULL DEFAULT 0, -- the source has been erased
    PRIMARY KEY (collection, source, corpus, key)
) WITHOUT ROWID;
CREATE INDEX derived_by_text ON derived (corpus, key);
CREATE INDEX derived_due ON derived (due) WHERE due;

-- What each request cost. See billing/charges.py.
CREATE TABLE charges (
    corpus INTEGER NOT NULL,
    number INTEGER NOT NULL,
    request INTEGER NOT NULL, -- the number of the thread's newest at the time
    is_turn INTEGER NOT NULL,
    paid REAL, -- US dollars; NULL if the model's prices are not known
    unmanaged REAL, -- the same without us
    shadow REAL, -- the same with us, if it was sent as it came; 0 with no prices
    record BLOB NOT NULL,
    PRIMARY KEY (corpus, number)
) WITHOUT ROWID;

-- A tombstone with an empty session_id now has the time of the erasure in `times`.
