-- What format 2 adds to schema.sql.

-- Release 2.0.0 writes to these at each event, so one that is still running stops here, and does
-- not go on without the rules below.
ALTER TABLE @corpora RENAME loose_texts TO tail_texts;
ALTER TABLE @corpora RENAME loose_chars TO tail_chars;

-- By the part of its record ids that names a thread.
CREATE INDEX threads_by_digest ON @corpora (collection, substring(sha256(name) FOR 6))
    WHERE kind = 'history';

ALTER TABLE @user_events
    ADD visibility smallint NOT NULL DEFAULT 0, -- see `Visibility`
    ADD said_at float8; -- NULL unless it is a message of the user's
UPDATE @user_events mine SET said_at = occurred_at FROM @events e
    WHERE (e.collection, e.corpus, e.sequence) = (mine.collection, mine.corpus, mine.sequence)
        AND role = 'user';
CREATE INDEX messages_by_time ON @user_events (collection, (of_user || ''), visibility, said_at, key)
    WHERE said_at IS NOT NULL;

-- Events and books that were made from a source. See lineage.py.
CREATE TABLE @derived (
    collection bytea,
    source bigint,
    corpus bytea, -- an event's thread; for a book, the project's shelf
    key bigint, -- an event's sequence, or a book's key
    due boolean NOT NULL DEFAULT false, -- the source has been erased
    PRIMARY KEY (collection, source, corpus, key)
);
CREATE INDEX derived_by_text ON @derived (collection, (corpus || ''));
CREATE INDEX derived_due ON @derived (due) WHERE due;

-- What each request cost. See billing/charges.py.
CREATE TABLE @charges (
    collection bytea,
    corpus bytea,
    number bigint GENERATED ALWAYS AS IDENTITY,
    request bigint NOT NULL, -- the number of the thread's newest at the time
    is_turn boolean NOT NULL,
    paid float8, -- US dollars; NULL if the model's prices are not known
    unmanaged float8, -- the same without us
    shadow float8, -- the same with us, if it was sent as it came; 0 with no prices
    record bytea NOT NULL,
    PRIMARY KEY (collection, corpus, number)
);

-- A tombstone on the project's shelf now has the time of the erasure in `times`.
