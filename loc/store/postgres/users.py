"""Statements on users: their notes, and the corpus of all their threads' events."""

from collections.abc import Sequence

import msgspec

from library_of_context.core.books import Book
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.errors import StaleError
from library_of_context.store import rows, rules, writes
from library_of_context.store.postgres import books, corpora, events
from library_of_context.store.postgres.corpora import AT, LOOSE, Place, digest, place
from library_of_context.store.postgres.sql import Db
from library_of_context.store.values import Notes


def take_events(db: Db, user: Place, thread: Place, first: int) -> None:
    """Add a thread's events, from that sequence on, to the user's corpus."""
    locked = db.run(f"SELECT {LOOSE} FROM @corpora WHERE {AT} FOR NO KEY UPDATE", *user)
    added = db.rows(  # PostgreSQL calls `nextval` after it has sorted
        f"""WITH keyed AS (
            SELECT nextval('@keys') AS key, sequence, chars FROM @events
            WHERE {AT} AND sequence >= $4 ORDER BY sequence
        ), added AS (INSERT INTO @user_events SELECT $1, key, $3, $2, sequence FROM keyed)
        SELECT key, chars FROM keyed ORDER BY key""",
        *(*thread, user.corpus, first),
    )
    if added:
        corpora.grow(db, user, rules.Loose(*locked.fetchall()[0]), added)


def bind(db: Db, key: CorpusKey, thread: Place) -> Place:
    """Give a thread to a user, with the events and vectors that it has."""
    user = corpora.create_and_lock(db, key)
    db.run(f"UPDATE @corpora SET of_user = $3 WHERE {AT}", *thread, user.corpus)
    take_events(db, user, thread, 1)
    db.run(
        f"""WITH stamped AS (UPDATE @corpora SET last_vector = {corpora.NEXT_STAMP}
            WHERE collection = $1 AND corpus = $3 RETURNING last_vector)
        UPDATE @user_events SET stamp = (SELECT last_vector FROM stamped) WHERE {AT}
            AND sequence = ANY(array(SELECT key FROM @vectors WHERE {AT}))""",
        *(*thread, user.corpus),
    )
    return user


def mark_abandoned(db: Db, user: Place, thread: Place, abandoned: Sequence[int]) -> None:
    changed = db.column(
        f"""UPDATE @user_events SET abandoned = NOT abandoned
        WHERE {AT} AND abandoned != (sequence IN (SELECT unnest($3::bigint[]))) RETURNING key""",
        *(*thread, list(abandoned)),
    )
    corpora.record_erasure(db, user, changed)


def notes(db: Db, collection: str, user_id: str) -> Notes:
    user = place(CorpusKey.of_user(collection, user_id))
    version, data = db.row(f"SELECT version, notes FROM @corpora WHERE {AT}", *user) or (0, None)
    return Notes(version, rows.decode_notes(data) if data else ())


def set_notes(db: Db, write: writes.SetNotes) -> None:
    user = corpora.create_and_lock(db, CorpusKey.of_user(write.collection, write.user_id))
    if not db.rows(
        f"""UPDATE @corpora SET version = version + 1, notes = $4 WHERE {AT} AND version = $3
        RETURNING version""",
        *(*user, write.version, msgspec.json.encode(write.notes) if write.notes else None),
    ):
        raise StaleError("Another process has changed the user's notes.")


def _erase(db: Db, users: Sequence[Place]) -> None:
    corpora.lock(db, users)
    for user in users:
        corpora.drop_segments(db, user)
        db.run(
            f"UPDATE @corpora SET version = version + 1, name = NULL, notes = NULL WHERE {AT}",
            *user,
        )


def erase_user(db: Db, write: writes.EraseUser) -> None:
    user = corpora.create_and_lock(db, CorpusKey.of_user(write.collection, write.user_id))
    if db.rows("SELECT FROM @corpora WHERE collection = $1 AND of_user = $2 LIMIT 1", *user):
        raise StaleError("The user has a new thread.")
    _erase(db, [user])


def erase_collection(db: Db, write: writes.EraseCollection) -> list[Book]:
    collection = digest(write.collection)
    everyone = """SELECT collection, corpus FROM @corpora
        WHERE collection = $1 AND kind = 'user' AND name IS NOT NULL"""
    _erase(db, [Place(*row) for row in db.rows(everyone, collection)])
    books.lock(db, write.collection)
    if events.sessions(db, write.collection):  # under the locks, so that none of theirs is missed
        raise StaleError("The collection has a new thread.")
    return books.bury(db, books.select(db, "true", collection))
