"""What a store's reads and writes give back."""

from typing import NamedTuple

from msgspec import Struct

from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey, Text
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note
from library_of_context.model.values import ContextWatermarks


class Seen(NamedTuple):
    """What a reader knows of a thread."""

    version: int = 0
    requests: int = 0
    author: int = 0  # the reader's own number: it knows the requests that it has recorded


class ThreadChanges(Struct, frozen=True):
    version: int = 0  # rises with each change, and goes on rising after an erasure
    erasures: int = 0  # when this has risen, nothing that was read before can be trusted
    length: int = 0
    state: ThreadState = ThreadState()
    user_id: str | None = None
    protected: tuple[Event, ...] = ()
    requests: int = 0
    last_request: bytes | None = None  # None if there is none that the reader has not seen


class LockedThread(NamedTuple):
    """A thread whose version a write has just raised."""

    user_id: str | None
    state: ThreadState
    watermarks: ContextWatermarks


class VersionedState(NamedTuple):
    session_id: str
    version: int
    state: ThreadState


class Committed(NamedTuple):
    version: int
    watermarks: ContextWatermarks
    erased_books: list[Book]


class Shelved(NamedTuple):
    stored: list[Book]
    replaced: list[Book]


class DocumentRow(NamedTuple):
    shelf: Shelf
    source: str
    chunks: int
    updated_at: float


class Notes(NamedTuple):
    version: int = 0
    notes: tuple[Note, ...] = ()


class Cursor(NamedTuple):
    """How far a corpus goes. Keys and vector stamps rise in the order of their commits."""

    last_key: int = 0
    last_vector: int = 0
    erasures: int = 0


class Segment(NamedTuple):
    first: int
    last: int
    data: bytes | None  # None if it is not built, or was built by another version of the index


class Outline(NamedTuple):
    """Some of a corpus's segments, in order."""

    cursor: Cursor
    segments: list[Segment]
    is_last: bool  # then the last segment stands for the newest texts, and has no data

    @property
    def unbuilt(self) -> list[Segment]:
        """The segments that are full and have no data yet."""
        full = self.segments[:-1] if self.is_last else self.segments
        return [segment for segment in full if not segment.data]


class TextRange(NamedTuple):
    """Texts in the order of their keys, and vectors by key."""

    cursor: Cursor  # read before the rest
    texts: list[Text]
    vectors: list[tuple[int, bytes]]


class Unsealed(NamedTuple):
    corpus: CorpusKey
    first: int
    last: int


class StoredModel(NamedTuple):
    id: int
    name: str
    probe: bytes  # its vector for one fixed sentence
    current: bool  # the outbox is worked off with this one


class Job(NamedTuple):
    """A text that waits for its vectors."""

    id: int  # never used again, so the result of an erased text's job is discarded
    collection: str
    attempts: int
    content: str
    role: str  # empty for a book
    uncounted: bool  # an event whose tokens are not known yet


class Backlog(NamedTuple):
    working: bool  # something waits, or is being embedded
    failed: bool  # all that is left has failed
