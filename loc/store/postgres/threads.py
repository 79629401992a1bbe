"""Statements that change and erase threads."""

from collections.abc import Sequence

import msgspec

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows, writes
from library_of_context.store.postgres import corpora, outbox
from library_of_context.store.postgres.corpora import AT, TAIL, listed, place
from library_of_context.store.postgres.sql import Db, as_json
from library_of_context.store.values import LockedThread

_EVENTS = "json_populate_recordset(NULL::@events, $3::json)"
_COLUMNS = f"{', '.join(rows.EVENT_COLUMNS)}, chars, data"
_INSERT = f"INSERT INTO @events (collection, corpus, {_COLUMNS}) SELECT $1, $2, {_COLUMNS}"
# All that a turn has to wait for before it commits. Nothing is inserted if the version is stale.
_ADVANCE = f"""WITH thread AS (
        UPDATE @corpora SET version = version + 1, updated_at = greatest(updated_at, $5::float8)
        WHERE {AT} AND version = $4 RETURNING of_user, state, last_key, {TAIL}
    ), added AS (
        {_INSERT} FROM {_EVENTS} WHERE EXISTS (SELECT FROM thread)
        RETURNING sequence, chars, forgotten
    ), queued AS (
        INSERT INTO @outbox (collection, corpus, key, chars)
        SELECT $1, $2, sequence, chars FROM added WHERE NOT forgotten RETURNING key, failed
    )
    SELECT (SELECT name FROM @corpora WHERE collection = $1 AND corpus = thread.of_user), *
    FROM thread, (SELECT {outbox.JOB_COUNTS} FROM (SELECT * FROM queued
        UNION ALL SELECT key, failed FROM @outbox WHERE {AT} AND NOT words_only) jobs) counts"""


def _as_json(events: Sequence[Event]) -> str:
    return as_json(
        {name: getattr(event, name) for name in rows.EVENT_COLUMNS}
        | {"event_id": event.event_id.encode()}
        | {"chars": len(event.content), "data": rows.event_data(event)}
        for event in events
    )


def advance(db: Db, key: ThreadKey, version: int, new: Sequence[Event]) -> LockedThread | None:
    at = place(key) if version else corpora.create_and_lock(db, CorpusKey.of_thread(key))
    latest = computed.last_activity(new) if new else None
    if (found := db.row(_ADVANCE, *at, _as_json(new), version, latest)) is None:
        return None
    user_id, _, state, length, *numbers = found
    if new:
        sizes = [(event.sequence, len(event.content)) for event in new]
        corpora.grow(db, at, computed.Tail(*numbers[:3]), sizes)
    watermarks = computed.watermarks(length + len(new), *numbers[3:])
    return LockedThread(user_id and user_id.decode(), rows.decode_state(state), watermarks)


def set_state(db: Db, key: ThreadKey, state: ThreadState) -> None:
    db.run(f"UPDATE @corpora SET state = $3 WHERE {AT}", *place(key), msgspec.json.encode(state))


def release(db: Db, key: ThreadKey, sequences: Sequence[int]) -> None:
    query = f"UPDATE @events SET released = true WHERE {listed('events', 'sequence')}"
    db.run(query, *place(key), list(sequences))


def add_tombstones(db: Db, key: ThreadKey, tombstones: writes.Pairs) -> None:
    times = dict(tombstones)
    db.run(
        """INSERT INTO @tombstones SELECT $1, $2, * FROM unnest($3::bigint[], $4::bigint[])
        ON CONFLICT (collection, corpus, mark) DO UPDATE SET times = excluded.times""",
        *(*place(key), list(times), list(times.values())),
    )


def clear_tombstones(db: Db, key: ThreadKey) -> None:
    db.run(f"DELETE FROM @tombstones WHERE {AT}", *place(key))


def index_again(db: Db, key: ThreadKey, sequences: Sequence[int]) -> None:
    values = *place(key), list(sequences)
    db.run(
        f"""INSERT INTO @outbox (collection, corpus, key, chars)
        SELECT $1, $2, sequence, chars FROM @events WHERE {listed("events", "sequence")}""",
        *values,
    )
    db.run(
        f"""INSERT INTO @segments SELECT $1, $2, key, key FROM unnest($3::bigint[]) AS key
        WHERE key <= (SELECT segmented FROM @corpora WHERE {AT})
            AND NOT EXISTS (SELECT FROM @segments WHERE {AT} AND key BETWEEN first AND last)""",
        *values,
    )


def replace_events(db: Db, key: ThreadKey, shells: Sequence[Event]) -> None:
    at, sequences = place(key), [shell.sequence for shell in shells]
    for table in "events", "user_events":
        db.run(f"DELETE FROM @{table} WHERE {listed(table, 'sequence')}", *at, sequences)
    db.run(f"{_INSERT} FROM {_EVENTS}", *at, _as_json(shells))


def empty(db: Db, key: ThreadKey) -> None:
    at = place(key)
    for table in (
        "events",
        "user_events",
        "system_texts",
        "outbox",
        "vectors",
        "requests",
        "charges",
        "aliases",
    ):
        db.run(f"DELETE FROM @{table} WHERE {AT}", *at)
    corpora.drop_segments(db, at)
    db.run(
        f"""UPDATE @corpora SET state = DEFAULT, of_user = NULL, updated_at = NULL, requests = 0,
            author = 0 WHERE {AT}""",
        *at,
    )
