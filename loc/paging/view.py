"""A thread's path in one dialect, fetched and converted only as far as the pager looks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from propcache.api import cached_property

from library_of_context.dialects import TEXT, Dialect
from library_of_context.model.counting import Counter
from library_of_context.model.events import Event, EventHeader
from library_of_context.model.plain import Json
from library_of_context.model.refs import Ref, Sources
from library_of_context.model.tags import MEMORY_OPENING, OPENING
from library_of_context.paging.frames import Frame, Passage
from library_of_context.paging.items import Item, sent_positions
from library_of_context.paging.layout import LEAD_IN, MEMORY, Layout

_FETCHED_TOGETHER = 32  # events before the one wanted, as the pager reads from the newest back
_ITEM_BYTES = 2000  # and its text four times: read back, stored, as given, and in parts


class Stored(Protocol):
    @property
    def headers(self) -> Sequence[EventHeader]: ...

    def events(self, sequences: Sequence[int]) -> Mapping[int, Event]: ...

    def sources(self, refs: Sequence[Ref]) -> Sources:
        """Less what has been forgotten, deleted or replaced."""


def read_passages(stored: Stored, refs: Sequence[Ref]) -> list[Passage]:
    found = stored.sources(refs)
    return [Passage.of(ref, source) for ref in refs if (source := found.get(ref.place))]


def _opening(position: int) -> str:
    return MEMORY_OPENING if position == MEMORY else OPENING


class View:
    def __init__(
        self,
        stored: Stored,
        path: Sequence[int],
        dialect: Dialect,
        count: Counter,
        given: Mapping[int, Json] | None = None,
        earlier: "View | None" = None,
    ) -> None:
        """`given` holds the caller's own copies by sequence. `earlier` lends what it made."""
        self.dialect, self.count, self._stored, self.path = dialect, count, stored, path
        self._given = given or {}
        reusable = earlier and earlier.dialect is dialect and earlier.count is count
        self._earlier = earlier.items if earlier and reusable else {}
        self.items: dict[int, Item] = {} if given else dict(self._earlier)
        self._events: dict[int, Event] = {}
        # By position, each with the refs that it was made for.
        self._frames: dict[int, tuple[tuple[Ref, ...], Frame]] = earlier._frames if earlier else {}

    def __len__(self) -> int:
        return len(self.path)

    def __getitem__(self, position: int) -> Item:
        sequence = self.path[position]
        return self.items.get(sequence) or self._load(position, sequence)

    def at(self, positions: Iterable[int]) -> list[Item]:
        """Quicker than one by one, and a request goes through its window several times."""
        path, made = self.path, self.items
        return [made.get(path[position]) or self[position] for position in positions]

    def _load(self, position: int, sequence: int) -> Item:
        given, item = self._given.get(sequence), self._earlier.get(sequence)
        if item is None or (given is not None and given != item.given):
            if sequence not in self._events:
                near = self.path[max(0, position - _FETCHED_TOGETHER) : position + 1]
                wanted = [s for s in near if s not in self._earlier and s not in self.items]
                self._events = dict(self._stored.events([*wanted, sequence]))
            item = Item.of(self._events[sequence], given, self.dialect, self.count)
        self.items[sequence] = item
        return item

    def role(self, position: int) -> str:
        return self._stored.headers[self.path[position] - 1].role

    def native(self, *positions: Iterable[int]) -> list[int]:
        """Those that may be sent in a provider's own form, and so may carry state; in order."""
        if self.dialect is TEXT:
            return []
        headers = self._stored.headers
        return [p for p in sorted(set().union(*positions)) if headers[self.path[p] - 1].native]

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {sequence: position for position, sequence in enumerate(self.path)}

    def position(self, event: Event) -> int | None:
        position: int | None = event.sequence - 1
        if event.sequence > len(self.path) or self.path[event.sequence - 1] != event.sequence:
            position = self._positions.get(event.sequence)  # slow, but the thread has branched
        if (
            position is None
            or self._stored.headers[event.sequence - 1].fingerprint != event.fingerprint
        ):
            return None
        return position

    def frames(self, recalled: Mapping[int, tuple[Ref, ...]]) -> dict[int, Frame]:
        """By position. A frame is made once, unless one of its sources has gone since."""
        outside = [ref for _, made in self._frames.values() for ref in made.outside]
        stored = self._stored.sources(outside)
        frames, markers = {}, 0
        for position, refs in sorted(recalled.items()):
            made_for, made = self._frames.get(position, ((), None))
            if (
                made is None
                or (made_for, made.markers) != (refs, markers)
                or any(ref.place not in stored for ref in made.outside)
            ):
                made = Frame(read_passages(self._stored, refs), markers, _opening(position))
                self._frames[position] = refs, made
            frames[position] = made
            markers += len(made.citations)
        return frames

    def new_frame(self, position: int, passages: list[Passage], markers: int) -> Frame:
        made = Frame([*passages], markers, _opening(position))
        self._frames[position] = tuple(passage.ref for passage in passages), made
        return made

    def shrink(self, layout: Layout) -> int:
        """Keep only what the next request will render again. Returns about its size in bytes."""
        appended = (quotes for place, quotes in layout.quotes.items() if place != LEAD_IN)
        positions = sent_positions(self, layout) + [q.position for some in appended for q in some]
        self.items = {item.event.sequence: item for item in self.at(positions)}
        self._earlier, self._given, self._events = {}, {}, {}
        self._frames = {at: kept for at, kept in self._frames.items() if at in layout.recalled}
        frames = [made for _, made in self._frames.values()]
        texts = len(self.items) + sum(len(made.passages) for made in frames)
        chars = sum(len(item.event.content) for item in self.items.values())
        return _ITEM_BYTES * texts + 4 * (chars + sum(made.source_chars for made in frames))
