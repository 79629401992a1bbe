"""Shelve, replace and erase books."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.model.values import ThreadKey
from library_of_context.store import lineage, writes
from library_of_context.store.rules import derived
from library_of_context.store.statements import Db, Statements
from library_of_context.store.values import Shelved


def _were_erased(sql: Statements[Db], db: Db, collection: str, offered: Sequence[Book]) -> set[str]:
    """The ids of those that an erasure here has taken, or would have."""
    untimed = {book.id: lineage.of_release_2(book) for book in offered}
    marks = {book.id: lineage.erased_by(book) for book in offered}
    every = [*untimed.values(), *(mark for some in marks.values() for mark in some)]
    erased = derived.erased_since(sql, db, collection, every)
    return {
        book.id
        for book in offered
        if untimed[book.id] in erased
        or any(erased.get(mark, -math.inf) >= book.updated_at for mark in marks[book.id])
    }


def of_thread(sql: Statements[Db], db: Db, key: ThreadKey) -> list[Book]:
    """Its own books, and the copies of those and of its events."""
    own = sql.books.on_shelf(db, CorpusKey(key.collection, "thread", key.session_id))
    return list({book.key: book for book in own + sql.books.copies(db, key, None)}.values())


def _delete(sql: Statements[Db], db: Db, doomed: Sequence[Book]) -> None:
    by_shelf: dict[CorpusKey, list[int]] = {}
    for book in doomed:
        by_shelf.setdefault(CorpusKey.of_shelf(book.collection, book.shelf), []).append(book.key)
    for shelf, keys in by_shelf.items():
        sql.books.delete(db, shelf.collection, keys)
        sql.outbox.drop(db, shelf, keys)
        sql.corpora.record_erasure(db, shelf, keys)


def erase(
    sql: Statements[Db], db: Db, collection: str, doomed: Sequence[Book], marks: Sequence[int] = ()
) -> list[Book]:
    """Erase books, and all that was made from them or from what has these marks.

    Returns every book that has gone.
    """
    gone: list[Book] = []
    while doomed or marks:
        _delete(sql, db, doomed)
        gone += doomed
        chunked = {(b.shelf, b.source) for b in doomed if lineage.documents_of(b)}
        ended = (each for each in chunked if not sql.books.of_source(db, collection, *each))
        buried = [lineage.of_id(b.id) for b in doomed] + [lineage.of_document(*d) for d in ended]
        derived.bury(sql, db, collection, buried)
        texts = (lineage.of_text(book.text) for book in doomed)
        copies = sql.lineage.follow(db, collection, [*marks, *buried, *texts])
        doomed, marks = sql.books.by_key(db, collection, copies, -math.inf) if copies else [], ()
    return gone


def shelve_books(sql: Statements[Db], db: Db, write: writes.ShelveBooks) -> Shelved:
    collection = write.collection
    sql.books.lock(db, collection)  # an erasure takes it too, before it looks for copies
    if write.copied_from:
        source, erasures = write.copied_from
        if sql.corpora.cursors(db, [source])[0].erasures != erasures:
            raise StaleError("What was to be copied may have been erased.")
    wanted = {book.id: book for book in write.books}
    earlier = sql.books.of_source(db, collection, *write.replaces) if write.replaces else []
    replaced = [old for old in earlier if old.id not in wanted]
    known, stored = sql.books.with_ids(db, collection, wanted), []
    erased = _were_erased(sql, db, collection, write.books) if write.only_new else set()
    for new in wanted.values():
        old = known.get(new.id)
        if write.only_new and (old or new.id in erased):
            continue
        stored.append(new.replacing(old) if old else replace(new, key=0))
        if old and stored[-1] is not old:
            replaced.append(old)
    _delete(sql, db, replaced)
    fresh = [book for book in stored if not book.key]
    keyed = {book.id: book for book in sql.books.insert(db, fresh)} if fresh else {}
    derived.link_books(sql, db, collection, keyed.values())
    return Shelved([keyed.get(book.id, book) for book in stored], replaced)


def delete_books(sql: Statements[Db], db: Db, write: writes.DeleteBooks) -> list[Book]:
    sql.books.lock(db, write.collection)
    found = sql.books.with_ids(db, write.collection, write.ids).values()
    return erase(sql, db, write.collection, [b for b in found if b.shelf in write.shelves])


def delete_expired(sql: Statements[Db], db: Db, write: writes.DeleteExpired) -> list[Book]:
    """With no tombstones: a copy expires with its book, and an older export's has expired too."""
    _delete(sql, db, doomed := sql.books.expired(db, write.now))
    for collection in {book.collection for book in doomed}:
        marks = [lineage.of_id(book.id) for book in doomed if book.collection == collection]
        sql.lineage.follow(db, collection, marks)
    return doomed
