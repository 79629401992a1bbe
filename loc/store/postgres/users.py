"""Statements on users: their notes, and the corpus of all their threads' events."""

from collections.abc import Sequence

import msgspec

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.users import Note, Visibility
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows
from library_of_context.store.postgres import corpora
from library_of_context.store.postgres.corpora import AT, TAIL, Place, digest, place
from library_of_context.store.postgres.sql import Db, decoded
from library_of_context.store.values import Notes, VersionedState


def lock(db: Db, user: CorpusKey) -> None:
    corpora.create_and_lock(db, user)


def take_events(db: Db, user: CorpusKey, key: ThreadKey, first: int, last: int) -> None:
    _take_events(db, place(user), place(key), first, last)


def _take_events(db: Db, user: Place, thread: Place, first: int, last: int) -> None:
    locked = db.run(f"SELECT {TAIL} FROM @corpora WHERE {AT} FOR NO KEY UPDATE", *user)
    added = db.rows(  # PostgreSQL calls `nextval` after it has sorted
        f"""WITH keyed AS (
            SELECT nextval('@keys') AS key, sequence, chars,
                CASE WHEN role = 'user' THEN occurred_at END AS said_at FROM @events
            WHERE {AT} AND sequence BETWEEN $4 AND $5 ORDER BY sequence
        ), added AS (
            INSERT INTO @user_events (collection, key, of_user, corpus, sequence, said_at)
            SELECT $1, key, $3, $2, sequence, said_at FROM keyed)
        SELECT key, chars FROM keyed ORDER BY key""",
        *(*thread, user.corpus, first, last),
    )
    if added:
        corpora.grow(db, user, computed.Tail(*locked.fetchall()[0]), added)


def bind(db: Db, user: CorpusKey, key: ThreadKey) -> None:
    at, thread = corpora.create_and_lock(db, user), place(key)
    db.run(f"UPDATE @corpora SET of_user = $3 WHERE {AT}", *thread, at.corpus)
    _take_events(db, at, thread, 1, computed.LAST_KEY)
    db.run(
        f"""WITH stamped AS (UPDATE @corpora SET last_vector = {corpora.NEXT_STAMP}
            WHERE collection = $1 AND corpus = $3 RETURNING last_vector)
        UPDATE @user_events SET stamp = (SELECT last_vector FROM stamped) WHERE {AT}
            AND sequence = ANY(array(SELECT key FROM @vectors WHERE {AT}))""",
        *(*thread, at.corpus),
    )


def keys_of(db: Db, key: ThreadKey, sequences: Sequence[int] | None) -> list[int]:
    if sequences is None:
        return db.column(f"SELECT key FROM @user_events WHERE {AT}", *place(key))
    query = f"SELECT key FROM @user_events WHERE {corpora.listed('user_events', 'sequence')}"
    return db.column(query, *place(key), list(sequences))


def mark_abandoned(db: Db, key: ThreadKey, abandoned: Sequence[int]) -> list[int]:
    return db.column(
        f"""UPDATE @user_events SET abandoned = NOT abandoned
        WHERE {AT} AND abandoned != (sequence IN (SELECT unnest($3::bigint[]))) RETURNING key""",
        *(*place(key), list(abandoned)),
    )


def mark_hidden(
    db: Db, key: ThreadKey, first: int, hidden: Sequence[int], others: Visibility
) -> list[tuple[int, int]]:
    wanted = f"""CASE WHEN sequence IN (SELECT unnest($4::bigint[])) THEN {Visibility.HIDDEN:d}
        ELSE $5::integer END"""
    return db.rows(
        f"""UPDATE @user_events SET visibility = {wanted}
        WHERE {AT} AND sequence >= $3 AND visibility != {wanted} RETURNING sequence, key""",
        *(*place(key), first, list(hidden), int(others)),
    )


def notes(db: Db, collection: str, user_id: str) -> Notes:
    user = place(CorpusKey.of_user(collection, user_id))
    version, data = db.row(f"SELECT version, notes FROM @corpora WHERE {AT}", *user) or (0, None)
    return Notes(version, rows.decode_notes(data) if data else ())


def set_notes(db: Db, user: CorpusKey, version: int, notes: Sequence[Note]) -> bool:
    changed = db.rows(
        f"""UPDATE @corpora SET version = version + 1, notes = $4 WHERE {AT} AND version = $3
        RETURNING version""",
        *corpora.create_and_lock(db, user),
        *(version, msgspec.json.encode(notes) if notes else None),
    )
    return bool(changed)


def sessions(db: Db, user: CorpusKey) -> list[str]:
    query = "SELECT name FROM @corpora WHERE collection = $1 AND of_user = $2 ORDER BY updated_at"
    return decoded(db.column(query, *place(user)))


def states_holding(db: Db, user: CorpusKey, json: bytes) -> list[VersionedState]:
    found = db.rows(
        """SELECT name, version, state FROM @corpora
        WHERE collection = $1 AND of_user = $2 AND position($3::bytea IN state) > 0
        ORDER BY corpus FOR NO KEY UPDATE""",
        *(*place(user), json),
    )
    return [VersionedState(n.decode(), version, rows.decode_state(s)) for n, version, s in found]


def everyone(db: Db, collection: str) -> list[str]:
    """In the order in which their rows are locked."""
    query = """SELECT name FROM @corpora
        WHERE collection = $1 AND kind = 'user' AND name IS NOT NULL ORDER BY corpus"""
    return decoded(db.column(query, digest(collection)))


def erase(db: Db, user: CorpusKey) -> None:
    corpora.drop_segments(db, place(user))
    query = f"UPDATE @corpora SET version = version + 1, name = NULL, notes = NULL WHERE {AT}"
    db.run(query, *place(user))
