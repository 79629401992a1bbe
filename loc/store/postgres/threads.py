"""Statements that change and erase threads."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from library_of_context.core.books import Book
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.errors import StaleError
from library_of_context.core.events import Event
from library_of_context.core.thread_state import spread
from library_of_context.core.values import ContextWatermarks, ThreadKey
from library_of_context.store import rows, rules, writes
from library_of_context.store.postgres import books, corpora, outbox, requests, users
from library_of_context.store.postgres.corpora import AT, LOOSE, Place, listed, place
from library_of_context.store.postgres.sql import Db, as_json
from library_of_context.store.values import Committed

_EVENTS = "json_populate_recordset(NULL::@events, $3::json)"
_COLUMNS = f"{', '.join(rows.EVENT_COLUMNS)}, chars, data"
_INSERT = f"INSERT INTO @events (collection, corpus, {_COLUMNS}) SELECT $1, $2, {_COLUMNS}"
# All that a turn has to wait for before it commits. Nothing is inserted if the version is stale.
_ADVANCE = f"""WITH thread AS (
        UPDATE @corpora SET version = version + 1, updated_at = greatest(updated_at, $5::float8)
        WHERE {AT} AND version = $4 RETURNING of_user, state, last_key, {LOOSE}
    ), added AS (
        {_INSERT} FROM {_EVENTS} WHERE EXISTS (SELECT FROM thread)
        RETURNING sequence, chars, forgotten
    ), queued AS (
        INSERT INTO @outbox (collection, corpus, key, chars)
        SELECT $1, $2, sequence, chars FROM added WHERE NOT forgotten RETURNING key, failed
    )
    SELECT * FROM thread, (SELECT {outbox.JOB_COUNTS} FROM (SELECT * FROM queued
        UNION ALL SELECT key, failed FROM @outbox WHERE {AT} AND NOT words_only) jobs) counts"""


class _Thread(NamedTuple):
    """As it was before the write, but for its watermarks."""

    at: Place
    user: Place | None
    state: bytes
    loose: rules.Loose
    watermarks: ContextWatermarks


def _as_json(events: Sequence[Event]) -> str:
    return as_json(
        {name: getattr(event, name) for name in rows.EVENT_COLUMNS}
        | {"event_id": event.event_id.encode()}
        | {"chars": len(event.content), "data": rows.event_data(event)}
        for event in events
    )


def _advance(db: Db, key: ThreadKey, version: int, new: Sequence[Event] = ()) -> _Thread:
    """Raise the thread's version and append to it, if that is the one that the writer saw."""
    at = place(key) if version else corpora.create_and_lock(db, CorpusKey.of_thread(key))
    latest = rules.last_activity(new) if new else None
    if (found := db.row(_ADVANCE, *at, _as_json(new), version, latest)) is None:
        raise StaleError("Another process has changed the thread.")
    of_user, state, length, *numbers = found
    return _Thread(
        at,
        of_user and Place(at.collection, of_user),
        state,
        rules.Loose(*numbers[:3]),
        rules.watermarks(length + len(new), *numbers[3:]),
    )


def _erase_events(db: Db, write: writes.ChangeThread, thread: _Thread) -> list[Book]:
    key, shells = write.key, write.erased
    at, sequences = thread.at, [shell.sequence for shell in shells]
    db.run(f"DELETE FROM @events WHERE {listed('events', 'sequence')}", *at, sequences)
    db.run(f"{_INSERT} FROM {_EVENTS}", *at, _as_json(shells))
    quoting = f"DELETE FROM @system_texts WHERE {AT} AND hash <> ALL($3::bigint[])"
    db.run(quoting, *at, list(write.kept_system))
    outbox.drop(db, at, sequences)
    corpora.record_erasure(db, at, sequences)
    if thread.user:
        gone = f"DELETE FROM @user_events WHERE {listed('user_events', 'sequence')} RETURNING key"
        keys = db.column(gone, *at, sequences)
        corpora.record_erasure(db, thread.user, keys)
    books.lock(db, key.collection)
    return books.bury(db, books.copies(db, key, sequences))


def _add_tombstones(db: Db, at: Place, tombstones: writes.Pairs) -> None:
    times = dict(tombstones)
    db.run(
        """INSERT INTO @tombstones SELECT $1, $2, * FROM unnest($3::bigint[], $4::bigint[])
        ON CONFLICT (collection, corpus, mark) DO UPDATE SET times = excluded.times""",
        *(*at, list(times), list(times.values())),
    )


def _follow_user(db: Db, write: writes.ChangeThread, thread: _Thread) -> None:
    """Keep the corpus of the thread's user in step with it."""
    user = thread.user
    if user and write.events:
        users.take_events(db, user, thread.at, write.events[0].sequence)
    elif user is None and write.user_id is not None:
        user = users.bind(db, CorpusKey.of_user(write.key.collection, write.user_id), thread.at)
    if user is None:
        return
    stored = rows.decode_state(thread.state)
    before = stored.abandoned if thread.user else ()
    if (after := (write.state or stored).abandoned) != before:
        users.mark_abandoned(db, user, thread.at, spread(after))


def change_thread(db: Db, write: writes.ChangeThread) -> Committed:
    thread = _advance(db, write.key, write.version, write.events)
    at = thread.at
    if write.events:
        corpora.grow(db, at, thread.loose, [(e.sequence, len(e.content)) for e in write.events])
    if write.state:
        db.run(f"UPDATE @corpora SET state = $3 WHERE {AT}", *at, msgspec.json.encode(write.state))
    _follow_user(db, write, thread)
    if write.released:
        release = f"UPDATE @events SET released = true WHERE {listed('events', 'sequence')}"
        db.run(release, *at, list(write.released))
    if write.aliases:
        requests.add_aliases(db, at, write.aliases)
    if write.tombstones:
        _add_tombstones(db, at, write.tombstones)
    if write.shared:
        books.shelve_books(
            db, writes.ShelveBooks(write.key.collection, write.shared, only_new=True)
        )
    if not write.erased:
        return Committed(write.version + 1, thread.watermarks, [])
    erased_books = _erase_events(db, write, thread)
    return Committed(write.version + 1, outbox.watermarks(db, write.key), erased_books)


def erase_thread(db: Db, write: writes.EraseThread) -> list[Book]:
    thread = _advance(db, write.key, write.version)
    at = thread.at
    for table in "events", "system_texts", "outbox", "vectors", "requests", "aliases":
        db.run(f"DELETE FROM @{table} WHERE {AT}", *at)
    corpora.drop_segments(db, at)
    if thread.user:
        keys = db.column(f"DELETE FROM @user_events WHERE {AT} RETURNING key", *at)
        corpora.record_erasure(db, thread.user, keys)
    db.run(
        f"""UPDATE @corpora SET state = DEFAULT, of_user = NULL, updated_at = NULL, requests = 0,
            author = 0 WHERE {AT}""",
        *at,
    )
    _add_tombstones(db, at, write.tombstones)
    books.lock(db, write.key.collection)
    doomed = books.copies(db, write.key) + books.private_to(db, write.key)
    return books.bury(db, list({book.key: book for book in doomed}.values()))
