"""An event as it is stored, and the ids by which it is known."""

import hashlib
import re
from collections.abc import Container
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from library_of_context.core.dialects import DIALECTS, Dialect
from library_of_context.core.dialects.base import FORGOTTEN
from library_of_context.core.errors import InputError
from library_of_context.core.limits import MAX_MESSAGE_BYTES, MAX_NESTING, MAX_TEXT_CHARS
from library_of_context.core.parts import Part, fingerprint, readable
from library_of_context.core.plain import Json, encode, nests_deeper
from library_of_context.core.values import INSTRUCTION_ROLES, Role

DEFAULT_IMPORTANCE, _INSTRUCTION_IMPORTANCE = 0.5, 0.85  # an instruction ranks a little higher
_SESSION_DIGEST_CHARS = 12  # in a record id, which callers keep, so this cannot change
_RECORD_ID = re.compile(r"event:[0-9a-f]{12}:([0-9]{1,15})")
# Their calls and results repeat stored text. Hosts put a prefix on the names of MCP tools.
_OWN_TOOLS = re.compile(
    r"(?:(?:search|read)_history|library_(?:consult|read|shelve\w*|desk_\w+|context_\w+))$"
)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August"),
    *("September", "October", "November", "December"),
)


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True):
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
        return int((self.occurred_at + self.utc_offset) // 86400)

    def erased(self) -> "Event":
        """What stays in its place: no text, but enough for calls and results still to pair."""
        skeleton = None
        if self.dialect and self.native:
            skeleton = DIALECTS[self.dialect].skeleton(self.native)
        return replace(
            self,
            content=FORGOTTEN,
            metadata={},
            native=skeleton,
            tokens=0,
            forgotten=True,
            released=self.protected,
        )


def moment(text: str | None, now: float) -> tuple[float, int]:
    """Unix seconds and UTC offset. A time with no zone is local time."""
    try:
        when = (
            datetime.fromtimestamp(now, UTC).astimezone()
            if text is None
            else datetime.fromisoformat(text)
        )
        when = when if when.tzinfo else when.astimezone()
        return when.timestamp(), int((when.utcoffset() or timedelta()).total_seconds())
    except (ValueError, OverflowError, OSError):
        raise InputError(
            "`occurred_at` must be a datetime or ISO 8601 text, such as 2025-03-14T09:30:00Z."
        ) from None


@lru_cache(4096)
def date_of(day: int) -> str:
    """The same in every locale, as prompts must be."""
    date = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days=day)
    return f"{_WEEKDAYS[date.weekday()]} {date.day} {MONTHS[date.month - 1]} {date.year}"


def default_importance(role: str) -> float:
    return _INSTRUCTION_IMPORTANCE if role in INSTRUCTION_ROLES else DEFAULT_IMPORTANCE


def text_fingerprint(role: str, content: str) -> int:
    return fingerprint(role, [Part("text", content)])


def echoes_the_store(tool_name: str) -> bool:
    return bool(_OWN_TOOLS.search(tool_name))


def id_mark(*names: str) -> int:
    """Stands for an id in a tombstone."""
    return fingerprint("id", [Part("text", name) for name in names])


def read_message(dialect: Dialect, message: Json, index: int) -> tuple[Role, list[Part]]:
    try:
        if nests_deeper(message, MAX_NESTING):
            raise InputError(f"it nests more than {MAX_NESTING} levels deep")
        return dialect.read(message)
    except InputError as error:
        raise InputError(
            f"Message {index} is not valid in the {dialect.name} dialect: {error}. "
            "Check the message, and that `dialect` names its format."
        ) from None


def native_event(
    dialect: Dialect, message: Json, when: tuple[float, int], echoing_calls: Container[str] = ()
) -> Event:
    """An event for a provider's message. Uses of our own tools are kept but not indexed."""
    role, parts = dialect.read(message)
    indexed, echo = [], False
    for part in parts:
        if part.kind in ("call", "result", "text"):
            by_id = part.kind == "result" and part.call_id
            echo = part.call_id in echoing_calls if by_id else echoes_the_store(part.name)
        if not echo:
            indexed.append(part)
    content = readable(indexed)
    if len(content) > MAX_TEXT_CHARS or len(encode(message)) > MAX_MESSAGE_BYTES:
        raise InputError(
            f"A message may hold {MAX_TEXT_CHARS:,} characters of text and "
            f"{MAX_MESSAGE_BYTES >> 20} MiB in all. Split it, or leave out its media."
        )
    return Event(
        role=role,
        content=content,
        fingerprint=fingerprint(role, parts),
        occurred_at=when[0],
        utc_offset=when[1],
        importance=default_importance(role),
        dialect=dialect.name,
        native=message,
    )


@lru_cache(64)
def _digest(session_id: str) -> str:
    return hashlib.sha256(session_id.encode()).hexdigest()[:_SESSION_DIGEST_CHARS]


def record_id(session_id: str, sequence: int) -> str:
    """The id under which an event can be fetched and promoted like a book."""
    return f"event:{_digest(session_id)}:{sequence}"


def sequence_in(name: str) -> int | None:
    found = _RECORD_ID.fullmatch(name)
    return int(found[1]) if found else None
