"""Operations for the parts that bring history in: import, hooks and the proxy."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

from library_of_context.billing.charges import Charge
from library_of_context.dialects import DIALECTS
from library_of_context.model.books import Book
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.model.thread_state import ThreadState
from library_of_context.model.users import Note
from library_of_context.model.values import check_id
from library_of_context.ops.base import Id, Op, R, Text, ThreadOp
from library_of_context.ops.threads import DialectName, When
from library_of_context.ops.users import check_note

_REUSED_ID_CHARS = 500  # leaves room for the number within MAX_ID_CHARS
_INT64 = range(-(2**63), 2**63)  # what a database's column holds
_NEVER_WRITTEN = "The export holds a value that we never write. Export again."
_DAYS = (-719_162, 2_932_896)  # since 1970: the years 1 to 9999


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One message of a host's own record."""

    message: Json
    dialect: DialectName = "openai"
    event_id: Id | None = None
    occurred_at: When | None = None
    abandoned: bool = False  # on a branch that the conversation left
    # This is the record's nth message to say just this. A thread that holds n of them has it.
    occurrence: int | None = None
    echo: tuple[str, ...] = ()  # calls to our own tools that it answers: kept, but not indexed
    same_as: tuple[Id, ...] = ()  # a thread that has all of these events has this one
    delegated: bool = False  # between agents: one that has the user's role is not the user's


def nth_id(event_id: str, use: int) -> str:
    """The event id for a call or result whose id its provider has used before."""
    return event_id if use == 1 else f"{event_id[:_REUSED_ID_CHARS]}:{use}"


class Imported(Struct, frozen=True):
    """What became of the records that were offered."""

    new: int = 0
    duplicates: int = 0  # they were there already
    blocked: int = 0  # they had been erased here
    conflicts: int = 0  # something else has their id

    def __add__(self, other: "Imported") -> "Imported":
        return Imported(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class Ingest(ThreadOp[Imported], frozen=True, kw_only=True):
    """Store the entries that the thread has not seen or forgotten."""

    entries: list[Entry]
    origin: Origin | None = None
    private: bool = False
    live: bool = False  # from a host: while the proxy served this thread, it stored these
    proxied: bool = False  # the proxy serves it now, and will store these if it has not yet
    from_hook: bool = False  # which cannot know whether the host has used a call's id before

    def check(self) -> None:
        for entry in self.entries:
            check_id("event_id", entry.event_id or "unnamed")


class Brief(ThreadOp[str], frozen=True, kw_only=True):
    """Text for a host that keeps its own context.

    With a `subject`: strong matches that the host does not hold. With none: protected text and
    the index card, or for a session that `is_new`, the project's brief.
    """

    subject: Text | None = None
    compacted: bool = False  # the host has just replaced its history
    is_new: bool = False
    proxied: bool = False  # the proxy brings what the project's other sessions have
    recent_only: bool = False  # of those sessions, as there is no time to load them all
    max_bytes: Annotated[int, Meta(ge=256)] = 9000


class Follow(ThreadOp[None], frozen=True, kw_only=True):
    """Store the model's reply and heed its usage, unless the thread is past `event_count`."""

    messages: list[Json]
    dialect: DialectName
    event_count: int
    usage: Json | None = None
    redact: bool = False


class RecordUsage(ThreadOp[None], frozen=True, kw_only=True):
    """Charge a thread for a request that was not one of its turns."""

    usage: Json
    model: Id | None = None
    is_refresh: bool = False  # of the provider's cache


class AboutMessages(ThreadOp[R], frozen=True, kw_only=True):
    """A question about a transcript. Nothing is stored."""

    messages: list[Json]
    dialect: DialectName


class IsStranger(AboutMessages[bool], frozen=True, kw_only=True):
    """Whether the thread has events, and none of them is among these messages."""


class IsLatest(AboutMessages[bool], frozen=True, kw_only=True):
    """Whether these messages end with the thread's newest turn."""


class WithoutErased(AboutMessages[list[Json]], frozen=True, kw_only=True):
    """These messages, less what the thread has forgotten."""


class FindCaller(Op[str | None], frozen=True, kw_only=True):
    """The session, among those lately active, whose newest events make this tool call."""

    call_id: Id | None = None
    argument: Text | None = None  # of a call to one of our tools, if its id is not known


class RestoreThread(ThreadOp[Imported], frozen=True, kw_only=True):
    """A part of an exported thread."""

    events: tuple[Event, ...] = ()
    state: ThreadState = ThreadState()  # of the whole
    erased_too: bool = False
    began_at: float = 0.0  # when the first event of the whole thread was stored
    is_last: bool = False  # only that part has the next two
    aliases: tuple[tuple[int, int], ...] = ()
    tombstones: tuple[tuple[int, int], ...] = ()

    def check(self) -> None:
        numbers = [n for pair in (*self.aliases, *self.tombstones) for n in pair]
        for event in self.events:
            check_id("event_id", event.event_id)
            numbers += (event.fingerprint, event.parent, event.tokens or 0, event.utc_offset)
        numbers_fit = all(number in _INT64 for number in numbers)
        days_fit = all(_DAYS[0] <= event.day <= _DAYS[1] for event in self.events)
        dialects_fit = all(
            event.native if event.dialect in DIALECTS else event.dialect is None
            for event in self.events
        )
        if not (numbers_fit and days_fit and dialects_fit):
            raise InputError(_NEVER_WRITTEN)


class Restoring(Op[Imported], frozen=True, kw_only=True):
    erased_too: bool = False  # restore what has been erased here as well


class RestoreBooks(Restoring, frozen=True, kw_only=True):
    books: list[Book]
    users: dict[str, Id] | None = None  # of the threads that own some of them, by session


class RestoreNotes(Restoring, frozen=True, kw_only=True):
    user_id: Id
    notes: tuple[Note, ...]

    def check(self) -> None:
        for note in self.notes:
            check_note(note.text, note.key)


class RestoreTombstones(Restoring, frozen=True, kw_only=True):
    tombstones: tuple[tuple[int, int], ...]

    def check(self) -> None:
        if not all(number in _INT64 for pair in self.tombstones for number in pair):
            raise InputError(_NEVER_WRITTEN)


class Requests(Struct, frozen=True):
    """A thread's records. They name books and other threads' events by one database's keys."""

    length: int  # of the thread
    checksum: int  # of its events, which the records name by their places
    records: list[bytes]
    system: dict[int, str]
    books: dict[int, tuple[str, int]]  # by key: an id, and a hash of its shelf and text
    events: dict[int, tuple[str, str, int]]  # by key: a session, an event id and its fingerprint
    charges: tuple[tuple[int, Charge], ...] = ()  # each with the number of records before it


class RestoreRequests(Restoring, frozen=True, kw_only=True):
    """They count as conflicts if the thread here has other events."""

    session_id: Id
    user_id: Id | None = None
    requests: Requests
