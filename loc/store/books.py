"""Statements on books."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from library_of_context.core.books import Book, Shelf
from library_of_context.core.errors import InputError
from library_of_context.core.events import id_mark, record_id, sequence_in
from library_of_context.core.values import ContextScope, ThreadKey
from library_of_context.store import events, outbox, owners
from library_of_context.store.database import Db

_SELECT = """SELECT books.collection, books.id, kind, name, content, metadata, source, importance,
        tokens, created_at, updated_at, expires_at, origin_session, origin_sequence, text
    FROM books JOIN texts ON texts.id = text JOIN owners ON owners.id = owner WHERE """


def _select(db: Db, where: str, *values: Any) -> Iterator[Book]:
    for row in db.execute(_SELECT + where, values):
        yield Book(
            collection=row[0],
            id=row[1],
            shelf=Shelf(ContextScope(row[2]), row[3]),
            text=row[4],
            metadata=msgspec.json.decode(row[5] or "{}"),
            source=row[6],
            importance=row[7],
            tokens=row[8],
            created_at=row[9],
            updated_at=row[10],
            expires_at=row[11],
            origin=None if row[12] is None else (row[12], row[13]),
            key=row[14],
        )


def shelf_id(db: Db, collection: str, shelf: Shelf) -> int | None:
    return owners.find(db, collection, shelf.scope.value, shelf.owner)


def by_id(db: Db, collection: str, book_id: str) -> Book | None:
    found = list(_select(db, "(books.collection, books.id) = (?, ?)", collection, book_id))
    return found[0] if found else None


def lookup(
    db: Db, collection: str, book_id: str, shelves: Sequence[Shelf], now: float
) -> Book | None:
    """A book, or an event by its record id, if it is on one of these shelves and not expired."""
    if (sequence := sequence_in(book_id)) is None:
        book = by_id(db, collection, book_id)
        return (
            book if book and book.shelf in shelves and (book.expires_at or now + 1) > now else None
        )
    for scope, session_id in shelves:
        if scope == ContextScope.THREAD and record_id(session_id, sequence) == book_id:
            key = ThreadKey(collection, session_id)
            for event in events.by_sequence(db, events.thread_id(db, key) or 0, [sequence]):
                return None if event.forgotten else Book.of(key, event)
    return None


def by_key(db: Db, keys: Sequence[int], now: float) -> list[Book]:
    where = "text IN (SELECT value FROM json_each(?)) AND coalesce(expires_at > ?, true)"
    return list(_select(db, where, owners.to_json(keys), now))


def after(db: Db, shelf: int, key: int) -> Iterator[Book]:
    return _select(db, "owner = ? AND text > ? ORDER BY text", shelf, key)


def every(db: Db) -> Iterator[Book]:
    return _select(db, "true ORDER BY text")


def of_source(db: Db, collection: str, shelf: Shelf, source: str) -> list[Book]:
    return list(_select(db, "owner = ? AND source = ?", shelf_id(db, collection, shelf), source))


def expired(db: Db, now: float) -> list[Book]:
    return list(_select(db, "expires_at <= ?", now))


def copies(db: Db, thread: ThreadKey, sequence: int | None = None) -> list[Book]:
    """Promoted and shared copies of one event, or of all the thread's events."""
    where = "books.collection = ? AND origin_session = ? AND coalesce(origin_sequence = ?, true)"
    return list(_select(db, where, thread.collection, thread.session_id, sequence))


def private_to(db: Db, thread: ThreadKey) -> list[Book]:
    shelf = shelf_id(db, thread.collection, Shelf(ContextScope.THREAD, thread.session_id))
    return list(_select(db, "owner = ?", shelf))


def delete(db: Db, doomed: Sequence[Book]) -> None:
    db.executemany("DELETE FROM books WHERE text = ?", [(book.key,) for book in doomed])


def bury(db: Db, doomed: Sequence[Book]) -> None:
    """Delete books so that restoring an older export does not bring them back."""
    delete(db, doomed)
    marks = [(book.collection, id_mark(book.id, book.text)) for book in doomed]
    db.executemany("INSERT OR IGNORE INTO tombstones VALUES (?, '', ?, 1)", marks)


def _is_buried(db: Db, book: Book) -> bool:
    query = "SELECT 1 FROM tombstones WHERE (collection, session_id, mark) = (?, '', ?)"
    return bool(db.execute(query, (book.collection, id_mark(book.id, book.text))).get)


def put(db: Db, book: Book) -> tuple[Book, Book | None]:
    """Store a book. Returns it as stored, and the book that it replaced."""
    old = by_id(db, book.collection, book.id)
    if old:
        if old.shelf != book.shelf:
            raise InputError(
                "A book with that id exists in another scope. Use another id, or promote it."
            )
        book = replace(book, created_at=old.created_at)
        if replace(book, key=old.key, updated_at=old.updated_at) == old:
            return old, None
        delete(db, [old])
    shelf = owners.ensure(db, book.collection, book.shelf.scope.value, book.shelf.owner)
    key = owners.add_text(db, book.text, book.metadata)
    db.execute(
        "INSERT INTO books VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(key, shelf, book.collection, book.id, book.source, book.importance, book.tokens),
            *(book.created_at, book.updated_at, book.expires_at, *(book.origin or (None, None))),
        ),
    )
    outbox.add(db, key, shelf, key)
    return replace(book, key=key), old


def put_if_new(db: Db, book: Book) -> bool:
    """Store a book unless its id is taken or it was erased."""
    if by_id(db, book.collection, book.id) or _is_buried(db, book):
        return False
    put(db, book)
    return True
