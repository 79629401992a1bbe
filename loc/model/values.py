"""The values that callers get back. Times are Unix seconds."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, TypedDict

import msgspec

from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_ID_CHARS
from library_of_context.model.plain import Json

Role = Literal["system", "developer", "user", "assistant", "tool"]
Dropped = Literal["edited", "trimmed"]  # why stored turns are missing from a transcript
INSTRUCTION_ROLES = ("system", "developer")
CONTEXT_MODE = "semantic-paging"

# U+FFFD stands for a broken character, so two different broken ids would become one.
_NOT_IN_IDS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffd]")


def check_id(name: str, value: object) -> None:
    if (
        not isinstance(value, str)
        or not value.strip()
        or len(value) > MAX_ID_CHARS
        or _NOT_IN_IDS.search(value)
    ):
        raise InputError(
            f"`{name}` must be text that is not blank, has at most {MAX_ID_CHARS} characters "
            "and holds no control or broken characters."
        )


@dataclass(frozen=True, slots=True)
class ThreadKey:
    """The name of a thread."""

    collection: str
    session_id: str

    def __post_init__(self) -> None:
        check_id("collection", self.collection)
        check_id("session_id", self.session_id)


class ContextScope(StrEnum):
    THREAD = "thread"
    PROJECT = "project"
    TEAM = "team"
    PERSONAL = "personal"  # one user's, in all their threads


class Value(msgspec.Struct, frozen=True):
    def to_dict(self) -> Json:
        fields: Json = msgspec.to_builtins(self)
        return fields


class ContextEvent(Value, frozen=True):
    event_id: str
    namespace: str
    session_id: str
    sequence: int
    role: str
    content: str | list[Json]  # parts, if it was stored with them
    metadata: Json
    importance: float
    protected: bool
    token_count: int
    record_id: str
    created_at: float
    occurred_at: float
    indexed_at: float | None
    name: str | None = None  # who spoke


class ContextWatermarks(Value, frozen=True):
    recorded_through: int
    embedded_through: int
    indexed_through: int
    pending_events: int
    failed_events: int


# A request makes a hundred of these two. They hold no cycles, so the collector need not see them.
class ContextRecord(Value, frozen=True, gc=False):
    id: str
    namespace: str
    text: str
    metadata: Json
    source: str
    importance: float
    token_count: int
    created_at: float
    updated_at: float
    expires_at: float | None
    content_hash: str
    scope: ContextScope
    owner_session_id: str | None
    team_id: str | None


class SearchHit(Value, frozen=True, gc=False):
    record: ContextRecord
    score: float
    vector_score: float
    lexical_score: float
    importance_score: float
    recency_score: float


class WorkingSet(Value, frozen=True):
    session_id: str
    namespace: str
    focus: str
    hits: list[SearchHit]
    context: str
    token_count: int
    token_budget: int
    refreshed_at: float
    swapped_in: list[str]
    swapped_out: list[str]
    retained: list[str]


class Spending(TypedDict):
    """Tokens by purpose. They add up to the prompt's `token_count`."""

    system: int
    tools: int
    protected: int
    index_card: int
    recalled: int
    recent: int
    margin: int


class Choice(TypedDict):
    id: str
    score: float
    reason: str


class Shortening(TypedDict):
    id: str
    reason: str


class Absence(TypedDict):
    first_sequence: int
    last_sequence: int
    reason: str


class Account(TypedDict):
    """Where a prompt's tokens went, what stayed out, and why."""

    tokenizer: str
    tokens: Spending
    history_tokens: int
    cut: str | None
    recalled: list[Choice]
    near_misses: list[Choice]
    shortened: list[Shortening]
    paged_out: list[Absence]


class Citation(Value, frozen=True, omit_defaults=True):
    """A recalled passage of a book, under the marker that the prompt shows for it."""

    marker: str
    source: str
    page: int | None  # a slide's number is also its page
    record_id: str
    slide: int | None = None
    sheet: str | None = None
    rows: tuple[int, int] | None = None  # the first and the last, as the sheet numbers them
    may_be_misread: bool = False


class Document(Value, frozen=True):
    """The books that were shelved from one source."""

    source: str
    chunks: int
    updated_at: float


class GovernedPrompt(Value, frozen=True):
    session_id: str
    collection: str
    messages: list[Any]
    system: Any
    token_count: int
    token_budget: int
    event_count: int
    recent_event_ids: list[str]
    protected_event_ids: list[str]
    desk: WorkingSet
    watermarks: ContextWatermarks
    paged_out_events: int
    native_context_pressure: float
    account: Account
    citations: list[Citation]
    context_mode: str = CONTEXT_MODE
    replaces_compaction: bool = True


class Receipt(Value, frozen=True):
    event: ContextEvent
    watermarks: ContextWatermarks


class Step(Value, frozen=True):
    """A tool call with its result, in their own words. A long result is shortened."""

    event_id: str  # of the call, for a match in a result; of the result, for a match in a call
    text: str


class Match(Value, frozen=True):
    """A passage of the thread's past. `read(event_id, offset=offset)` goes on from it."""

    event_id: str
    sequence: int
    role: str
    date: str
    text: str
    offset: int
    score: float
    abandoned: bool
    source: str | None = None  # of a book, whose id is then in `event_id`; its `sequence` is 0
    page: int | None = None
    session_id: str | None = None  # of another thread of the user; `event_id` is then a record id
    name: str | None = None  # of the speaker, in a chat of several
    location: str | None = None  # in a document, such as 'slide 3' or 'sheet "May", rows 2-9'
    steps: tuple[Step, ...] = ()  # the calls that the passage is a part of


class Page(Value, frozen=True):
    """A part of an event or book. `next_offset` is None on the last page."""

    id: str
    text: str
    offset: int
    next_offset: int | None
    total_chars: int
    # With a pattern, the text is the units that match, and the offsets count within those.
    matches: int | None = None
    total_units: int | None = None
    unit: str | None = None  # "record", "row" or "line"
    images: tuple[str, ...] = ()  # as URLs, mostly `data:` ones; on the first page, if asked for

    @classmethod
    def of(cls, name: str, text: str, offset: int, max_chars: int) -> "Page":
        end = offset + max_chars
        return cls(name, text[offset:end], offset, end if end < len(text) else None, len(text))
