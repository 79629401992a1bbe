"""Change a user's notes, and erase a user or a whole collection once its threads are gone."""

from collections.abc import Iterable

from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.store import lineage, writes
from library_of_context.store.rules import books, derived
from library_of_context.store.statements import Db, Statements


def _erase_notes(sql: Statements[Db], db: Db, user: CorpusKey, keys: Iterable[str]) -> None:
    if marks := [lineage.of_note(user.name, key) for key in keys]:
        sql.books.lock(db, user.collection)
        derived.bury(sql, db, user.collection, marks)
        sql.lineage.follow(db, user.collection, marks)


def set_notes(sql: Statements[Db], db: Db, write: writes.SetNotes) -> None:
    user = CorpusKey.of_user(write.collection, write.user_id)
    before = sql.users.notes(db, write.collection, write.user_id).notes
    if not sql.users.set_notes(db, user, write.version, write.notes):
        raise StaleError("Another process has changed the user's notes.")
    _erase_notes(sql, db, user, {n.key for n in before} - {n.key for n in write.notes})


def _erase(sql: Statements[Db], db: Db, user: CorpusKey) -> None:
    sql.users.lock(db, user)
    if sql.users.sessions(db, user):
        raise StaleError("The user has a new thread.")
    notes = sql.users.notes(db, user.collection, user.name).notes
    sql.users.erase(db, user)
    sql.books.lock(db, user.collection)
    _erase_notes(sql, db, user, (note.key for note in notes))
    derived.bury(sql, db, user.collection, [lineage.of_user(user.name)])


def erase_user(sql: Statements[Db], db: Db, write: writes.EraseUser) -> list[Book]:
    _erase(sql, db, CorpusKey.of_user(write.collection, write.user_id))
    shelf = CorpusKey.of_shelf(write.collection, Shelf.of_user(write.user_id))
    return books.erase(sql, db, write.collection, sql.books.on_shelf(db, shelf))


def erase_collection(sql: Statements[Db], db: Db, write: writes.EraseCollection) -> list[Book]:
    collection = write.collection
    users = [CorpusKey.of_user(collection, name) for name in sql.users.everyone(db, collection)]
    for user in users:  # all of them before the books
        sql.users.lock(db, user)
    for user in users:
        _erase(sql, db, user)
    sql.books.lock(db, collection)
    if sql.events.sessions(db, collection):  # under the locks, so that none is missed
        raise StaleError("The collection has a new thread.")
    return books.erase(sql, db, collection, list(sql.books.in_collection(db, collection)))
