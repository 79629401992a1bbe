"""The export format, and the operations that restore it.

A header comes first. Then each thread's events in order, closed by its own line; then the books,
the users' notes, and a last line that counts the others. Format 1 has no users and no last line.
"""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.model.books import Book
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note

FORMAT = 2
# One batch is one transaction, and every other write waits behind it.
_BATCH_RECORDS, _BATCH_BYTES = 500, 4 * 2**20
HEADER_BYTES = 80  # the header's tag stands within these


class Header(Struct, tag="library-of-context-export"):
    format: int = FORMAT


class EventLine(Struct, tag="event", omit_defaults=True):
    collection: str
    session_id: str
    event: Event
    user_id: str | None = None


class ThreadLine(Struct, tag="thread", omit_defaults=True):
    collection: str
    session_id: str
    state: ThreadState
    aliases: list[tuple[int, int]]
    tombstones: list[tuple[int, int]]
    user_id: str | None = None


class BookLine(Struct, tag="book"):
    book: Book


class UserLine(Struct, tag="user"):
    collection: str
    user_id: str
    notes: tuple[Note, ...]


class End(Struct, tag="end"):
    lines: int  # between the header and this


Line = EventLine | ThreadLine | BookLine | UserLine
_decode = msgspec.json.Decoder(Header | Line | End).decode


def written(lines: Iterable[Line]) -> Iterator[bytes]:
    count = 0
    yield msgspec.json.encode(Header()) + b"\n"
    for line in lines:
        count += 1
        yield msgspec.json.encode(line) + b"\n"
    yield msgspec.json.encode(End(count)) + b"\n"


def is_export(first_line: bytes) -> bool:
    return str(Header.__struct_config__.tag).encode() in first_line[:HEADER_BYTES]


def _decoded(lines: Iterable[bytes]) -> Iterator[tuple[Header | Line | End, int]]:
    for number, text in enumerate(lines, 1):
        if not (text := text.removeprefix(BOM_UTF8).strip()):
            continue
        try:
            line = _decode(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Line {number} of the export is damaged ({error}). Export again."
            ) from None
        if isinstance(line, Header) and line.format > FORMAT:
            raise InputError(f"The export has format {line.format}. Upgrade library-of-context.")
        yield line, len(text)


def check_whole(lines: Iterable[bytes]) -> None:
    """Do this before anything is restored. In format 1, only an end inside a thread is noticed."""
    cut = InputError("The export is incomplete, so nothing was restored. Export again.")
    counted: int | None = None  # lines since a header that promised a last line
    last: object = None
    for last, _ in _decoded(lines):
        if isinstance(last, Header):
            if counted is not None:
                raise cut
            counted = 0 if last.format > 1 else None
        elif isinstance(last, End):
            if counted != last.lines:
                raise cut
            counted = None
        elif counted is not None:
            counted += 1
    if counted is not None or isinstance(last, EventLine):
        raise cut


def _parsed(lines: Iterable[bytes]) -> Iterator[tuple[Line, int]]:
    for line, size in _decoded(lines):
        if isinstance(line, BookLine):
            yield BookLine(_with_its_thread(line.book)), size
        elif not isinstance(line, Header | End):
            yield line, size


def _chosen(
    sized: Iterable[tuple[Line, int]], collection: str | None, user_id: str | None
) -> Iterator[tuple[Line, int]]:
    """A user's books are those of their threads, which come earlier in an export."""
    theirs: set[tuple[str, str | None]] = set()
    for line, size in sized:
        home, name = _home((line, size))[1:]
        if isinstance(line, BookLine):
            is_theirs = (home, line.book.session_id) in theirs
        else:
            is_theirs = line.user_id == user_id
            if is_theirs and not isinstance(line, UserLine):
                theirs.add((home, name))
        if collection in (None, home) and (user_id is None or is_theirs):
            yield line, size


def _with_its_thread(book: Book) -> Book:
    """Format 1 names the thread that a book was promoted from only in its metadata."""
    session_id = book.metadata.get("promoted_from_owner_session_id")
    if book.origin or book.promoted_from or not isinstance(session_id, str):
        return book
    return replace(book, promoted_from=session_id)


def _home(sized: tuple[Line, int]) -> tuple[str, str, str]:
    """Lines with the same home are restored together: its kind, its collection and its name."""
    match line := sized[0]:
        case BookLine():
            return "books", line.book.collection, ""
        case UserLine():
            return "user", line.collection, line.user_id
    return "thread", line.collection, line.session_id


def _operation(collection: str, batch: list[Line]) -> ops.Op[int]:
    fields: dict[str, Any] = {"collection": collection}
    if isinstance(last := batch[-1], BookLine):
        return ops.parse(
            ops.RestoreBooks, fields | {"books": [b.book for b in batch if isinstance(b, BookLine)]}
        )
    fields["user_id"] = last.user_id
    if isinstance(last, UserLine):
        return ops.parse(ops.RestoreNotes, fields | {"notes": last.notes})
    fields |= {
        "session_id": last.session_id,
        "events": [e.event for e in batch if isinstance(e, EventLine)],
    }
    if isinstance(last, ThreadLine):
        fields |= {"state": last.state, "aliases": last.aliases, "tombstones": last.tombstones}
    return ops.parse(ops.RestoreThread, fields)


def restoring(
    lines: Iterable[bytes], collection: str | None = None, user_id: str | None = None
) -> Iterator[ops.Op[int]]:
    """Each reply counts what was new. A thread's own line goes with its last events."""
    for (_, home, _), sized in groupby(_chosen(_parsed(lines), collection, user_id), _home):
        batch: list[Line] = []
        size = 0
        for line, length in sized:
            is_full = len(batch) >= _BATCH_RECORDS or size > _BATCH_BYTES
            if is_full and not isinstance(line, ThreadLine):
                yield _operation(home, batch)
                batch, size = [], 0
            batch.append(line)
            size += length
        yield _operation(home, batch)
