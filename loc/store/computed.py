"""What each database's statements derive from their rows in the same way."""

from collections.abc import Iterable
from typing import NamedTuple

from library_of_context.model.events import Event
from library_of_context.model.values import ContextWatermarks
from library_of_context.store.values import Cursor, Outline, Seen, Segment

# A corpus's newest texts become a segment at either size. Reading that many again, when a thread
# wakes or after an erasure, takes tens of milliseconds.
SEGMENT_TEXTS, SEGMENT_CHARS = 512, 250_000
LAST_KEY = 2**63 - 1  # the largest that a column holds
OUTLINE_SEGMENTS = 8  # in one read, which is about two megabytes however long the corpus is


class Tail(NamedTuple):
    """The texts of a corpus that are in no segment yet: those after the key `segmented`."""

    segmented: int
    texts: int
    chars: int


def fill_segments(
    tail: Tail, added: Iterable[tuple[int, int]]
) -> tuple[Tail, list[tuple[int, int]]]:
    """Take in texts by key and size. Gives the first and last key of each segment that fills."""
    segmented, texts, chars = tail
    filled = []
    for key, size in added:
        texts, chars = texts + 1, chars + size
        if texts >= SEGMENT_TEXTS or chars >= SEGMENT_CHARS:
            filled.append((segmented + 1, key))
            segmented, texts, chars = key, 0, 0
    return Tail(segmented, texts, chars), filled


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
