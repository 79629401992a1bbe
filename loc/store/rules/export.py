"""What an export holds, and in which order. `archive.py` describes the format."""

from collections.abc import Iterable, Iterator

from library_of_context.model.corpus import CorpusKey
from library_of_context.model.values import ThreadKey
from library_of_context.store.archive import BookLine, EventLine, Line, ThreadLine, UserLine
from library_of_context.store.rules import books
from library_of_context.store.statements import Db, Statements
from library_of_context.store.values import Seen, ThreadChanges

_READ_TOGETHER = 256  # events


def _thread(sql: Statements[Db], db: Db, key: ThreadKey) -> Iterator[Line]:
    thread = sql.events.changes(db, key, Seen()) or ThreadChanges()
    for first in range(1, thread.length + 1, _READ_TOGETHER):
        for event in sql.events.by_sequence(db, key, [*range(first, first + _READ_TOGETHER)]):
            yield EventLine(key.collection, key.session_id, event, thread.user_id)
    aliases, tombstones = sql.events.aliases(db, key), [*sql.events.tombstones(db, key).items()]
    yield ThreadLine(
        key.collection, key.session_id, thread.state, aliases, tombstones, thread.user_id
    )


def _notes(sql: Statements[Db], db: Db, collection: str, users: Iterable[str]) -> Iterator[Line]:
    for user_id in users:
        if notes := sql.users.notes(db, collection, user_id).notes:
            yield UserLine(collection, user_id, notes)


def _user(sql: Statements[Db], db: Db, collection: str, user_id: str) -> Iterator[Line]:
    sessions = sql.users.sessions(db, CorpusKey.of_user(collection, user_id))
    keys = [ThreadKey(collection, name) for name in sessions]
    for key in keys:
        yield from _thread(sql, db, key)
    for key in keys:
        yield from map(BookLine, books.of_thread(sql, db, key))
    yield from _notes(sql, db, collection, [user_id])


def _collection(sql: Statements[Db], db: Db, collection: str) -> Iterator[Line]:
    for name in sql.upkeep.exported_sessions(db, collection):
        yield from _thread(sql, db, ThreadKey(collection, name))
    yield from map(BookLine, sql.books.in_collection(db, collection))
    yield from _notes(sql, db, collection, sql.users.everyone(db, collection))


def lines(
    sql: Statements[Db], db: Db, collection: str | None, user_id: str | None
) -> Iterator[Line]:
    if collection is not None and user_id is not None:
        yield from _user(sql, db, collection, user_id)
        return
    for name in sql.upkeep.collections(db) if collection is None else [collection]:
        yield from _collection(sql, db, name)
