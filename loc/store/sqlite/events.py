"""Statements that read threads and their events."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import PLAIN_DIALECT, Event, EventHeader
from library_of_context.model.refs import OtherEvent
from library_of_context.model.thread_state import Ranges, ThreadState
from library_of_context.model.users import ThreadSummary, Visibility, title_of
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows
from library_of_context.store.sqlite import corpora, slots
from library_of_context.store.sqlite.corpora import ID_OF, NAMED
from library_of_context.store.sqlite.sql import LISTED, Db, all_rows, as_json, transaction
from library_of_context.store.values import Seen, ThreadChanges

_FIELDS = f"data, {', '.join(rows.EVENT_COLUMNS)}"
_EVENTS = "events JOIN slots ON slots.id = slot"
_OLDER = "NOT forgotten AND min(occurred_at, created_at) < ?"
_WITH_THREADS = f"{_EVENTS} JOIN corpora ON corpora.id = corpus"
_IS_NATIVE = f"coalesce(dialect <> '{PLAIN_DIALECT}', FALSE)"


def select(db: Db, key: ThreadKey, where: str, *values: Any) -> Iterator[Event]:
    query = f"SELECT {_FIELDS} FROM {_EVENTS} WHERE corpus = {ID_OF} AND {where}"
    return map(rows.event, db.execute(query, (*CorpusKey.of_thread(key), *values)))


def user_id_of(db: Db, user: int | None) -> str | None:
    if user is None:
        return None
    return str(slots.get(db, db.execute("SELECT id_slot FROM corpora WHERE id = ?", (user,)).get))


def changes(db: Db, key: ThreadKey, since: Seen) -> ThreadChanges | None:
    named = CorpusKey.of_thread(key)
    head = db.execute(f"SELECT version, requests, author FROM corpora WHERE {NAMED}", named).get
    version, requests, author = head or (0, 0, 0)
    if version == since.version and computed.knows_requests(since, requests, author):
        return None
    with transaction(db):
        corpus, version, erasures, length, state, user, requests, author = db.execute(
            f"""SELECT id, version, erasures, last_key, state, user, requests, author
            FROM corpora WHERE {NAMED}""",
            named,
        ).get
        held = """sequence IN (SELECT sequence FROM events INDEXED BY protected_events
            WHERE corpus = ? AND protected AND NOT released) ORDER BY sequence"""
        record = None
        if not computed.knows_requests(since, requests, author):
            query = "SELECT record FROM requests WHERE (corpus, number) = (?, ?)"
            record = db.execute(query, (corpus, requests)).get
        return ThreadChanges(
            version=version,
            erasures=erasures,
            length=length,
            state=rows.decode_state(state),
            user_id=user_id_of(db, user),
            protected=tuple(select(db, key, held, corpus)),
            requests=requests,
            last_request=record,
        )


def headers(db: Db, key: ThreadKey, first: int, last: int) -> list[EventHeader]:
    found = db.execute(
        f"""SELECT role, parent, fingerprint, {_IS_NATIVE}, forgotten, tokens
        FROM events WHERE corpus = {ID_OF} AND sequence BETWEEN ? AND ? ORDER BY sequence""",
        (*CorpusKey.of_thread(key), first, last),
    )
    return [EventHeader(*row) for row in found]


def by_sequence(db: Db, key: ThreadKey, sequences: Sequence[int]) -> list[Event]:
    return list(select(db, key, f"sequence {LISTED} ORDER BY sequence", as_json(sequences)))


def by_id(db: Db, key: ThreadKey, event_ids: Sequence[str]) -> list[Event]:
    return list(select(db, key, f"event_id {LISTED}", as_json(event_ids)))


def _of_users(db: Db, collection: str, where: str, *values: Any) -> list[OtherEvent]:
    query = f"""SELECT name, user_key, {_FIELDS} FROM {_WITH_THREADS}
        WHERE +collection = ? AND {corpora.IN_USER_CORPUS} AND {where}"""
    return [
        OtherEvent(ThreadKey(collection, name), rows.event(row), key)
        for name, key, *row in db.execute(query, (collection, *values))
    ]


def of_users(db: Db, collection: str, keys: Sequence[int]) -> list[OtherEvent]:
    return _of_users(db, collection, f"user_key {LISTED} AND NOT visibility", as_json(keys))


def messages_of_user(
    db: Db, user: CorpusKey, visibility: Visibility, limit: int, before: tuple[float, int]
) -> list[OtherEvent]:
    where = """events.user = ? AND role = 'user' AND visibility = ?
        AND (occurred_at, user_key) < (?, ?) ORDER BY occurred_at DESC, user_key DESC LIMIT ?"""
    values = corpora.find(db, user), int(visibility), *before, limit
    return _of_users(db, user.collection, where, *values)


def holding(
    db: Db, collection: str, words: Sequence[Sequence[str]], limit: int
) -> list[tuple[str, Event]]:
    like = "cast(data AS TEXT) LIKE ? ESCAPE '!'"
    tests = " AND ".join(f"({' OR '.join([like] * len(spellings))})" for spellings in words)
    patterns = (
        "%" + re.sub("[!%_]", r"!\g<0>", one) + "%" for spellings in words for one in spellings
    )
    query = f"""SELECT name, {_FIELDS}
        FROM corpora CROSS JOIN events ON corpus = corpora.id CROSS JOIN slots ON slots.id = slot
        WHERE collection = ? AND updated_at IS NOT NULL AND NOT forgotten
            AND (dialect IS NULL OR role NOT IN ('system', 'developer')) AND {tests}
        ORDER BY updated_at DESC, name DESC, corpora.id DESC, sequence DESC LIMIT ?"""
    found = db.execute(query, (collection, *patterns, limit))
    return [(name, rows.event(row)) for name, *row in found]


def sessions_older(db: Db, collection: str, user_id: str | None, at: float) -> list[str]:
    whose: tuple[str, object] = "collection = ? AND kind = 'history'", collection
    if user_id is not None:
        whose = "user = ?", corpora.find(db, CorpusKey.of_user(collection, user_id))
    query = f"""SELECT name FROM corpora WHERE {whose[0]}
        AND EXISTS (SELECT 1 FROM events WHERE corpus = corpora.id AND {_OLDER})"""
    return [name for (name,) in db.execute(query, (whose[1], at))]


def older(db: Db, key: ThreadKey, at: float) -> list[int]:
    query = f"SELECT sequence FROM events WHERE corpus = {ID_OF} AND {_OLDER}"
    return [sequence for (sequence,) in db.execute(query, (*CorpusKey.of_thread(key), at))]


def sessions_with_digest(db: Db, collection: str, digest: str) -> list[str]:
    query = "SELECT name FROM corpora WHERE digest = ? AND +collection = ?"
    return [name for (name,) in db.execute(query, (digest, collection))]


def tokens(db: Db, key: ThreadKey, runs: Ranges) -> tuple[int, list[int]]:
    total, uncounted = db.execute(
        f"""SELECT coalesce(sum(tokens), 0),
            json_group_array(sequence) FILTER (WHERE tokens IS NULL)
        FROM json_each(?) CROSS JOIN events
        WHERE corpus = {ID_OF} AND sequence BETWEEN value ->> 0 AND value ->> 1""",
        (as_json(runs), *CorpusKey.of_thread(key)),
    ).get
    return total, msgspec.json.decode(uncounted)


def aliases(db: Db, key: ThreadKey) -> list[tuple[int, int]]:
    query = f"SELECT fingerprint, sequence FROM aliases WHERE corpus = {ID_OF}"
    return list(db.execute(query, CorpusKey.of_thread(key)))


def tombstones(db: Db, key: ThreadKey) -> dict[int, int]:
    query = "SELECT mark, times FROM tombstones WHERE (collection, session_id) = (?, ?)"
    return dict(db.execute(query, (key.collection, key.session_id)))


def _title(db: Db, corpus: int, state: ThreadState) -> str:
    """From the user's first message on the branch."""
    data = db.execute(
        f"""SELECT data FROM {_EVENTS} WHERE corpus = ? AND role = 'user' AND NOT forgotten
            AND NOT EXISTS (SELECT 1 FROM json_each(?)
                WHERE sequence BETWEEN value ->> 0 AND value ->> 1)
        ORDER BY sequence LIMIT 1""",
        (corpus, as_json(state.abandoned)),
    ).get
    return title_of(rows.content(data)) if data else ""


def threads(
    db: Db, collection: str, user_id: str | None, limit: int, before: tuple[float, str] | None
) -> list[ThreadSummary]:
    with transaction(db):
        whose: tuple[str, object] = "collection = ?", collection
        if user_id is not None:
            whose = "user = ?", corpora.find(db, CorpusKey.of_user(collection, user_id))
        found = all_rows(
            db,
            f"""SELECT id, name, user, state, last_key, updated_at FROM corpora
            WHERE {whose[0]} AND updated_at IS NOT NULL AND (updated_at, name) < (?, ?)
            ORDER BY updated_at DESC, name DESC LIMIT ?""",
            (whose[1], *(before or (float("inf"), "")), limit),
        )
        return [
            ThreadSummary(
                session_id=name,
                user_id=user_id or user_id_of(db, user),
                title=_title(db, corpus, rows.decode_state(state)),
                event_count=length,
                updated_at=updated_at,
            )
            for corpus, name, user, state, length, updated_at in found
        ]


def sessions(db: Db, collection: str) -> list[str]:
    found = db.execute(
        """SELECT DISTINCT name FROM corpora WHERE collection = ? AND CASE kind
            WHEN 'history' THEN last_key OR state != '{}' OR user IS NOT NULL
            WHEN 'thread' THEN EXISTS (SELECT 1 FROM books WHERE corpus = corpora.id) END""",
        (collection,),
    )
    return [name for (name,) in found]
