"""Statements on the records that are kept of prompts."""

import zlib
from collections.abc import Iterator, Mapping

import msgspec

from library_of_context.core.limits import KEPT_REQUESTS
from library_of_context.core.paging.layout import Request
from library_of_context.store import owners
from library_of_context.store.database import Db

_decode = msgspec.msgpack.Decoder(Request).decode


def add(db: Db, thread: int, request: Request, system: Mapping[int, str]) -> None:
    record = zlib.compress(msgspec.msgpack.encode(request), 1)
    number = 1 + (
        db.execute("SELECT max(number) FROM requests WHERE owner = ?", (thread,)).get or 0
    )
    db.execute("INSERT INTO requests VALUES (?, ?, ?)", (thread, number, record))
    for digest, text in system.items():
        place = number, thread, digest
        db.execute("UPDATE system_texts SET last_request = ? WHERE (owner, hash) = (?, ?)", place)
        if not db.changes():
            row = thread, digest, owners.add_text(db, text), number
            db.execute("INSERT INTO system_texts VALUES (?, ?, ?, ?)", row)
    if (oldest := number - KEPT_REQUESTS) > 0:
        db.execute("DELETE FROM requests WHERE owner = ? AND number <= ?", (thread, oldest))
        db.execute(
            "DELETE FROM system_texts WHERE owner = ? AND last_request <= ?", (thread, oldest)
        )


def last(db: Db, thread: int) -> Request | None:
    query = "SELECT record FROM requests WHERE owner = ? ORDER BY number DESC LIMIT 1"
    record = db.execute(query, (thread,)).get
    return _decode(zlib.decompress(record)) if record else None


def every(db: Db, thread: int) -> Iterator[tuple[int, Request]]:
    query = "SELECT number, record FROM requests WHERE owner = ? ORDER BY number"
    return ((n, _decode(zlib.decompress(record))) for n, record in db.execute(query, (thread,)))


def system_texts(db: Db, thread: int) -> dict[int, str]:
    query = "SELECT hash, content FROM system_texts JOIN texts ON texts.id = text WHERE owner = ?"
    return dict(db.execute(query, (thread,)))
