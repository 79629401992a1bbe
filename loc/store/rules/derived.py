"""Link what is derived to its sources, and find it again when one of them is erased.

Books are erased in their source's transaction. Events are only marked as due in it, as each needs
its own thread's lock. `Eraser.finish` erases those, and after a crash the next erasure does.
All of these need the lock on the collection's books.
"""

import time
from collections.abc import Iterable, Sequence

from library_of_context.model.books import Book
from library_of_context.model.events import Event, digest_in, sequence_in
from library_of_context.model.values import ThreadKey
from library_of_context.store import lineage, writes
from library_of_context.store.statements import Db, Statements
from library_of_context.store.values import Seen

TICKS_A_SECOND = 10**6  # a tombstone's time is a whole number
_READ_TOGETHER = 256  # events


def link_books(sql: Statements[Db], db: Db, collection: str, new: Iterable[Book]) -> None:
    if links := [(mark, book.key) for book in new for mark in lineage.sources_of(book)]:
        sql.lineage.link_books(db, collection, links)


def link_events(
    sql: Statements[Db], db: Db, key: ThreadKey, cited: Iterable[tuple[int, lineage.Cited]]
) -> None:
    """Each goes by its sequence."""
    links = set()
    for sequence, sources in cited:
        books = sql.books.with_ids(db, key.collection, sources.ids).values()
        documents = (mark for book in books for mark in lineage.documents_of(book))
        links |= {(mark, sequence) for mark in (*sources.marks(key.session_id), *documents)}
    if links:
        sql.lineage.link_events(db, key, sorted(links))


def with_sources(events: Iterable[Event], user_id: str | None) -> list[tuple[int, lineage.Cited]]:
    found = ((event.sequence, lineage.cited_by(event, user_id)) for event in events)
    return [(sequence, cited) for sequence, cited in found if cited]


def bury(sql: Statements[Db], db: Db, collection: str, marks: Iterable[int]) -> None:
    """Leave tombstones, so that no earlier export or late result brings these back."""
    now = int(time.time() * TICKS_A_SECOND) + 1
    if tombstones := [(mark, now) for mark in sorted(set(marks))]:
        sql.lineage.add_tombstones(db, collection, tombstones)


def erased_since(
    sql: Statements[Db], db: Db, collection: str, marks: Sequence[int]
) -> dict[int, float]:
    """When each of those was last erased, in Unix seconds."""
    found = sql.lineage.tombstones_among(db, collection, marks) if marks else {}
    return {mark: ticks / TICKS_A_SECOND for mark, ticks in found.items()}


def _is_erased_event(sql: Statements[Db], db: Db, collection: str, record_id: str) -> bool:
    digest, sequence = digest_in(record_id) or "", sequence_in(record_id) or 0
    for session_id in sql.events.sessions_with_digest(db, collection, digest):
        for event in sql.events.by_sequence(db, ThreadKey(collection, session_id), [sequence]):
            return event.forgotten
    return bool(erased_since(sql, db, collection, [lineage.of_thread(digest)]))


def has_erased_source(sql: Statements[Db], db: Db, key: ThreadKey, cited: lineage.Cited) -> bool:
    """A result may have been made before an erasure, and reach us after it."""
    collection = key.collection
    if any(event.forgotten for event in sql.events.by_id(db, key, [*cited.ids])):
        return True
    if any(_is_erased_event(sql, db, collection, name) for name in filter(digest_in, cited.ids)):
        return True
    absent = cited.ids - sql.books.with_ids(db, collection, cited.ids).keys()
    marks = [lineage.of_id(name) for name in absent]
    for user_id, name in cited.notes:
        if all(note.key != name for note in sql.users.notes(db, collection, user_id).notes):
            marks.append(lineage.of_note(user_id, name))
    return bool(erased_since(sql, db, collection, marks))


def link_everything(sql: Statements[Db], db: Db) -> None:
    """For a database of an earlier format, which has no links."""
    for collection in sql.upkeep.collections(db):
        link_books(sql, db, collection, sql.books.in_collection(db, collection))
        for key in (ThreadKey(collection, name) for name in sql.events.sessions(db, collection)):
            if not (thread := sql.events.changes(db, key, Seen())):
                continue
            headers = sql.events.headers(db, key, 1, thread.length)
            if not any(header.native and header.role == "tool" for header in headers):
                continue
            for first in range(1, thread.length + 1, _READ_TOGETHER):
                events = sql.events.by_sequence(db, key, [*range(first, first + _READ_TOGETHER)])
                link_events(sql, db, key, with_sources(events, thread.user_id))


def change_tombstones(sql: Statements[Db], db: Db, write: writes.ChangeTombstones) -> None:
    sql.books.lock(db, write.collection)
    sql.lineage.remove_tombstones(db, write.collection, write.removed)
    sql.lineage.add_tombstones(db, write.collection, write.added)
