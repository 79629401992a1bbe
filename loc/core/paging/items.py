"""A thread as the pager sees it: items, and the groups in which they page in and out."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from library_of_context.core.counting import Counter
from library_of_context.core.dialects import TEXT, Dialect
from library_of_context.core.dialects.base import TOOL_LABEL
from library_of_context.core.events import Event
from library_of_context.core.frames import Candidate, Piece, Ref
from library_of_context.core.parts import READABLE, Part, fingerprint
from library_of_context.core.plain import Json
from library_of_context.core.values import INSTRUCTION_ROLES

_LOOK_AROUND = 16


@dataclass(frozen=True)
class Item:
    """An event in the dialect of the request."""

    event: Event
    given: Json  # before tidying
    message: Json | None  # None if there is nothing in it to send
    parts: Sequence[Part]
    count: Counter

    @classmethod
    def of(cls, event: Event, given: Json | None, dialect: Dialect, count: Counter) -> "Item":
        """`given` is the caller's own copy of the message, with its cache markers."""
        if given is None or event.forgotten:
            given = event.native if event.dialect == dialect.name else None
        if given is None:
            label = TOOL_LABEL if event.role == "tool" else ""
            if event.role in INSTRUCTION_ROLES:
                label = f"[{event.role} message]\n"
            given = {"role": "user" if label else event.role, "content": label + event.content}
        message = dialect.tidy(given) if given.get("content") != "" or dialect is not TEXT else None
        return cls(event, given, message, dialect.read(message or given)[1], count)

    @cached_property
    def verbatim(self) -> bool:
        """Whether `given` says just what the event does, with no label and nothing erased."""
        return fingerprint(self.event.role, self.parts) == self.event.fingerprint

    @cached_property
    def ordinary(self) -> bool:
        """A turn that is sent as it was given, unless it is shortened."""
        special = self.calls or self.results or self.reasons or self.event.forgotten
        return (
            self.message is self.given and self.event.role not in INSTRUCTION_ROLES and not special
        )

    @cached_property
    def tokens(self) -> int:
        return self.count.message(self.message) if self.message else 0

    @cached_property
    def clippable(self) -> list[Part]:
        """Clips count along these, which are the same with or without reasoning."""
        return [part for part in self.parts if part.kind in (*READABLE, "media")]

    @cached_property
    def calls(self) -> list[str]:
        return [part.call_id for part in self.parts if part.kind == "call"]

    @cached_property
    def results(self) -> list[str]:
        return [part.call_id for part in self.parts if part.kind == "result"]

    @cached_property
    def reasons(self) -> bool:
        return any(part.kind == "reasoning" for part in self.parts)


class Thread(Protocol):
    """The conversation as it stands, by position."""

    dialect: Dialect

    def __len__(self) -> int: ...

    def __getitem__(self, position: int) -> Item: ...

    def role(self, position: int) -> str:
        """Cheaper than fetching the item."""

    def pieces(self, refs: Sequence[Ref]) -> list[Piece]:
        """Those that can still be shown."""


class Recall(Protocol):
    def __call__(self, subject: str, shown: Set[int], tokens: int) -> Iterator[Candidate]:
        """What bears on the subject, best first, leaving out the events in `shown`."""


def leading(thread: Thread) -> int:
    """How many instructions open a transcript. They are its system prompt."""
    if thread.dialect is TEXT:
        return 0
    turns = (p for p in range(len(thread)) if thread.role(p) not in INSTRUCTION_ROLES)
    return next(turns, len(thread))


def starts_group(thread: Thread, position: int) -> bool:
    """Whether a request may begin here: a call stays with its reasoning and all its results."""
    dialect, role = thread.dialect, thread.role(position)
    if position == 0:
        return True
    if role == "tool" or (role == "system" and dialect.binds_reasoning):
        return False
    before = thread[position - 1]
    if role == before.event.role == "assistant":
        return not (dialect.itemised or before.calls or before.reasons)
    if dialect.itemised and before.event.role != "user":
        ahead = range(position, min(len(thread), position + _LOOK_AROUND))
        behind = range(max(0, position - _LOOK_AROUND), position)
        waiting = {call for p in behind for call in thread[p].calls}
        waiting -= {call for p in behind for call in thread[p].results}
        return not (waiting and any(waiting.intersection(thread[p].results) for p in ahead))
    return True


def groups_back(thread: Thread, first: int) -> Iterator[range]:
    """The groups from the end of the thread back to position `first`."""
    end, plain = len(thread), thread.dialect is TEXT
    for position in range(end - 1, first - 1, -1):
        if plain or position == first or starts_group(thread, position):
            yield range(position, end)
            end = position
