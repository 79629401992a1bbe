"""Change a user's notes, and erase a user or a whole collection once its threads are gone."""

from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StaleError
from library_of_context.store import writes
from library_of_context.store.rules import books
from library_of_context.store.statements import Db, Statements


def set_notes(sql: Statements[Db], db: Db, write: writes.SetNotes) -> None:
    user = CorpusKey.of_user(write.collection, write.user_id)
    if not sql.users.set_notes(db, user, write.version, write.notes):
        raise StaleError("Another process has changed the user's notes.")


def _erase(sql: Statements[Db], db: Db, user: CorpusKey) -> None:
    sql.users.lock(db, user)
    if sql.users.sessions(db, user):
        raise StaleError("The user has a new thread.")
    sql.users.erase(db, user)


def erase_user(sql: Statements[Db], db: Db, write: writes.EraseUser) -> None:
    _erase(sql, db, CorpusKey.of_user(write.collection, write.user_id))


def erase_collection(sql: Statements[Db], db: Db, write: writes.EraseCollection) -> list[Book]:
    collection = write.collection
    for user_id in sql.users.everyone(db, collection):
        _erase(sql, db, CorpusKey.of_user(collection, user_id))
    sql.books.lock(db, collection)
    if sql.events.sessions(db, collection):  # under the locks, so that none is missed
        raise StaleError("The collection has a new thread.")
    return books.erase(sql, db, collection, list(sql.books.in_collection(db, collection)))
