"""Statements on books."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.values import ThreadKey
from library_of_context.store import rows
from library_of_context.store.sqlite import corpora, outbox, slots
from library_of_context.store.sqlite.corpora import ID_OF
from library_of_context.store.sqlite.sql import LISTED, Db, as_json
from library_of_context.store.values import DocumentRow

_SELECT = """SELECT data, books.collection, books.id, kind, name, source, origin_session,
        origin_sequence, importance, tokens, created_at, books.updated_at, expires_at, key
    FROM books JOIN slots ON slots.id = slot JOIN corpora ON corpora.id = corpus WHERE """


def select(db: Db, where: str, *values: Any) -> Iterator[Book]:
    return map(rows.book, db.execute(_SELECT + where, values))


def with_ids(db: Db, collection: str, ids: Iterable[str]) -> dict[str, Book]:
    found = select(db, f"books.collection = ? AND books.id {LISTED}", collection, as_json([*ids]))
    return {book.id: book for book in found}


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


def on_shelf(db: Db, shelf: CorpusKey) -> list[Book]:
    return list(select(db, f"corpus = {ID_OF} ORDER BY key", *corpora.names(shelf)))


def in_collection(db: Db, collection: str) -> Iterator[Book]:
    return select(db, "books.collection = ? ORDER BY key", collection)


def copies(db: Db, thread: ThreadKey, sequences: Sequence[int] | None) -> list[Book]:
    where, origin = (
        "books.collection = ? AND origin_session = ?",
        (thread.collection, thread.session_id),
    )
    if sequences is None:
        return list(select(db, where, *origin))
    return list(select(db, f"{where} AND origin_sequence {LISTED}", *origin, as_json(sequences)))


def expired(db: Db, now: float) -> list[Book]:
    return list(select(db, "expires_at <= ?", now))


def lock(db: Db, collection: str) -> None:
    """A writer has the whole file to itself."""


def delete(db: Db, collection: str, keys: Sequence[int]) -> None:
    gone = db.execute(f"DELETE FROM books WHERE key {LISTED} RETURNING slot", (as_json(keys),))
    slots.erase(db, [slot for (slot,) in gone])


def insert(db: Db, new: Sequence[Book]) -> list[Book]:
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
        outbox.add(db, corpus, [each.key for each in added])
        corpora.grow(db, corpus, [(each.key, len(each.text)) for each in added])
    return keyed
