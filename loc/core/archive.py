"""The export format, and the operations that restore it.

A header comes first. Then each thread's events in order, closed by its own line; then the books.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct

from library_of_context.core import ops
from library_of_context.core.books import Book
from library_of_context.core.errors import InputError
from library_of_context.core.events import Event, ThreadState
from library_of_context.core.users import Note

FORMAT = 1
_BATCH_RECORDS, _BATCH_BYTES = 500, 4 * 2**20


class Header(Struct, tag="library-of-context-export"):
    format: int = FORMAT


class EventLine(Struct, tag="event"):
    collection: str
    session_id: str
    event: Event


class ThreadLine(Struct, tag="thread"):
    collection: str
    session_id: str
    state: ThreadState
    aliases: list[tuple[int, int]]
    tombstones: list[tuple[int, int]]


class BookLine(Struct, tag="book"):
    book: Book


class UserLine(Struct, tag="user"):
    collection: str
    user_id: str
    notes: tuple[Note, ...]


Line = EventLine | ThreadLine | BookLine
_decode = msgspec.json.Decoder(Header | Line).decode


def is_export(first_line: bytes) -> bool:
    return str(Header.__struct_config__.tag).encode() in first_line[:80]


def _parsed(lines: Iterable[bytes]) -> Iterator[tuple[Line, int]]:
    for number, text in enumerate(lines, 1):
        if not (text := text.removeprefix(b"\xef\xbb\xbf").strip()):
            continue
        try:
            line = _decode(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {number} of the export is damaged ({error}). Export again."
            ) from None
        if not isinstance(line, Header):
            yield line, len(text)
        elif line.format > FORMAT:
            raise InputError(f"The export has format {line.format}. Upgrade library-of-context.")


def _home(sized: tuple[Line, int]) -> tuple[str, str | None]:
    line = sized[0]
    return (
        (line.book.collection, None)
        if isinstance(line, BookLine)
        else (line.collection, line.session_id)
    )


def _operation(collection: str, session_id: str | None, batch: list[Line]) -> ops.Op[int]:
    fields: dict[str, Any] = {"collection": collection}
    if session_id is None:
        return ops.parse(
            ops.RestoreBooks, fields | {"books": [b.book for b in batch if isinstance(b, BookLine)]}
        )
    fields |= {
        "session_id": session_id,
        "events": [e.event for e in batch if isinstance(e, EventLine)],
    }
    if isinstance(last := batch[-1], ThreadLine):
        fields |= {"state": last.state, "aliases": last.aliases, "tombstones": last.tombstones}
    return ops.parse(ops.RestoreThread, fields)


def restoring(lines: Iterable[bytes]) -> Iterator[ops.Op[int]]:
    """Each reply counts what was new. A thread's own line goes with its last events."""
    for home, sized in groupby(_parsed(lines), _home):
        batch: list[Line] = []
        size = 0
        for line, length in sized:
            if (len(batch) >= _BATCH_RECORDS or size > _BATCH_BYTES) and not isinstance(
                line, ThreadLine
            ):
                yield _operation(*home, batch)
                batch, size = [], 0
            batch.append(line)
            size += length
        yield _operation(*home, batch)
