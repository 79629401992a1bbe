"""Statements on threads and their events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from library_of_context.core.alignment import Fact
from library_of_context.core.events import Event, ThreadState
from library_of_context.core.plain import Json
from library_of_context.core.values import ThreadKey
from library_of_context.store import outbox, owners
from library_of_context.store.database import Db

_COLUMNS = (
    *("sequence", "event_id", "role", "fingerprint", "parent", "importance", "protected"),
    *("released", "forgotten", "dialect", "tokens", "occurred_at", "utc_offset", "created_at"),
    "indexed_at",
)
_INSERT = f"""INSERT INTO events (owner, text, {", ".join(_COLUMNS)})
    VALUES (?, ?{", ?" * len(_COLUMNS)})"""
_SELECT = f"""SELECT content, metadata, native, {", ".join(_COLUMNS)}
    FROM events JOIN texts ON texts.id = text WHERE owner = ? AND """


def _event(row: tuple[Any, ...]) -> Event:
    content, metadata, native, *columns = row
    fields = dict(zip(_COLUMNS, columns, strict=True))
    fields |= {flag: bool(fields[flag]) for flag in ("protected", "released", "forgotten")}
    return Event(
        content=content,
        metadata=msgspec.json.decode(metadata) if metadata else {},
        native=msgspec.json.decode(native) if native else None,
        **fields,
    )


def thread_id(db: Db, key: ThreadKey) -> int | None:
    return owners.find(db, key.collection, owners.HISTORY, key.session_id)


def ensure_thread(db: Db, key: ThreadKey) -> int:
    return owners.ensure(db, key.collection, owners.HISTORY, key.session_id)


def state(db: Db, thread: int) -> ThreadState:
    text = db.execute("SELECT state FROM owners WHERE id = ?", (thread,)).get
    return msgspec.json.decode(text or "{}", type=ThreadState)


def save_state(db: Db, thread: int, new: ThreadState) -> None:
    db.execute("UPDATE owners SET state = ? WHERE id = ?", (owners.to_json(new), thread))


def append(db: Db, thread: int, events: Iterable[Event]) -> None:
    """Each event and its outbox row."""
    for event in events:
        text = owners.add_text(db, event.content, event.metadata, event.native)
        db.execute(
            _INSERT,
            (thread, text, *(getattr(event, name) for name in _COLUMNS)),
        )
        if not event.forgotten:
            outbox.add(db, text, thread, event.sequence)


def facts(db: Db, thread: int) -> list[Fact]:
    rows = db.execute(
        """SELECT role, parent, fingerprint, dialect IS NOT NULL, forgotten, tokens
        FROM events WHERE owner = ? ORDER BY sequence""",
        (thread,),
    )
    return [Fact(*row) for row in rows]


def by_id(db: Db, thread: int, event_id: str) -> Event | None:
    rows = db.execute(_SELECT + "event_id = ?", (thread, event_id)).fetchall()
    return _event(rows[0]) if rows else None


def taken_ids(db: Db, thread: int, event_ids: Sequence[str]) -> set[str]:
    rows = db.execute(
        """SELECT event_id FROM events
        WHERE owner = ? AND event_id IN (SELECT value FROM json_each(?))""",
        (thread, owners.to_json(event_ids)),
    )
    return {event_id for (event_id,) in rows}


def by_sequence(db: Db, thread: int, sequences: Sequence[int]) -> list[Event]:
    query = _SELECT + "sequence IN (SELECT value FROM json_each(?))"
    return [_event(row) for row in db.execute(query, (thread, owners.to_json(sequences)))]


def protected(db: Db, thread: int) -> list[Event]:
    query = """sequence IN (SELECT sequence FROM events INDEXED BY protected_events
        WHERE owner = ?1 AND protected AND NOT released) ORDER BY sequence"""
    return [_event(row) for row in db.execute(_SELECT + query, (thread,))]


def every(db: Db, thread: int) -> Iterator[Event]:
    return map(_event, db.execute(_SELECT + "true ORDER BY sequence", (thread,)))


def texts_after(db: Db, thread: int, sequence: int) -> Iterator[tuple[Any, ...]]:
    """What an index needs of each event: sequence, text, day, importance and time.

    A transcript's system prompt is never recalled, so it is left out.
    """
    return db.execute(
        """SELECT sequence, content, cast(floor((occurred_at + utc_offset) / 86400) AS INTEGER),
            importance, occurred_at
        FROM events JOIN texts ON texts.id = text
        WHERE owner = ? AND sequence > ? AND NOT forgotten
            AND (dialect IS NULL OR role NOT IN ('system', 'developer'))
        ORDER BY sequence""",
        (thread, sequence),
    )


def release(db: Db, thread: int, sequence: int) -> None:
    db.execute(
        "UPDATE events SET released = 1 WHERE (owner, sequence) = (?, ?)", (thread, sequence)
    )


def replace_with(db: Db, thread: int, erased: Event) -> None:
    db.execute("DELETE FROM events WHERE (owner, sequence) = (?, ?)", (thread, erased.sequence))
    db.execute("DELETE FROM system_texts WHERE owner = ?", (thread,))  # they may quote it
    append(db, thread, [erased])


def delete_thread(db: Db, thread: int) -> None:
    for table in ("events", "requests", "system_texts", "aliases"):
        db.execute(f"DELETE FROM {table} WHERE owner = ?", (thread,))
    db.execute("DELETE FROM owners WHERE id = ?", (thread,))


def aliases(db: Db, thread: int) -> list[tuple[int, int]]:
    return list(db.execute("SELECT fingerprint, sequence FROM aliases WHERE owner = ?", (thread,)))


def add_aliases(db: Db, thread: int, pairs: Iterable[tuple[int, int]]) -> None:
    db.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?, ?)", [(thread, *p) for p in pairs])


def tombstones(db: Db, key: ThreadKey) -> Counter[int]:
    query = "SELECT mark, times FROM tombstones WHERE (collection, session_id) = (?, ?)"
    return Counter(dict(db.execute(query, (key.collection, key.session_id))))


def add_tombstones(db: Db, key: ThreadKey, marks: Iterable[tuple[int, int]]) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO tombstones VALUES (?, ?, ?, ?)",
        [(key.collection, key.session_id, *mark) for mark in marks],
    )


def every_key(db: Db) -> list[ThreadKey]:
    """Forgotten threads too, for their tombstones."""
    rows = db.execute(
        """SELECT collection, name FROM owners WHERE kind = 'history'
        UNION SELECT collection, session_id FROM tombstones WHERE session_id != ''"""
    )
    return [ThreadKey(*row) for row in rows]


def summaries(db: Db, collection: str) -> list[Json]:
    names = ("session_id", "events", "tokens", "first_at", "last_at")
    rows = db.execute(
        """SELECT name, count(*), sum(tokens), min(occurred_at), max(occurred_at)
        FROM owners JOIN events ON owner = id WHERE (collection, kind) = (?, 'history')
        GROUP BY id ORDER BY max(occurred_at) DESC""",
        (collection,),
    )
    return [dict(zip(names, row, strict=True)) for row in rows]
