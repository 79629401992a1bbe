"""Shelve, replace and erase books."""

from collections.abc import Sequence

from msgspec.structs import replace

from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.model.events import id_fingerprint
from library_of_context.model.values import ThreadKey
from library_of_context.store import writes
from library_of_context.store.statements import Db, Statements
from library_of_context.store.values import Shelved


def _tombstone(book: Book) -> int:
    return id_fingerprint(book.id, book.text)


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


def erase(sql: Statements[Db], db: Db, collection: str, doomed: Sequence[Book]) -> list[Book]:
    """Delete books, and leave tombstones so that an older export does not bring them back."""
    if doomed:
        _delete(sql, db, doomed)
        sql.books.add_tombstones(db, collection, [*map(_tombstone, doomed)])
    return list(doomed)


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
    marks = [*map(_tombstone, wanted.values())] if write.only_new else []
    erased = sql.books.tombstones_among(db, collection, marks) if marks else set()
    for new in wanted.values():
        old = known.get(new.id)
        if write.only_new and (old or _tombstone(new) in erased):
            continue
        stored.append(new.replacing(old) if old else replace(new, key=0))
        if old and stored[-1] is not old:
            replaced.append(old)
    _delete(sql, db, replaced)
    fresh = [book for book in stored if not book.key]
    keyed = {book.id: book for book in sql.books.insert(db, fresh)} if fresh else {}
    return Shelved([keyed.get(book.id, book) for book in stored], replaced)


def delete_books(sql: Statements[Db], db: Db, write: writes.DeleteBooks) -> list[Book]:
    sql.books.lock(db, write.collection)
    found = sql.books.with_ids(db, write.collection, write.ids).values()
    return erase(sql, db, write.collection, [b for b in found if b.shelf in write.shelves])


def delete_expired(sql: Statements[Db], db: Db, write: writes.DeleteExpired) -> list[Book]:
    _delete(sql, db, doomed := sql.books.expired(db, write.now))
    return doomed
