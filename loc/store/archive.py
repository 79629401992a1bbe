"""Write the whole store out in the export format."""

from collections.abc import Iterator

import msgspec

from library_of_context.core.archive import BookLine, EventLine, Header, ThreadLine
from library_of_context.store import books, events
from library_of_context.store.database import Db


def _records(db: Db) -> Iterator[object]:
    yield Header()
    for key in events.every_key(db):
        thread = events.thread_id(db, key) or 0
        for event in events.every(db, thread):
            yield EventLine(key.collection, key.session_id, event)
        state, aliases = events.state(db, thread), events.aliases(db, thread)
        yield ThreadLine(
            key.collection, key.session_id, state, aliases, list(events.tombstones(db, key).items())
        )
    yield from map(BookLine, books.every(db))


def lines(db: Db) -> Iterator[bytes]:
    return (msgspec.json.encode(record) + b"\n" for record in _records(db))
