"""What every store decides in the same way, as functions of values."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context.core.archive import EventLine, Line, ThreadLine
from library_of_context.core.books import Book
from library_of_context.core.events import Event, id_fingerprint
from library_of_context.core.values import ContextWatermarks, ThreadKey
from library_of_context.store.protocol import OUTLINE_SEGMENTS, SEGMENT_CHARS, SEGMENT_TEXTS
from library_of_context.store.values import Cursor, Outline, Seen, Segment, Shelved, ThreadChanges
from library_of_context.store.writes import ShelveBooks


class Loose(NamedTuple):
    """The texts of a corpus that are in no segment yet: those after the key `segmented`."""

    segmented: int
    texts: int
    chars: int


def fill_segments(
    loose: Loose, added: Iterable[tuple[int, int]]
) -> tuple[Loose, list[tuple[int, int]]]:
    """Take in texts by key and size. Gives the first and last key of each segment that fills."""
    segmented, texts, chars = loose
    filled = []
    for key, size in added:
        texts, chars = texts + 1, chars + size
        if texts >= SEGMENT_TEXTS or chars >= SEGMENT_CHARS:
            filled.append((segmented + 1, key))
            segmented, texts, chars = key, 0, 0
    return Loose(segmented, texts, chars), filled


def outline(cursor: Cursor, after: int, segments: list[Segment]) -> Outline:
    if len(segments) == OUTLINE_SEGMENTS:
        return Outline(cursor, segments, is_last=False)
    newest = Segment((segments[-1].last if segments else after) + 1, cursor.last_key, None)
    return Outline(cursor, [*segments, newest], is_last=True)


def knows_requests(seen: Seen, requests: int, author: int) -> bool:
    """Whether a reader has the thread's last request, because it read it or recorded it."""
    return requests == seen.requests or (author == seen.author and author != 0)


def last_activity(events: Iterable[Event]) -> float:
    """An imported event counts from when it occurred, and none counts from the future."""
    return max(min(event.occurred_at, event.created_at) for event in events)


def watermarks(recorded: int, first_job: int | None, jobs: int, failed: int) -> ContextWatermarks:
    through = recorded if first_job is None else first_job - 1
    return ContextWatermarks(recorded, through, through, jobs - failed, failed)


def book_fingerprint(book: Book) -> int:
    """Stands for a deleted book in a tombstone."""
    return id_fingerprint(book.id, book.text)


def shelving(
    write: ShelveBooks,
    of_source: Iterable[Book],
    with_id: Callable[[str], Book | None],
    is_buried: Callable[[Book], bool],
) -> Shelved:
    """The books to store and to delete. One that has yet to be inserted has the key 0."""
    wanted = {each.id: each for each in write.books}
    replaced = [old for old in of_source if old.id not in wanted]
    stored = []
    for new in wanted.values():
        old = with_id(new.id)
        if write.only_new and (old or is_buried(new)):
            continue
        stored.append(new.replacing(old) if old else replace(new, key=0))
        if old and stored[-1] is not old:
            replaced.append(old)
    return Shelved(stored, replaced)


def thread_lines(
    key: ThreadKey,
    thread: ThreadChanges,
    events: Iterable[Event],
    aliases: list[tuple[int, int]],
    tombstones: dict[int, int],
) -> Iterator[Line]:
    """A thread in an export."""
    for event in events:
        yield EventLine(key.collection, key.session_id, event, thread.user_id)
    pairs = list(tombstones.items())
    yield ThreadLine(key.collection, key.session_id, thread.state, aliases, pairs, thread.user_id)
