"""The export format, and the operations that restore it.

A header comes first. Then each thread's events in order, closed by its own line; then the books,
the users' notes, the records of requests, the tombstones, and a last line that counts the others.
Format 2 has no records and no tombstones but those of threads. Format 1 has no users and no last
line either.
"""

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from library_of_context import ops
from library_of_context.model.books import Book, Shelf
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note

FORMAT = 3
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


class RequestsLine(Struct, tag="requests", omit_defaults=True):
    collection: str
    session_id: str
    requests: ops.Requests
    user_id: str | None = None


class TombstonesLine(Struct, tag="tombstones"):
    collection: str
    tombstones: list[tuple[int, int]]


class End(Struct, tag="end"):
    lines: int  # between the header and this


Line = EventLine | ThreadLine | BookLine | UserLine | RequestsLine | TombstonesLine
States = Mapping[tuple[str, str], ThreadState]  # by collection and session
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


def check_whole(lines: Iterable[bytes]) -> States:
    """Do this before anything is restored. In format 1, only an end inside a thread is noticed.

    Returns each thread's state, which says of its events whether they were rewound or hidden.
    """
    states = {}
    cut = InputError("The export is incomplete, so nothing was restored. Export again.")
    counted: int | None = None  # lines since a header that promised a last line
    last: object = None
    for last, _ in _decoded(lines):
        if isinstance(last, ThreadLine):
            states[last.collection, last.session_id] = last.state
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
    return states


def _parsed(lines: Iterable[bytes]) -> Iterator[tuple[Line, int]]:
    for line, size in _decoded(lines):
        if isinstance(line, BookLine):
            yield BookLine(_with_its_thread(line.book)), size
        elif not isinstance(line, Header | End):
            yield line, size


def _chosen(
    sized: Iterable[tuple[Line, int]], collection: str | None, user_id: str | None
) -> Iterator[tuple[Line, int]]:
    """A user's books are their own, and those of their threads, which come earlier in an export."""
    theirs: set[tuple[str, str | None]] = set()
    shelf = user_id and Shelf.of_user(user_id)
    for line, size in sized:
        home, name = _home((line, size))[1:]
        if isinstance(line, BookLine):
            is_theirs = line.book.shelf == shelf or (home, line.book.session_id) in theirs
        elif isinstance(line, TombstonesLine):
            is_theirs = True  # they do not say whose they are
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
        case TombstonesLine():
            return "tombstones", line.collection, ""
        case RequestsLine():
            return "requests", line.collection, line.session_id
    return "thread", line.collection, line.session_id


def _operation(
    batch: list[Line],
    states: States,
    began_at: float | None,
    users: Mapping[Any, str],
    **fields: Any,
) -> ops.Op[ops.Imported]:
    match last := batch[-1]:
        case BookLine():
            books = [line.book for line in batch if isinstance(line, BookLine)]
            owners = {book.session_id for book in books}.intersection(users)
            fields["users"] = {session_id: users[session_id] for session_id in owners}
            return ops.parse(ops.RestoreBooks, fields | {"books": books})
        case UserLine():
            return ops.parse(ops.RestoreNotes, fields | asdict(last))
        case TombstonesLine():
            every = [
                t for line in batch if isinstance(line, TombstonesLine) for t in line.tombstones
            ]
            return ops.parse(ops.RestoreTombstones, fields | {"tombstones": every})
        case RequestsLine():
            return ops.parse(ops.RestoreRequests, fields | asdict(last), is_plain=True)
    fields |= {
        "began_at": began_at,
        "session_id": last.session_id,
        "user_id": last.user_id,
        "as_operator": True,
        "events": [line.event for line in batch if isinstance(line, EventLine)],
        "state": states.get((last.collection, last.session_id)),
    }
    if isinstance(last, ThreadLine):
        fields |= asdict(last) | {"is_last": True}
    return ops.parse(ops.RestoreThread, fields)


def restoring(
    lines: Iterable[bytes],
    states: States,
    collection: str | None = None,
    user_id: str | None = None,
    *,
    erased_too: bool = False,
) -> Iterator[ops.Op[ops.Imported]]:
    """`states` come from `check_whole`. A thread's own line goes with its last events."""
    users = defaultdict[str, dict[str, str]](dict)  # by collection and session
    for (_, home, _), sized in groupby(_chosen(_parsed(lines), collection, user_id), _home):
        batch: list[Line] = []
        size, began_at = 0, None
        for line, length in sized:
            if began_at is None and isinstance(line, EventLine):
                began_at = line.event.created_at
            if isinstance(line, ThreadLine) and line.user_id:
                users[home][line.session_id] = line.user_id
            is_full = len(batch) >= _BATCH_RECORDS or size > _BATCH_BYTES
            if is_full and not isinstance(line, ThreadLine):
                yield _operation(
                    batch, states, began_at, users[home], collection=home, erased_too=erased_too
                )
                batch, size = [], 0
            batch.append(line)
            size += length
        yield _operation(
            batch, states, began_at, users[home], collection=home, erased_too=erased_too
        )
