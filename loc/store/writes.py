"""Every change to a store, as a value. A `Write[R]` takes effect whole or not at all, and gives
an `R`. One that names a `version` raises StaleError if the thread or user has moved on.
"""

from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct, field

from library_of_context.billing.charges import Charge
from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note
from library_of_context.model.values import ThreadKey
from library_of_context.store.values import Committed, Cursor, Job, Shelved, Unsealed

R = TypeVar("R", covariant=True)
Pairs = tuple[tuple[int, int], ...]


class Write(Struct, Generic[R], frozen=True):
    pass


class ChangeThread(Write[Committed], frozen=True):
    """A thread that does not exist has version 0, and is made."""

    key: ThreadKey
    version: int
    events: tuple[Event, ...] = ()  # numbered; each gets a job in the outbox
    state: ThreadState | None = None
    user_id: str | None = None  # binds a thread that has no user, with the events that it has
    released: tuple[int, ...] = ()  # sequences
    # What is left of these events. Their copies and the thread's system texts go too.
    erased: tuple[Event, ...] = ()
    kept_system: tuple[int, ...] = ()  # but not the system texts with these hashes
    revived: tuple[Event, ...] = ()  # each takes the place of what was left of it
    aliases: Pairs = ()  # a fingerprint and a sequence
    clears_tombstones: bool = False  # before those below are added
    tombstones: Pairs = ()  # a hash, and how often it stood in the thread
    checked: bool = False  # no event had an erased source; if one has now, this is stale


class EraseThread(Write[list[Book]], frozen=True):
    """Its events, requests, state and user; its own books; and all copies, which it returns."""

    key: ThreadKey
    version: int
    tombstones: Pairs
    awaits_a_reply: bool = False


class RecordRequest(Write[None], frozen=True):
    """Dropped if the thread has had an erasure since. It leaves the version as it is."""

    key: ThreadKey
    erasures: int
    author: int
    record: bytes  # holds no text
    system: dict[int, str] = field(default_factory=dict)  # the caller's system text, by hash
    aliases: Pairs = ()


class RecordCharge(Write[None], frozen=True):
    """It goes with the thread's newest request. Dropped if the thread has no events."""

    key: ThreadKey
    charge: Charge


class RestoreRecords(Write[None], frozen=True):
    """From an export, in their order."""

    each: tuple[RecordRequest | RecordCharge, ...]


class ChangeTombstones(Write[None], frozen=True):
    """Those of a collection, by the marks of `lineage.py`."""

    collection: str
    added: Pairs = ()  # a mark and a time
    removed: tuple[int, ...] = ()


class ShelveBooks(Write[Shelved], frozen=True):
    """An id that is in use replaces that book, by the rule of `Book.replacing`."""

    collection: str
    books: tuple[Book, ...]
    replaces: tuple[Shelf, str] | None = None  # a source, whose other books go
    only_new: bool = False  # pass over ids that are taken, and books that were erased
    # For a copy: its corpus, and the count of erasures when it was read. More make it stale.
    copied_from: tuple[CorpusKey, int] | None = None


class ShelveInThread(Write[Shelved], frozen=True):
    """A thread's own books. The change gives a thread that has no user to the one that it names."""

    change: ChangeThread
    books: ShelveBooks


class DeleteBooks(Write[list[Book]], frozen=True):
    """Those that are on one of the shelves. Restoring an older export does not bring them back."""

    collection: str
    ids: tuple[str, ...]
    shelves: tuple[Shelf, ...]


class DeleteExpired(Write[list[Book]], frozen=True):
    """In every collection."""

    now: float


class SetNotes(Write[None], frozen=True):
    """The notes that they replace are erased."""

    collection: str
    user_id: str
    version: int
    notes: tuple[Note, ...]


class EraseUser(Write[list[Book]], frozen=True):
    """Their notes, their own books and their id. Stale while they have a thread."""

    collection: str
    user_id: str


class EraseCollection(Write[list[Book]], frozen=True):
    """Its books and its users. Stale while it has a thread."""

    collection: str


class AdoptModel(Write[int], frozen=True):
    """Make a model the current one, and queue every text that has no vectors from it.

    `id` is None for a new one. It is stale unless the store holds just `known` models.
    """

    id: int | None
    name: str
    probe: bytes
    known: int


class LeaseJobs(Write[list[Job] | None], frozen=True):
    """Take jobs that are due, so that no one else gets them for `seconds`.

    Of a `corpus`, the oldest. Otherwise the newest of all, so that a backlog delays no live turn.
    It gives None if `model` is not the current one.
    """

    worker: int
    model: int | None
    seconds: float
    most: int
    most_chars: int  # it stops at the job that passes this
    corpus: CorpusKey | None = None


class RenewLeases(Write[None], frozen=True):
    """With 0 seconds, this gives the jobs back."""

    worker: int
    jobs: tuple[Job, ...]
    seconds: float


class Done(NamedTuple):
    job: Job
    vectors: bytes
    tokens: int | None


class FinishJobs(Write[None], frozen=True):
    """With no `model`, the texts count as indexed, and a worker that has one embeds them later.

    Vectors of a model that is no longer current are dropped, and their jobs are due again.
    """

    model: int | None
    done: tuple[Done, ...]
    now: float


class PutOffJob(Write[None], frozen=True):
    job: Job
    error: str
    seconds: float | None  # None: until `RetryJob`
    failed: bool


class RetryJob(Write[bool], frozen=True):
    """True if the event's job had failed."""

    key: ThreadKey
    sequence: int


class ResumeJobs(Write[None], frozen=True):
    """Make what was put off for a time due now."""


class SaveSegment(Write[None], frozen=True):
    """Dropped if, since `cursor`, the corpus has had an erasure or the range new vectors.

    A later erasure or vector in the range erases the data. With no data, the segment is deleted.
    If the data holds the range's vectors end to end, by key, a store need not keep them twice.
    """

    place: Unsealed
    cursor: Cursor
    version: int
    data: bytes | None
