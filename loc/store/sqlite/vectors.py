"""Where a text's vectors lie: in their own row, or in the segment that has a copy of them.

Vectors are most of a database, so the row gives up its bytes to such a segment, and keeps only
their place in it. It takes them back before the segment is erased.
"""

from collections.abc import Iterable
from typing import Any

from library_of_context.store.sqlite import slots
from library_of_context.store.sqlite.sql import Db, all_rows

COLUMNS = "data, vectors.slot, start, length"
_KEPT = "id, corpus, key, user, user_key, model"
_IN_RANGE = "corpus = ? AND key BETWEEN ? AND ?"
Range = tuple[int, int, int]  # a corpus, and a segment's first and last key


def read(db: Db, found: Iterable[Any]) -> list[tuple[int, bytes]]:
    """From rows of a number and the COLUMNS."""
    return [
        (number, slots.get_bytes(db, slot, length, start) if slot else data)
        for number, data, slot, start, length in list(found)
    ]


def move_to_segment(db: Db, place: Range, slot: int, segment: bytes) -> None:
    """Nothing moves unless the segment holds all of them, end to end."""
    filled = f"FROM vectors WHERE {_IN_RANGE} AND length(data)"
    rows = all_rows(db, f"SELECT {_KEPT}, data {filled} ORDER BY key", place)
    if (start := segment.find(b"".join(row[-1] for row in rows))) < 0:
        return
    moved = []
    for *kept, data in rows:
        moved.append((*kept, b"", slot, start, len(data)))
        start += len(data)
    db.execute(f"DELETE {filled}", place)  # an update would leave their pages nearly empty
    marks = "?, ?, ?, ?, ?, ?, ?, ?, ?, ?"
    db.executemany(
        f"INSERT INTO vectors ({_KEPT}, data, slot, start, length) VALUES ({marks})", moved
    )


def take_back(db: Db, place: Range) -> None:
    moved = db.execute(f"SELECT id, {COLUMNS} FROM vectors WHERE {_IN_RANGE} AND slot", place)
    db.executemany(
        "UPDATE vectors SET data = ?2, slot = NULL, start = NULL, length = NULL WHERE id = ?1",
        read(db, moved),
    )
