"""What an export holds, and in which order. `archive.py` describes the format."""

import math
from bisect import bisect
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from library_of_context.dialects.messages import emptied
from library_of_context.model.books import Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.values import INSTRUCTION_ROLES, ThreadKey
from library_of_context.ops import Requests
from library_of_context.paging.records import decode_request
from library_of_context.store.archive import (
    BookLine,
    EventLine,
    Line,
    RequestsLine,
    ThreadLine,
    TombstonesLine,
    UserLine,
)
from library_of_context.store.request_keys import checksum_of, identity_of, outside_keys
from library_of_context.store.rules import books
from library_of_context.store.statements import Db, Statements
from library_of_context.store.values import Seen, ThreadChanges

_READ_TOGETHER = 256  # events
_TOMBSTONES_A_LINE = 10_000


def _thread(sql: Statements[Db], db: Db, key: ThreadKey) -> Iterator[Line]:
    thread = sql.events.changes(db, key, Seen()) or ThreadChanges()
    for first in range(1, thread.length + 1, _READ_TOGETHER):
        for event in sql.events.by_sequence(db, key, [*range(first, first + _READ_TOGETHER)]):
            yield EventLine(key.collection, key.session_id, event, thread.user_id)
    aliases, tombstones = sql.events.aliases(db, key), [*sql.events.tombstones(db, key).items()]
    yield ThreadLine(
        key.collection, key.session_id, thread.state, aliases, tombstones, thread.user_id
    )


def _without_system_prompt(line: Line) -> Line:
    """A transcript's instructions are stored as events. Each keeps its place and its fingerprint.

    It is not marked as forgotten, so that the thread accepts the same text after an import.
    """
    if isinstance(line, EventLine) and line.event.dialect and line.event.role in INSTRUCTION_ROLES:
        return replace(line, event=replace(emptied(line.event), forgotten=line.event.forgotten))
    return line


def _notes(sql: Statements[Db], db: Db, collection: str, users: Iterable[str]) -> Iterator[Line]:
    for user_id in users:
        if notes := sql.users.notes(db, collection, user_id).notes:
            yield UserLine(collection, user_id, notes)


def _requests(sql: Statements[Db], db: Db, key: ThreadKey) -> Iterator[Line]:
    numbered = sql.requests.requests(db, key)
    numbers, records = [number for number, _ in numbered], [record for _, record in numbered]
    if not (records and (thread := sql.events.changes(db, key, Seen()))):
        return
    keys = sorted({one for record in records for one in outside_keys(decode_request(record))})
    shelved = sql.books.by_key(db, key.collection, keys, -math.inf)
    others = sql.events.of_users(db, key.collection, keys)
    requests = Requests(
        thread.length,
        checksum_of(sql.events.headers(db, key, 1, thread.length)),
        records,
        sql.requests.system_texts(db, key),
        {book.key: (book.id, identity_of(book)) for book in shelved},
        {o.key: (o.thread.session_id, o.event.event_id, o.event.fingerprint) for o in others},
        tuple((bisect(numbers, n), charge) for n, charge in sql.requests.charges(db, key)),
    )
    yield RequestsLine(key.collection, key.session_id, requests, thread.user_id)


def _operators_own(
    sql: Statements[Db], db: Db, collection: str, keys: list[ThreadKey]
) -> Iterator[Line]:
    for key in keys:
        yield from _requests(sql, db, key)
    tombstones = sql.lineage.tombstones(db, collection)  # last, so that they block nothing above
    for start in range(0, len(tombstones), _TOMBSTONES_A_LINE):
        yield TombstonesLine(collection, tombstones[start : start + _TOMBSTONES_A_LINE])


def _user(sql: Statements[Db], db: Db, user: CorpusKey, *, for_the_user: bool) -> Iterator[Line]:
    keys = [ThreadKey(user.collection, name) for name in sql.users.sessions(db, user)]
    for key in keys:
        thread = _thread(sql, db, key)
        yield from map(_without_system_prompt, thread) if for_the_user else thread
    for key in keys:
        yield from map(BookLine, books.of_thread(sql, db, key))
    shelf = CorpusKey.of_shelf(user.collection, Shelf.of_user(user.name))
    yield from map(BookLine, sql.books.on_shelf(db, shelf))
    yield from _notes(sql, db, user.collection, [user.name])
    if not for_the_user:
        yield from _operators_own(sql, db, user.collection, keys)


def _collection(sql: Statements[Db], db: Db, collection: str) -> Iterator[Line]:
    keys = [ThreadKey(collection, name) for name in sql.upkeep.exported_sessions(db, collection)]
    for key in keys:
        yield from _thread(sql, db, key)
    yield from map(BookLine, sql.books.in_collection(db, collection))
    yield from _notes(sql, db, collection, sql.users.everyone(db, collection))
    yield from _operators_own(sql, db, collection, keys)


def lines(
    sql: Statements[Db], db: Db, collection: str | None, user_id: str | None, *, for_the_user: bool
) -> Iterator[Line]:
    """`for_the_user` leaves out what is the operator's: system prompts, records and tombstones."""
    if collection is not None and user_id is not None:
        yield from _user(sql, db, CorpusKey.of_user(collection, user_id), for_the_user=for_the_user)
        return
    for name in sql.upkeep.collections(db) if collection is None else [collection]:
        yield from _collection(sql, db, name)
