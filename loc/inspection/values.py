"""What `inspect` knows of a thread. The page gets it as JSON, and the terminal reads it as it is.

Requests repeat each other, so each thing is listed once and is named elsewhere by its index in
that list. A request is named by its index too; only people see its number.
"""

from collections.abc import Hashable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar, get_args

from msgspec import Struct

from library_of_context.inspection.spending import Split
from library_of_context.model.thread_state import Ranges

T = TypeVar("T", bound=Hashable)

Kind = Literal[
    "marker",
    "unsure",
    "card",
    "quoted",
    "recalled",
    "memory",
    "notes",
    "system",
    "shortened",
    "own",
    "gone",
]
# How a request can hold a phrase. Where several apply, the last is the one that is told.
HELD: dict[Kind, str] = {
    "marker": "in a marker for paged-out text",
    "unsure": "probably, on an index card that cannot be rebuilt exactly",
    "card": "on the index card",
    "quoted": "quoted after a later message",
    "recalled": "by recall",
    "memory": "among the user's earlier messages",
    "notes": "in a note",
    "system": "as system or protected text",
    "shortened": "in a shortened message",
    "own": "as a message",
}
# What a request's tokens are spent on, in the order in which a provider reads them.
PARTS = {
    "tools": "Tool definitions",
    "system": "System text",
    "protected": "Protected text and notes",
    "index_card": "Index card",
    "recent": "Messages",
    "recalled": "Recalled text",
    "margin": "Safety margin",
}


class Block(NamedTuple):
    """A part of a message. One that is `gone` has only a label, which says what is missing."""

    kind: Kind
    label: str
    text: int


class ShownPassage(NamedTuple):
    """Text that recall offered, or that a request held apart from its own message."""

    source: int | None  # None if it is gone
    text: int
    reason: int  # a text
    since: int | None = None  # the request that first recalled it, if that is known
    kind: Kind = "recalled"  # of the block that holds it


class ShownMessage(NamedTuple):
    role: str
    source: int | None  # None for system text, and for what the pager made up
    blocks: tuple[Block, ...]  # in the order in which they were sent
    passages: tuple[ShownPassage, ...] = ()


# The closer a source came to being sent whole, the better it explains a missing phrase.
State = Literal["absent", "rewound", "paged out", "erased", "whole", "protected", "shortened"]
STATES: tuple[State, ...] = get_args(State)


class Form(NamedTuple):
    """What became of a source in a request."""

    state: State
    told: str  # follows the source's name: "was paged out at the cut in request 9"


class Source(Struct, omit_defaults=True):
    """An event of the thread, or a book, a note or another chat's event that a request names."""

    name: str
    about: str
    id: str
    blocks: tuple[Block, ...]
    since: int  # the first request that could have held it
    forms: list[tuple[int, int]]  # each change: the request, and the form from then on
    erased: bool = False
    other_ids: tuple[str, ...] = ()  # an event's record id, and those of its calls and results
    tokens: int = 0  # of a whole event
    answers: str = ""  # of a result: the beginning of its call


class Billed(Struct, omit_defaults=True):
    """A request's tokens as the provider reported them, or else as we estimate them."""

    cached: int
    new: int
    output: int | None = None  # None if no usage was reported
    dollars: Split | None = None
    miss: str | None = None  # what broke the cache


class Money(Struct):
    thread: str  # a sentence on what it cost
    project: str
    total: str
    project_total: str
    rows: list[tuple[str, float, str]]  # what it went on: the dollars, and those as they are shown
    beside: list[tuple[str, float]]  # the rows that are in no request's cost


class Largest(NamedTuple):
    name: str
    requests: int
    tokens: int  # in all of those together
    source: int | None = None


class Sent(Struct, omit_defaults=True):
    """A request. Its messages are its `head`, and the first `length` of one of the transcripts."""

    number: int
    at: float
    budget: int
    tokens: dict[str, int]
    history: int
    cost: int  # an estimate for its input, in tokens at the plain price
    whole_cost: int
    billed: Billed
    head: tuple[int, ...]
    transcript: int
    length: int
    cut: str | None = None
    missed: tuple[ShownPassage, ...] = ()
    approximate: bool = False
    incomplete: bool = False  # some of it can no longer be shown
    shadow: bool = False  # it was only measured
    reply: tuple[int, ...] = ()  # sources


class Report(Struct):
    session: str
    collection: str
    events: int  # they are the first of the `sources`, in order
    sources: list[Source]
    requests: list[Sent]
    transcripts: list[Ranges]  # of messages
    messages: list[ShownMessage]
    forms: list[Form]
    texts: list[str]
    money: Money | None  # None if no usage was reported
    largest: Sequence[Largest] = ()


class Pool(Generic[T]):
    """Gives equal values the same index."""

    def __init__(self) -> None:
        self._indexes: dict[T, int] = {}
        self.values: list[T] = []

    def __call__(self, value: T) -> int:
        index = self._indexes.setdefault(value, len(self.values))
        if index == len(self.values):
            self.values.append(value)
        return index
