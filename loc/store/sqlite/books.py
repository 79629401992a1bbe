"""Statements on books."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from library_of_context.core.books import Book, Shelf
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.errors import StaleError
from library_of_context.core.values import ThreadKey
from library_of_context.store import rows, rules, writes
from library_of_context.store.sqlite import corpora, outbox, slots
from library_of_context.store.sqlite.corpora import ID_OF
from library_of_context.store.sqlite.sql import Db, as_json
from library_of_context.store.values import DocumentRow, Shelved

_SELECT = """SELECT data, books.collection, books.id, kind, name, source, origin_session,
        origin_sequence, importance, tokens, created_at, books.updated_at, expires_at, key
    FROM books JOIN slots ON slots.id = slot JOIN corpora ON corpora.id = corpus WHERE """


def select(db: Db, where: str, *values: Any) -> Iterator[Book]:
    return map(rows.book, db.execute(_SELECT + where, values))


def book(db: Db, collection: str, book_id: str) -> Book | None:
    found = list(select(db, "(books.collection, books.id) = (?, ?)", collection, book_id))
    return found[0] if found else None


def by_key(db: Db, collection: str, keys: Sequence[int], now: float) -> list[Book]:
    where = """key IN (SELECT value FROM json_each(?)) AND +books.collection = ?
        AND coalesce(expires_at > ?, true)"""
    return list(select(db, where, as_json(keys), collection, now))


def keys_on(db: Db, shelf: CorpusKey) -> list[int]:
    keys = db.execute(f"SELECT json_group_array(key) FROM books WHERE corpus = {ID_OF}", shelf).get
    return msgspec.json.decode(keys, type=list[int])


def of_source(db: Db, collection: str, shelf: Shelf, source: str) -> list[Book]:
    where = f"corpus = {ID_OF} AND source = ? ORDER BY key"
    return list(select(db, where, *CorpusKey.of_shelf(collection, shelf), source))


def sources(db: Db, collection: str, shelves: Sequence[Shelf]) -> list[DocumentRow]:
    query = f"""SELECT source, count(*), max(updated_at) FROM books WHERE corpus = {ID_OF}
        GROUP BY source ORDER BY source"""
    return [
        DocumentRow(shelf, *row)
        for shelf in shelves
        for row in db.execute(query, CorpusKey.of_shelf(collection, shelf))
    ]


def copies(db: Db, thread: ThreadKey, sequence: int | None = None) -> list[Book]:
    """Promoted and shared copies of one event, or of all that a thread holds."""
    where = "books.collection = ? AND origin_session = ?"
    if sequence is None:
        return list(select(db, where, thread.collection, thread.session_id))
    where += " AND origin_sequence = ?"
    return list(select(db, where, thread.collection, thread.session_id, sequence))


def private_to(db: Db, thread: ThreadKey) -> list[Book]:
    shelf = CorpusKey(thread.collection, "thread", thread.session_id)
    return list(select(db, f"corpus = {ID_OF}", *shelf))


def _delete(db: Db, doomed: Sequence[Book]) -> None:
    keys: dict[int, list[int]] = {}
    for each in doomed:
        gone = "DELETE FROM books WHERE key = ? RETURNING corpus, slot"
        corpus, slot = db.execute(gone, (each.key,)).get
        slots.erase(db, [slot])
        outbox.drop(db, corpus, each.key)
        keys.setdefault(corpus, []).append(each.key)
    for corpus in keys:
        corpora.record_erasure(db, corpus, keys[corpus])


def bury(db: Db, doomed: Sequence[Book]) -> list[Book]:
    """Delete books so that restoring an older export does not bring them back."""
    _delete(db, doomed)
    tombstones = [(each.collection, rules.book_fingerprint(each)) for each in doomed]
    db.executemany("INSERT OR IGNORE INTO tombstones VALUES (?, '', ?, 1)", tombstones)
    return list(doomed)


def _is_buried(db: Db, new: Book) -> bool:
    query = "SELECT 1 FROM tombstones WHERE (collection, session_id, mark) = (?, '', ?)"
    return bool(db.execute(query, (new.collection, rules.book_fingerprint(new))).get)


def _insert(db: Db, new: Sequence[Book]) -> list[Book]:
    keyed = [
        replace(each, key=key)
        for each, key in zip(new, corpora.new_keys(db, len(new)), strict=True)
    ]
    for shelf, run in groupby(keyed, lambda each: CorpusKey.of_shelf(each.collection, each.shelf)):
        corpus, added = corpora.ensure(db, shelf), list(run)
        for each in added:
            slot = slots.put_bytes(db, rows.book_data(each))
            named = each.key, corpus, each.collection, each.id, slot, each.source
            times = each.created_at, each.updated_at, each.expires_at
            db.execute(
                "INSERT INTO books VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*named, each.importance, each.tokens, *times, *rows.book_origin(each)),
            )
            outbox.add(db, corpus, each.key)
        corpora.grow(db, corpus, [(each.key, len(each.text)) for each in added])
    return keyed


def shelve_books(db: Db, write: writes.ShelveBooks) -> Shelved:
    if write.copied_from:
        source, erasures = write.copied_from
        if corpora.cursors(db, [source])[0].erasures != erasures:
            raise StaleError("What was to be copied may have been erased.")
    earlier = of_source(db, write.collection, *write.replaces) if write.replaces else []
    with_id = partial(book, db, write.collection)
    stored, replaced = rules.shelving(write, earlier, with_id, partial(_is_buried, db))
    _delete(db, replaced)
    fresh = [each for each in stored if not each.key]
    keyed = {each.id: each for each in _insert(db, fresh)} if fresh else {}
    return Shelved([keyed.get(each.id, each) for each in stored], replaced)


def delete_books(db: Db, write: writes.DeleteBooks) -> list[Book]:
    found = (book(db, write.collection, book_id) for book_id in dict.fromkeys(write.ids))
    return bury(db, [each for each in found if each and each.shelf in write.shelves])


def delete_expired(db: Db, write: writes.DeleteExpired) -> list[Book]:
    _delete(db, doomed := list(select(db, "expires_at <= ?", write.now)))
    return doomed
