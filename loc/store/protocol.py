"""What the actors need of a database. tests/store/test_conformance.py holds every store to it.

Any number of processes may use one store. Each reads with these methods, from any thread, and
changes it only through `commit`. A read sees every commit that has returned, in any process.
"""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, Protocol

from library_of_context.core.alignment import Fact
from library_of_context.core.archive import Line
from library_of_context.core.books import Book, Shelf
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.errors import StorageError
from library_of_context.core.events import Event
from library_of_context.core.plain import Json
from library_of_context.core.refs import OtherEvent
from library_of_context.core.thread_state import Ranges
from library_of_context.core.users import ThreadSummary
from library_of_context.core.values import ContextWatermarks, ThreadKey
from library_of_context.store.values import (
    Backlog,
    Cursor,
    DocumentRow,
    Notes,
    Outline,
    Seen,
    Segment,
    StoredModel,
    Stretch,
    ThreadChanges,
    Unsealed,
)
from library_of_context.store.writes import Write

# A corpus's newest texts become a segment at either size. Reading that many again, when a thread
# wakes or after an erasure, takes tens of milliseconds.
SEGMENT_TEXTS, SEGMENT_CHARS = 512, 250_000
OUTLINE_SEGMENTS = 8  # in one read, which is about two megabytes however long the corpus is


class NoLibraryError(StorageError):
    """A store was opened only to be read, and nothing has made it yet."""


class ThreadReads(Protocol):
    def changes(self, key: ThreadKey, since: Seen) -> ThreadChanges | None:
        """None, after one indexed read, if the reader knows it all."""

    def facts(self, key: ThreadKey, first: int, last: int) -> list[Fact]: ...

    def events(self, key: ThreadKey, sequences: Sequence[int]) -> list[Event]:
        """Those that exist, in the order of their sequences."""

    def events_by_id(self, key: ThreadKey, event_ids: Sequence[str]) -> list[Event]: ...

    def user_events(self, collection: str, keys: Sequence[int]) -> list[OtherEvent]:
        """By their keys in a user's corpus, if they are still in it."""

    def results_holding(self, corpus: CorpusKey, word: str) -> list[tuple[ThreadKey, Event]]:
        """A thread's or user's tool results whose provider's form may hold this ASCII word."""

    def tokens(self, key: ThreadKey, runs: Ranges) -> tuple[int, list[int]]:
        """The sum over these events, and the sequences of those that are not counted yet."""

    def aliases(self, key: ThreadKey) -> list[tuple[int, int]]: ...

    def tombstones(self, key: ThreadKey) -> dict[int, int]: ...

    def requests(self, key: ThreadKey) -> list[tuple[int, bytes]]:
        """The latest KEPT_REQUESTS records by number, oldest first."""

    def system_texts(self, key: ThreadKey) -> dict[int, str]: ...

    def threads(
        self, collection: str, user_id: str | None, limit: int, before: tuple[float, str] | None
    ) -> list[ThreadSummary]:
        """Threads with events, by `updated_at` and then `session_id`, both falling.

        A thread's `updated_at` is the latest time at which one of its events occurred.
        """

    def sessions(self, collection: str) -> list[str]:
        """Every session that has anything stored: events, a state or books of its own."""

    def notes(self, collection: str, user_id: str) -> Notes: ...


class BookReads(Protocol):
    def book(self, collection: str, book_id: str) -> Book | None: ...

    def books(self, collection: str, keys: Sequence[int], now: float) -> list[Book]:
        """Those that have not expired."""

    def book_keys(self, shelf: CorpusKey) -> list[int]: ...

    def catalogs(self, corpus: CorpusKey, after: int) -> list[tuple[int, Json]]:
        """The metadata that filters see, for each text with a higher key."""

    def sources(self, collection: str, shelves: Sequence[Shelf]) -> list[DocumentRow]: ...

    def books_of_source(self, collection: str, shelf: Shelf, source: str) -> list[Book]: ...


class CorpusReads(Protocol):
    """A corpus leaves out forgotten events and a transcript's own instructions. A user's leaves
    out all instructions, and abandoned events; a change to those counts as an erasure.
    """

    def cursors(self, corpora: Sequence[CorpusKey]) -> list[Cursor]: ...

    def outline(self, corpus: CorpusKey, version: int, after: int = 0) -> Outline:
        """The first OUTLINE_SEGMENTS after that key, with the data that this version built."""

    def stretch(self, corpus: CorpusKey, segment: Segment | Unsealed, model: int) -> Stretch: ...

    def stretch_since(self, corpus: CorpusKey, since: Cursor, model: int) -> Stretch:
        """The texts and the vectors that have come since."""

    def unsealed(self, version: int) -> Unsealed | None:
        """A segment that is not built, or is of an earlier version, and has no job waiting."""


class OutboxReads(Protocol):
    def models(self) -> list[StoredModel]: ...

    def next_job_in(self, *, with_model: bool) -> float | None:
        """Seconds until a job is due for a worker with or without a model. None if none will be."""

    def backlog(self, corpus: CorpusKey | None) -> Backlog: ...

    def waiting_texts(self, shelf: CorpusKey, most: int) -> list[tuple[int, str]]:
        """Keys and texts whose jobs have not failed once; none if there are more than `most`."""

    def watermarks(self, key: ThreadKey) -> ContextWatermarks: ...

    def failures(self, key: ThreadKey, most: int) -> list[Json]:
        """`event_id`, `sequence`, `attempts` and `error` of failed jobs, oldest first."""


class Store(ThreadReads, BookReads, CorpusReads, OutboxReads, Protocol):
    name: str  # says where it is, and holds no secret

    def commit(
        self,
        writes: Sequence[Write[Any]],
        *,
        durable: bool,
        on_wait: Callable[[], None] = lambda: None,
    ) -> list[Any]:
        """Apply the writes in order. For each, its result or the exception that undid it alone.

        Only one thread of a process calls this. What is `durable` outlives a loss of power;
        anything else outlives the process. `on_wait` is called when most of what remains is to
        wait for the disk or the server.
        """

    def scrub(self) -> bool:
        """Clear what the database's own logs hold of erased text. False if it must be repeated."""

    def compact(self) -> None:
        """Give unused room back."""

    def export(self, collection: str | None, user_id: str | None) -> Generator[Line, None, None]:
        """Everything, or one collection or user, as it stood at one moment."""

    def counts(self, collection: str) -> Json:
        """`records`, `threads`, `thread_events`, `pending_embeddings` and `failed_embeddings`."""

    def problems(self) -> list[str]:
        """What a check of the whole database finds wrong."""

    def backup(self, target: Path) -> None: ...

    def close(self) -> None: ...
