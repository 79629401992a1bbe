"""What a database must supply: one module of statements for each protocol here.

A statement is a function of a connection, `db`, and decides nothing. What a write means is in
`rules/`, once for every database. tests/store/test_conformance.py holds each database to both.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from library_of_context.billing.charges import Charge, Totals
from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StorageError
from library_of_context.model.events import Event, EventHeader
from library_of_context.model.plain import Json
from library_of_context.model.refs import OtherEvent
from library_of_context.model.thread_state import Ranges, ThreadState
from library_of_context.model.users import Note, ThreadSummary, Visibility
from library_of_context.model.values import ContextWatermarks, ThreadKey
from library_of_context.store import writes
from library_of_context.store.values import (
    Backlog,
    Cursor,
    DocumentRow,
    Job,
    LockedThread,
    Notes,
    Outline,
    Seen,
    Segment,
    StoredModel,
    TextRange,
    ThreadChanges,
    Unsealed,
    VersionedState,
)

Db = TypeVar("Db")
D = TypeVar("D", contravariant=True)
R = TypeVar("R")


class NoLibraryError(StorageError):
    """A store was opened only to be read, and nothing has made it yet."""


class EventReads(Protocol[D]):
    def changes(self, db: D, key: ThreadKey, since: Seen) -> ThreadChanges | None:
        """None, after one indexed read, if the reader knows it all."""

    def headers(self, db: D, key: ThreadKey, first: int, last: int) -> list[EventHeader]: ...

    def by_sequence(self, db: D, key: ThreadKey, sequences: Sequence[int]) -> list[Event]:
        """Those that exist, in the order of their sequences."""

    def by_id(self, db: D, key: ThreadKey, event_ids: Sequence[str]) -> list[Event]: ...

    def of_users(self, db: D, collection: str, keys: Sequence[int]) -> list[OtherEvent]:
        """By their keys in a user's corpus, if its other threads may still see them."""

    def messages_of_user(
        self, db: D, user: CorpusKey, visibility: Visibility, limit: int, before: tuple[float, int]
    ) -> list[OtherEvent]:
        """What they said themselves, by when it occurred and then by key, both falling."""

    def sessions_older(self, db: D, collection: str, user_id: str | None, at: float) -> list[str]:
        """Those that have an event from before that time which is not forgotten."""

    def older(self, db: D, key: ThreadKey, at: float) -> list[int]:
        """The sequences of such events."""

    def sessions_with_digest(self, db: D, collection: str, digest: str) -> list[str]:
        """The threads whose record ids have this `session_digest`. There is one at most."""

    def tokens(self, db: D, key: ThreadKey, runs: Ranges) -> tuple[int, list[int]]:
        """The sum over these events, and the sequences of those that are not counted yet."""

    def aliases(self, db: D, key: ThreadKey) -> list[tuple[int, int]]: ...

    def holding(
        self, db: D, collection: str, words: Sequence[Sequence[str]], limit: int
    ) -> list[tuple[str, Event]]:
        """Events whose stored JSON has a spelling of each word, in any case of its ASCII letters.

        Each comes with its session, the newest first. A host's instructions are left out.
        """

    def tombstones(self, db: D, key: ThreadKey) -> dict[int, int]: ...

    def threads(
        self,
        db: D,
        collection: str,
        user_id: str | None,
        limit: int,
        before: tuple[float, str] | None,
    ) -> list[ThreadSummary]:
        """Threads with events, by `updated_at` and then `session_id`, both falling.

        A thread's `updated_at` is the latest time at which one of its events occurred.
        """

    def sessions(self, db: D, collection: str) -> list[str]:
        """Every session that has anything stored: events, a state or books of its own."""


class ThreadChanging(Protocol[D]):
    def advance(
        self, db: D, key: ThreadKey, version: int, new: Sequence[Event]
    ) -> LockedThread | None:
        """Raise the version, and append events with their jobs. None if it has another version."""

    def set_state(self, db: D, key: ThreadKey, state: ThreadState) -> None: ...

    def release(self, db: D, key: ThreadKey, sequences: Sequence[int]) -> None: ...

    def add_tombstones(self, db: D, key: ThreadKey, tombstones: writes.Pairs) -> None: ...

    def clear_tombstones(self, db: D, key: ThreadKey) -> None: ...

    def index_again(self, db: D, key: ThreadKey, sequences: Sequence[int]) -> None:
        """Queue these events, and give each a segment if its own has been deleted as empty."""

    def replace_events(self, db: D, key: ThreadKey, shells: Sequence[Event]) -> None:
        """Each takes the place of the event with its sequence, which leaves its user's corpus."""

    def empty(self, db: D, key: ThreadKey) -> None:
        """Delete all of it but its version, its count of erasures and its tombstones."""


class RequestStatements(Protocol[D]):
    def requests(self, db: D, key: ThreadKey) -> list[tuple[int, bytes]]:
        """The latest KEPT_REQUESTS records by number, oldest first."""

    def system_texts(self, db: D, key: ThreadKey) -> dict[int, str]: ...

    def record_request(self, db: D, write: writes.RecordRequest) -> None: ...

    def record_charge(self, db: D, write: writes.RecordCharge) -> None: ...

    def charges(self, db: D, key: ThreadKey) -> list[tuple[int, Charge]]:
        """All of a thread's, oldest first, each with the number of the request that it follows."""

    def charges_since_last_turn(self, db: D, key: ThreadKey) -> list[Charge]:
        """That turn's, and then the later ones."""

    def totals(self, db: D, collection: str) -> dict[str, Totals]:
        """By session, for each thread that has a charge."""

    def add_aliases(self, db: D, key: ThreadKey, pairs: writes.Pairs) -> None: ...

    def keep_system_texts(self, db: D, key: ThreadKey, hashes: Sequence[int]) -> None:
        """Erase all the others."""


class UserStatements(Protocol[D]):
    def notes(self, db: D, collection: str, user_id: str) -> Notes: ...

    def set_notes(self, db: D, user: CorpusKey, version: int, notes: Sequence[Note]) -> bool:
        """False if they have another version."""

    def lock(self, db: D, user: CorpusKey) -> None:
        """Until the transaction ends, no other can give this user a thread."""

    def bind(self, db: D, user: CorpusKey, key: ThreadKey) -> None:
        """Give a thread to a user, with the events and vectors that it has."""

    def take_events(self, db: D, user: CorpusKey, key: ThreadKey, first: int, last: int, /) -> None:
        """Add these events of a thread to the user's corpus."""

    def keys_of(self, db: D, key: ThreadKey, sequences: Sequence[int] | None) -> list[int]:
        """In their user's corpus, of these events or of all the thread's."""

    def mark_abandoned(self, db: D, key: ThreadKey, abandoned: Sequence[int]) -> list[int]:
        """Just these events are so marked. Returns the user's keys of those that changed."""

    def mark_hidden(
        self, db: D, key: ThreadKey, first: int, hidden: Sequence[int], others: Visibility
    ) -> list[tuple[int, int]]:
        """From that sequence on. Returns the sequence and the user's key of each that changed."""

    def sessions(self, db: D, user: CorpusKey) -> list[str]: ...

    def states_holding(self, db: D, user: CorpusKey, json: bytes) -> list[VersionedState]:
        """Lock those of their threads whose state, as it is stored, holds this piece of JSON."""

    def everyone(self, db: D, collection: str) -> list[str]: ...

    def erase(self, db: D, user: CorpusKey) -> None:
        """Their id, their notes and their corpus's segments."""


class BookStatements(Protocol[D]):
    def with_ids(self, db: D, collection: str, ids: Iterable[str]) -> dict[str, Book]: ...

    def by_key(self, db: D, collection: str, keys: Sequence[int], now: float) -> list[Book]:
        """Those that have not expired."""

    def keys_on(self, db: D, shelf: CorpusKey) -> list[int]: ...

    def sources(self, db: D, collection: str, shelves: Sequence[Shelf]) -> list[DocumentRow]: ...

    def of_source(self, db: D, collection: str, shelf: Shelf, source: str) -> list[Book]: ...

    def on_shelf(self, db: D, shelf: CorpusKey) -> list[Book]: ...

    def in_collection(self, db: D, collection: str) -> Iterator[Book]: ...

    def copies(self, db: D, thread: ThreadKey, sequences: Sequence[int] | None) -> list[Book]:
        """Promoted and shared copies of these events, or of all that a thread holds."""

    def expired(self, db: D, now: float) -> list[Book]:
        """In every collection, whose books it locks."""

    def lock(self, db: D, collection: str) -> None:
        """Until the transaction ends, no other changes the collection's books."""

    def insert(self, db: D, new: Sequence[Book]) -> list[Book]:
        """With their jobs. Returns them with their keys."""

    def delete(self, db: D, collection: str, keys: Sequence[int]) -> None: ...


class LineageStatements(Protocol[D]):
    """`lineage.py` says what a mark is. Those that change anything need the lock on the books."""

    def link_books(self, db: D, collection: str, links: Sequence[tuple[int, int]]) -> None:
        """Each is a source's mark and a book's key."""

    def link_events(self, db: D, key: ThreadKey, links: Sequence[tuple[int, int]]) -> None:
        """Each is a source's mark and a sequence."""

    def unlink_events(self, db: D, key: ThreadKey, sequences: Sequence[int] | None) -> None: ...

    def follow(self, db: D, collection: str, marks: Sequence[int]) -> list[int]:
        """Mark the events that were made from these as due, and give the keys of such books."""

    def due(self, db: D, most: int) -> list[tuple[ThreadKey, int]]:
        """In any collection, events whose source has been erased."""

    def add_tombstones(self, db: D, collection: str, tombstones: Sequence[tuple[int, int]]) -> None:
        """Each is a mark and a time. Of two times for one mark, the later is kept."""

    def remove_tombstones(self, db: D, collection: str, marks: Sequence[int]) -> None: ...

    def tombstones_among(self, db: D, collection: str, marks: Sequence[int]) -> dict[int, int]: ...

    def tombstones(self, db: D, collection: str) -> list[tuple[int, int]]: ...


class CorpusStatements(Protocol[D]):
    """A corpus leaves out forgotten events and a transcript's own instructions. A user's leaves
    out all instructions, and abandoned events; a change to those counts as an erasure.
    """

    def cursors(self, db: D, keys: Sequence[CorpusKey]) -> list[Cursor]: ...

    def outline(self, db: D, key: CorpusKey, version: int, after: int = 0) -> Outline:
        """The first OUTLINE_SEGMENTS after that key, with the data that this version built."""

    def texts_in(
        self, db: D, key: CorpusKey, segment: Segment | Unsealed, model: int
    ) -> TextRange: ...

    def texts_since(self, db: D, key: CorpusKey, since: Cursor, model: int) -> TextRange:
        """The texts and the vectors that have come since."""

    def catalogs(self, db: D, key: CorpusKey, after: int) -> list[tuple[int, Json]]:
        """The metadata that filters see, for each text with a higher key."""

    def unsealed(self, db: D, version: int) -> Unsealed | None:
        """A segment that is not built, or is of an earlier version, and has no job waiting."""

    def save_segment(self, db: D, write: writes.SaveSegment) -> None: ...

    def record_erasure(self, db: D, key: CorpusKey, keys: Sequence[int]) -> None:
        """Count it, and erase the data of the segments that hold these keys."""


class OutboxStatements(Protocol[D]):
    """Leases depend on how a database locks, so each of these writes is one statement."""

    def models(self, db: D) -> list[StoredModel]: ...

    def next_job_in(self, db: D, *, with_model: bool) -> float | None:
        """Seconds until a job is due for a worker with or without a model. None if none will be."""

    def backlog(self, db: D, corpus: CorpusKey | None) -> Backlog: ...

    def waiting_texts(self, db: D, shelf: CorpusKey, most: int) -> list[tuple[int, str]]:
        """Keys and texts whose jobs have not failed once; none if there are more than `most`."""

    def watermarks(self, db: D, key: ThreadKey) -> ContextWatermarks: ...

    def failures(self, db: D, key: ThreadKey, most: int) -> list[Json]:
        """`event_id`, `sequence`, `attempts` and `error` of failed jobs, oldest first."""

    def drop(self, db: D, corpus: CorpusKey, keys: Sequence[int]) -> None:
        """The jobs of these texts, and their vectors."""

    def adopt_model(self, db: D, write: writes.AdoptModel) -> int: ...

    def lease_jobs(self, db: D, write: writes.LeaseJobs) -> list[Job] | None: ...

    def renew_leases(self, db: D, write: writes.RenewLeases) -> None: ...

    def finish_jobs(self, db: D, write: writes.FinishJobs) -> None: ...

    def put_off_job(self, db: D, write: writes.PutOffJob) -> None: ...

    def retry_job(self, db: D, write: writes.RetryJob) -> bool: ...

    def resume_jobs(self, db: D, write: writes.ResumeJobs, /) -> None: ...


class UpkeepStatements(Protocol[D]):
    def counts(self, db: D, collection: str) -> Json:
        """`records`, `threads`, `thread_events`, `pending_embeddings` and `failed_embeddings`."""

    def problems(self, db: D) -> list[str]:
        """What a check of the whole database finds wrong."""

    def collections(self, db: D) -> list[str]: ...

    def exported_sessions(self, db: D, collection: str) -> list[str]:
        """Those with events or a state, and forgotten ones, for their tombstones."""


@dataclass(frozen=True)
class Statements(Generic[Db]):
    events: EventReads[Db]
    threads: ThreadChanging[Db]
    requests: RequestStatements[Db]
    users: UserStatements[Db]
    books: BookStatements[Db]
    lineage: LineageStatements[Db]
    corpora: CorpusStatements[Db]
    outbox: OutboxStatements[Db]
    upkeep: UpkeepStatements[Db]


class Database(Protocol[Db]):
    """Connections and transactions. Any thread may read, and one thread of a process commits."""

    name: str  # says where it is, and holds no secret
    statements: Statements[Db]

    def read(self, work: Callable[[Db], R]) -> R:
        """It sees every commit that has returned, in any process."""

    def snapshot(self) -> AbstractContextManager[Db]:
        """For many reads that all see one moment."""

    def commit(self, works: Sequence[Callable[[Db], Any]], *, durable: bool) -> list[Any]:
        """Do them in order. For each, its result or the exception that undid it alone.

        What is `durable` outlives a loss of power; anything else outlives the process.
        """

    def scrub(self) -> bool:
        """Clear what the database's own logs hold of erased text. False if it must be repeated."""

    def compact(self) -> None:
        """Give unused room back."""

    def backup(self, target: Path) -> None: ...

    def close(self) -> None: ...
