"""Rows that hold text, and that can be erased without a trace and then used again.

A slot never changes its size, so SQLite overwrites it where it lies. A later text takes a freed
slot if that is about its size. JSON is padded with spaces, and stays JSON.
"""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

import msgspec

from library_of_context.store.sqlite.sql import Db

_SMALLEST_STEP_BITS = 4  # 16 bytes
_STEP_BITS = 4  # eight sizes for each doubling, which wastes about a twentieth


def _rounded_up(length: int) -> int:
    shift = max(_SMALLEST_STEP_BITS, length.bit_length() - _STEP_BITS)
    return -(-length >> shift) << shift


def put_bytes(db: Db, data: bytes, *, replaceable: bool = True) -> int:
    """What is `replaceable` gets some spare room, so that its successors are likely to fit."""
    roomy = _rounded_up(len(data))
    query = "SELECT size, slot FROM free_slots WHERE size BETWEEN ? AND ? LIMIT 1"
    if (free := db.execute(query, (len(data), _rounded_up(roomy + 1))).get) is None:
        padded = data.ljust(roomy) if replaceable else data
        db.execute("INSERT INTO slots (data) VALUES (?)", (padded,))
        return db.last_insert_rowid()
    size, slot = free
    db.execute("DELETE FROM free_slots WHERE (size, slot) = (?, ?)", free)
    db.execute("UPDATE slots SET data = ? WHERE id = ?", (data.ljust(size), slot))
    return int(slot)


def put(db: Db, value: Any) -> int:
    return put_bytes(db, msgspec.json.encode(value))


def get(db: Db, slot: int) -> Any:
    return msgspec.json.decode(db.execute("SELECT data FROM slots WHERE id = ?", (slot,)).get)


def get_bytes(db: Db, slot: int, length: int, start: int = 0) -> bytes:
    with closing(db.blob_open("main", "slots", "data", slot, False)) as blob:
        blob.seek(start)
        return blob.read(length)


def erase(db: Db, slots: Iterable[int | None]) -> None:
    for slot in filter(None, list(slots)):
        db.execute("UPDATE slots SET data = zeroblob(length(data)) WHERE id = ?", (slot,))
        db.execute(
            "INSERT INTO free_slots SELECT length(data), id FROM slots WHERE id = ?", (slot,)
        )
