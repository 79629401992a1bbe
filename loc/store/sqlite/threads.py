"""Statements that change and erase threads."""

from collections.abc import Sequence
from typing import NamedTuple

from library_of_context.core.books import Book
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.errors import StaleError
from library_of_context.core.events import Event
from library_of_context.core.thread_state import ThreadState, spread
from library_of_context.core.values import ThreadKey
from library_of_context.store import rows, rules, writes
from library_of_context.store.sqlite import books, corpora, outbox, requests, slots, users
from library_of_context.store.sqlite.sql import Db, all_rows, as_json
from library_of_context.store.values import Committed

_INSERT = f"""INSERT INTO events (corpus, slot, {", ".join(rows.EVENT_COLUMNS)})
    VALUES (?, ?{", ?" * len(rows.EVENT_COLUMNS)})"""


class _Thread(NamedTuple):
    corpus: int
    user: int | None
    state: str
    loose: rules.Loose


def _advance(db: Db, key: ThreadKey, version: int) -> _Thread:
    """Raise the thread's version, if it is the one that the writer saw."""
    named = CorpusKey.of_thread(key)
    if not version:
        corpora.ensure(db, named)
    found = db.execute(
        f"""UPDATE corpora SET version = version + 1 WHERE {corpora.NAMED} AND version = ?
        RETURNING id, user, state, {corpora.LOOSE}""",
        (*named, version),
    ).get
    if found is None:
        raise StaleError("Another process has changed the thread.")
    corpus, user, state, *loose = found
    return _Thread(corpus, user, state, rules.Loose(*loose))


def _insert(db: Db, corpus: int, event: Event) -> None:
    slot = slots.put_bytes(db, rows.event_data(event), replaceable=False)
    db.execute(_INSERT, (corpus, slot, *(getattr(event, name) for name in rows.EVENT_COLUMNS)))


def _append(db: Db, thread: _Thread, new: Sequence[Event]) -> None:
    for event in new:
        _insert(db, thread.corpus, event)
        if not event.forgotten:
            outbox.add(db, thread.corpus, event.sequence)
    sizes = [(event.sequence, len(event.content)) for event in new]
    loose = corpora.add_segments(db, thread.corpus, thread.loose, sizes)
    db.execute(
        f"""UPDATE corpora SET updated_at = max(?1, coalesce(updated_at, ?1)),
            (last_key, {corpora.LOOSE}) = (?, ?, ?, ?) WHERE id = ?""",
        (rules.last_activity(new), new[-1].sequence, *loose, thread.corpus),
    )


def _erase_events(db: Db, write: writes.ChangeThread, thread: _Thread) -> list[Book]:
    key, shells = write.key, write.erased
    copies: list[Book] = []
    user_keys = []
    for shell in shells:
        slot, user_key = db.execute(
            "DELETE FROM events WHERE (corpus, sequence) = (?, ?) RETURNING slot, user_key",
            (thread.corpus, shell.sequence),
        ).get
        slots.erase(db, [slot])
        outbox.drop(db, thread.corpus, shell.sequence)
        _insert(db, thread.corpus, shell)
        user_keys += [user_key] if user_key else []
        copies += books.copies(db, key, shell.sequence)
    requests.erase_system_texts(db, thread.corpus, kept=write.kept_system)
    corpora.record_erasure(db, thread.corpus, [shell.sequence for shell in shells])
    if thread.user:
        corpora.record_erasure(db, thread.user, user_keys)
    return books.bury(db, copies)


def _add_tombstones(db: Db, key: ThreadKey, tombstones: writes.Pairs) -> None:
    values = [(key.collection, key.session_id, *tombstone) for tombstone in tombstones]
    db.executemany("INSERT OR REPLACE INTO tombstones VALUES (?, ?, ?, ?)", values)


def _follow_user(db: Db, write: writes.ChangeThread, thread: _Thread) -> None:
    """Keep the corpus of the thread's user in step with it."""
    user, first = thread.user, write.events[0].sequence if write.events else None
    if user is None and write.user_id is not None:
        user, first = users.ensure(db, write.key.collection, write.user_id), 1
        db.execute("UPDATE corpora SET user = ? WHERE id = ?", (user, thread.corpus))
    if user is None:
        return
    if first:
        users.take_events(db, user, thread.corpus, first)
    stored = rows.decode_state(thread.state)
    before = stored.abandoned if thread.user else ()
    if (after := (write.state or stored).abandoned) != before:
        users.mark_abandoned(db, user, thread.corpus, spread(after))


def change_thread(db: Db, write: writes.ChangeThread) -> Committed:
    thread = _advance(db, write.key, write.version)
    if write.events:
        _append(db, thread, write.events)
    if write.state:
        state = as_json(write.state)
        db.execute("UPDATE corpora SET state = ? WHERE id = ?", (state, thread.corpus))
    _follow_user(db, write, thread)
    for sequence in write.released:
        place = thread.corpus, sequence
        db.execute("UPDATE events SET released = 1 WHERE (corpus, sequence) = (?, ?)", place)
    if write.aliases:
        requests.add_aliases(db, thread.corpus, write.aliases)
    if write.tombstones:
        _add_tombstones(db, write.key, write.tombstones)
    if write.shared:
        books.shelve_books(
            db, writes.ShelveBooks(write.key.collection, write.shared, only_new=True)
        )
    erased_books = _erase_events(db, write, thread) if write.erased else []
    return Committed(write.version + 1, outbox.watermarks(db, write.key), erased_books)


def erase_thread(db: Db, write: writes.EraseThread) -> list[Book]:
    corpus, user, *_ = _advance(db, write.key, write.version)
    gone = all_rows(db, "DELETE FROM events WHERE corpus = ? RETURNING slot, user_key", (corpus,))

    slots.erase(db, [slot for slot, _ in gone])
    requests.erase_system_texts(db, corpus)
    for table in "outbox", "vectors", "requests", "aliases":
        db.execute(f"DELETE FROM {table} WHERE corpus = ?", (corpus,))
    corpora.drop_segments(db, corpus)
    if user:
        corpora.record_erasure(db, user, [user_key for _, user_key in gone if user_key])
    db.execute(
        """UPDATE corpora SET state = ?, user = NULL, updated_at = NULL, requests = 0, author = 0
        WHERE id = ?""",
        (as_json(ThreadState()), corpus),
    )
    _add_tombstones(db, write.key, write.tombstones)
    doomed = {
        book.key: book for book in books.copies(db, write.key) + books.private_to(db, write.key)
    }
    return books.bury(db, list(doomed.values()))
