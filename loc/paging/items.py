"""A thread as the pager sees it: items, and the groups in which they page in and out.

An `Item` is an event as a message of the request's dialect, with its parts and its size. Providers
refuse a call without its results, so a call, its reasoning and its results form one group. A group
is a range of positions, and `starts_group` says where one may begin.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from propcache.api import cached_property

from library_of_context.dialects import DIALECTS, Dialect
from library_of_context.dialects.base import TOOL_LABEL
from library_of_context.dialects.media import LARGE_IMAGE
from library_of_context.dialects.state import CarriedState
from library_of_context.model.counting import Counter
from library_of_context.model.events import Event
from library_of_context.model.parts import READABLE, Part, Path, fingerprint
from library_of_context.model.plain import Json
from library_of_context.model.values import INSTRUCTION_ROLES, Role
from library_of_context.paging.layout import Layout
from library_of_context.text.outline import Outline
from library_of_context.transcript.quotes import BLANKED

LOOK_AROUND = 16  # events; how far from its call a result is looked for
BYTES = "bytes"  # names a limit on all of a request's files, as a medium names one on their number


@dataclass(frozen=True)
class Item:
    """An event in the dialect of the request."""

    event: Event
    given: Json  # before tidying
    message: Json | None  # None if there is nothing in it to send
    role: Role  # as sent: an event of another dialect may go as labelled user text
    parts: Sequence[Part]
    dialect: Dialect
    count: Counter

    @classmethod
    def of(cls, event: Event, given: Json | None, dialect: Dialect, count: Counter) -> "Item":
        """`given` is the caller's own copy of the message, with its cache markers."""
        if given is None or event.forgotten:
            same_format = event.dialect and DIALECTS[event.dialect].name == dialect.name
            given = event.native if same_format else None
        if given is None:
            label = TOOL_LABEL if event.role == "tool" else ""
            if event.role in INSTRUCTION_ROLES:
                label = f"[{event.role} message]\n"
            given = dialect.message("user" if label else event.role, label + event.content)
            if not (label or event.content):
                return cls(event, given, None, event.role, (), dialect, count)
        message = dialect.tidy(given)
        return cls(event, given, message, *dialect.read(message or given), dialect, count)

    @cached_property
    def verbatim(self) -> bool:
        """Whether `given` says just what the event does, with no label and nothing erased."""
        return fingerprint(self.event.role, self.parts) == self.event.fingerprint

    @cached_property
    def erased(self) -> bool:
        """Whether it lacks forgotten text that the caller's transcript still has."""
        return self.event.forgotten or any(BLANKED in part.text for part in self.parts)

    @cached_property
    def ordinary(self) -> bool:
        """A turn that is sent as it was given, unless it is shortened."""
        special = self.calls or self.results or self.reasons or self.erased or self.cites
        return (
            self.message is self.given and self.event.role not in INSTRUCTION_ROLES and not special
        )

    @cached_property
    def tokens(self) -> int:
        return self.dialect.tokens(self.message, self.count) if self.message else 0

    @cached_property
    def clippable(self) -> list[Part]:
        """Clips count along these, which are the same with or without reasoning."""
        return [part for part in self.parts if part.kind in (*READABLE, "media")]

    @cached_property
    def _outlines(self) -> dict[int, Outline]:
        return {}

    def outline(self, index: int) -> Outline:
        """Of a part in `clippable`. It is kept, as each request that shows some of it needs it."""
        if index not in self._outlines:
            self._outlines[index] = Outline(self.clippable[index].text)
        return self._outlines[index]

    @cached_property
    def media(self) -> list[tuple[int, Part]]:
        """Each with its index in `clippable`."""
        return [(index, part) for index, part in enumerate(self.clippable) if part.kind == "media"]

    def media_load(self, part: Part) -> dict[str, int]:
        """What one file counts towards each of the provider's limits."""
        size = self.dialect.media_bytes(self.message or self.given, part)
        large = {LARGE_IMAGE: 1} if part.path in self._large_images else {}
        return {part.medium: 1, BYTES: size, **large}

    @cached_property
    def _large_images(self) -> list[Path]:
        message = self.message or self.given
        return [part.path for _, part in self.media if self.dialect.is_large_image(message, part)]

    @cached_property
    def carried_state(self) -> CarriedState:
        return self.dialect.carried_state(self.message) if self.message else CarriedState(self.role)

    def part_tokens(self, part: Part) -> int:
        if part.kind == "media" and self.message:
            return self.dialect.media_tokens(self.message, part)
        return self.count(part.text)

    @cached_property
    def text(self) -> str:
        """What the message says, apart from its calls and results."""
        return "\n".join(part.text for part in self.parts if part.kind == "text")

    @cached_property
    def calls(self) -> list[str]:
        return [part.call_id for part in self.parts if part.kind == "call"]

    @cached_property
    def results(self) -> list[str]:
        return [part.call_id for part in self.parts if part.kind == "result"]

    @cached_property
    def cites(self) -> bool:
        return self.message is not None and self.dialect.cites(self.message)

    @cached_property
    def reasons(self) -> bool:
        return any(part.kind == "reasoning" for part in self.parts)


class Thread(Protocol):
    """The conversation as it stands, by position."""

    dialect: Dialect
    count: Counter

    def __len__(self) -> int: ...

    def __getitem__(self, position: int) -> Item: ...

    def require(self, positions: Iterable[int], around: int = 0) -> None:
        """Say that these events, which may lie far apart, will be wanted."""

    def role(self, position: int) -> str:
        """The event's own role. Cheaper than fetching the item."""

    def position(self, event: Event) -> int | None:
        """None if the event is off the path, or of another thread."""


def leading(thread: Thread) -> int:
    """How many instructions open a transcript. They are its system prompt."""
    turns = (
        p
        for p in range(len(thread))
        if thread.role(p) not in INSTRUCTION_ROLES or thread[p].role not in INSTRUCTION_ROLES
    )
    return next(turns, len(thread))


def sent_positions(thread: Thread, layout: Layout) -> list[int]:
    """The events that a request holds as messages, in whatever form."""
    return sorted({*range(leading(thread)), *layout.positions()})


def newest_user_turn(thread: Thread) -> int:
    """The position of the user's newest message, or -1."""
    asked = (p for p in range(len(thread) - 1, -1, -1) if thread.role(p) == "user")
    return next((p for p in asked if thread[p].message), -1)


def starts_group(thread: Thread, position: int) -> bool:
    """Whether a request may begin here: a call stays with its reasoning and all its results."""
    if position == 0:
        return True
    dialect, role = thread.dialect, thread[position].role
    if role == "tool" or (role == "system" and dialect.family.strict_order):
        return False
    before = thread[position - 1]
    if role == before.role == "assistant":
        return not (dialect.itemised or before.calls or before.reasons)
    if dialect.itemised and before.role != "user":
        ahead = range(position, min(len(thread), position + LOOK_AROUND))
        behind = range(max(0, position - LOOK_AROUND), position)
        waiting = {call for p in behind for call in thread[p].calls}
        waiting -= {call for p in behind for call in thread[p].results}
        return not (waiting and any(waiting.intersection(thread[p].results) for p in ahead))
    return True


def groups_back(thread: Thread, run: range) -> Iterator[range]:
    """The groups of a run of events, the newest first."""
    end = run.stop
    for position in reversed(run):
        if position == run.start or starts_group(thread, position):
            yield range(position, end)
            end = position


def group_at(thread: Thread, position: int, first: int) -> range:
    """The group that holds a position. None begins before `first`."""
    ends = (p for p in range(position + 1, len(thread)) if starts_group(thread, p))
    return next(groups_back(thread, range(first, next(ends, len(thread)))))


def needs_reasoning_from(thread: Thread) -> int:
    """The position from which the model's family wants its reasoning back, cut or not."""
    match thread.dialect.kept_reasoning:
        case "all":
            return 0
        case "turn":
            first, asked = leading(thread), newest_user_turn(thread)
            return group_at(thread, asked, first).stop if asked >= 0 else first
    return len(thread)


def turn_opening(thread: Thread, reasoning_from: int) -> range:
    """The step that must be the first after the last user message, ours included; or nothing.

    A model with manual thinking may think only there, and without it cannot think until its next
    turn.
    """
    is_needed = thread.dialect.kept_reasoning == "turn" and reasoning_from < len(thread)
    if is_needed and thread[reasoning_from].reasons:
        return group_at(thread, reasoning_from, reasoning_from)
    return range(0)
