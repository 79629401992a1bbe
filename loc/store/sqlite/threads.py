"""Statements that change and erase threads."""

from collections.abc import Sequence
from operator import attrgetter

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.values import ThreadKey
from library_of_context.store import computed, rows, writes
from library_of_context.store.sqlite import corpora, events, outbox, slots
from library_of_context.store.sqlite.sql import LISTED, Db, all_rows, as_json
from library_of_context.store.values import LockedThread

_INSERT = f"""INSERT INTO events (corpus, slot, {", ".join(rows.EVENT_COLUMNS)})
    VALUES (?, ?{", ?" * len(rows.EVENT_COLUMNS)})"""
_columns = attrgetter(*rows.EVENT_COLUMNS)


def _id(db: Db, key: ThreadKey) -> int:
    return corpora.ensure(db, CorpusKey.of_thread(key))


def _insert(db: Db, corpus: int, new: Sequence[Event]) -> None:
    stored = [slots.put_bytes(db, rows.event_data(event), replaceable=False) for event in new]
    values = ((corpus, slot, *_columns(event)) for slot, event in zip(stored, new, strict=True))
    db.executemany(_INSERT, values)


def advance(db: Db, key: ThreadKey, version: int, new: Sequence[Event]) -> LockedThread | None:
    corpus = _id(db, key)
    found = db.execute(
        """UPDATE corpora SET version = version + 1 WHERE id = ? AND version = ?
        RETURNING user, state""",
        (corpus, version),
    ).get
    if found is None:
        return None
    if new:
        _insert(db, corpus, new)
        outbox.add(db, corpus, [event.sequence for event in new if not event.forgotten])
        corpora.grow(db, corpus, [(event.sequence, len(event.content)) for event in new])
        db.execute(
            "UPDATE corpora SET updated_at = max(?1, coalesce(updated_at, ?1)) WHERE id = ?",
            (computed.last_activity(new), corpus),
        )
    user, state = found
    user_id = events.user_id_of(db, user)
    return LockedThread(user_id, rows.decode_state(state), outbox.watermarks(db, key))


def set_state(db: Db, key: ThreadKey, state: ThreadState) -> None:
    db.execute("UPDATE corpora SET state = ? WHERE id = ?", (as_json(state), _id(db, key)))


def release(db: Db, key: ThreadKey, sequences: Sequence[int]) -> None:
    query = f"UPDATE events SET released = 1 WHERE corpus = ? AND sequence {LISTED}"
    db.execute(query, (_id(db, key), as_json(sequences)))


def add_tombstones(db: Db, key: ThreadKey, tombstones: writes.Pairs) -> None:
    values = [(key.collection, key.session_id, *tombstone) for tombstone in tombstones]
    db.executemany("INSERT OR REPLACE INTO tombstones VALUES (?, ?, ?, ?)", values)


def clear_tombstones(db: Db, key: ThreadKey) -> None:
    query = "DELETE FROM tombstones WHERE (collection, session_id) = (?, ?)"
    db.execute(query, (key.collection, key.session_id))


def index_again(db: Db, key: ThreadKey, sequences: Sequence[int]) -> None:
    corpus = _id(db, key)
    outbox.add(db, corpus, sequences)
    for sequence in sequences:
        db.execute(
            """INSERT INTO segments (corpus, first, last) SELECT ?1, ?2, ?2 FROM corpora
            WHERE id = ?1 AND ?2 <= segmented AND NOT EXISTS
                (SELECT 1 FROM segments WHERE corpus = ?1 AND ?2 BETWEEN first AND last)""",
            (corpus, sequence),
        )


def replace_events(db: Db, key: ThreadKey, shells: Sequence[Event]) -> None:
    corpus = _id(db, key)
    for shell in shells:
        gone = "DELETE FROM events WHERE (corpus, sequence) = (?, ?) RETURNING slot"
        slots.erase(db, [db.execute(gone, (corpus, shell.sequence)).get])
    _insert(db, corpus, shells)


def empty(db: Db, key: ThreadKey) -> None:
    corpus = _id(db, key)
    for table in "events", "system_texts":
        gone = all_rows(db, f"DELETE FROM {table} WHERE corpus = ? RETURNING slot", (corpus,))
        slots.erase(db, [slot for (slot,) in gone])
    for table in "outbox", "vectors", "requests", "charges", "aliases":
        db.execute(f"DELETE FROM {table} WHERE corpus = ?", (corpus,))
    corpora.drop_segments(db, corpus)
    db.execute(
        """UPDATE corpora SET state = ?, user = NULL, updated_at = NULL, requests = 0, author = 0
        WHERE id = ?""",
        (as_json(ThreadState()), corpus),
    )
