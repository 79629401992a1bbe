"""An event as it is stored, and the ids by which it is known."""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from library_of_context.model.parts import Part, fingerprint
from library_of_context.model.plain import Json
from library_of_context.model.times import day_at
from library_of_context.model.values import INSTRUCTION_ROLES, Role

DEFAULT_IMPORTANCE, _INSTRUCTION_IMPORTANCE = 0.5, 0.85  # an instruction ranks a little higher
PLAIN_DIALECT = "text"  # of what `prepare` and `record` store with parts or a name
_SESSION_DIGEST_CHARS = 12  # in a record id, which callers keep, so this cannot change
_RECORD_ID = re.compile(r"event:([0-9a-f]{12}):([0-9]{1,15})")


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    role: Role
    content: str  # what is searched and read back
    fingerprint: int
    occurred_at: float
    utc_offset: int = 0  # seconds; recall shows the date as it was given
    sequence: int = 0
    event_id: str = ""
    parent: int = 0  # the turn that this one followed
    metadata: Json = field(default_factory=dict)
    importance: float = DEFAULT_IMPORTANCE
    protected: bool = False  # as first recorded, so that a retry still matches after a release
    released: bool = False
    forgotten: bool = False
    dialect: str | None = None
    native: Json | None = None  # the provider's own form
    tokens: int | None = None  # None until counted: a hook cannot wait for the tokenizer
    created_at: float = 0.0
    indexed_at: float | None = None

    @property
    def day(self) -> int:
        return day_at(self.occurred_at, self.utc_offset)

    @property
    def name(self) -> str:
        """Who spoke, in a chat of several."""
        return speaker_of(self.native)


class EventHeader(NamedTuple):
    """What a session keeps in memory of every event: all that matching a transcript needs."""

    role: str
    parent: int
    fingerprint: int
    native: bool  # it came in a transcript, in a provider's own form
    forgotten: bool
    tokens: int | None

    @classmethod
    def of(cls, event: Event) -> "EventHeader":
        native = event.dialect not in (None, PLAIN_DIALECT)
        return cls(
            event.role, event.parent, event.fingerprint, native, event.forgotten, event.tokens
        )


def speaker_of(message: Json | None) -> str:
    """A call or a tool's message has a `name` too, which is its function's."""
    match message:
        case {"role": "user" | "assistant", "name": str(name)}:
            return name
    return ""


def default_importance(role: str) -> float:
    return _INSTRUCTION_IMPORTANCE if role in INSTRUCTION_ROLES else DEFAULT_IMPORTANCE


def text_fingerprint(role: str, content: str) -> int:
    return fingerprint(role, [Part("text", content)])


def id_fingerprint(*names: str) -> int:
    """Stands for an id in a tombstone."""
    return fingerprint("id", [Part("text", name) for name in names])


def call_event_id(call_id: object, *, result: bool) -> str | None:
    """A hook and a transcript word one call differently, and agree only on its id."""
    return f"{'result' if result else 'call'}:{call_id}" if isinstance(call_id, str) else None


def copy_mark(event_id: str) -> int:
    """As an alias, it leads to the events that hold this one's text in another form."""
    return id_fingerprint("copy", event_id)


@lru_cache(64)  # a request makes a hundred record ids, all of a few threads
def session_digest(session_id: str) -> str:
    return hashlib.sha256(session_id.encode()).hexdigest()[:_SESSION_DIGEST_CHARS]


def record_id(session_id: str, sequence: int) -> str:
    """The id under which an event can be fetched and promoted like a book."""
    return f"event:{session_digest(session_id)}:{sequence}"


def sequence_in(name: str) -> int | None:
    found = _RECORD_ID.fullmatch(name)
    return int(found[2]) if found else None


def digest_in(name: str) -> str | None:
    """The `session_digest` in a record id."""
    found = _RECORD_ID.fullmatch(name)
    return found[1] if found else None
