"""A thread's path in one dialect, made from the events that have been read so far.

A thread may have a million events, and a request looks at a few. So a view is given only some. When
it lacks one, the step that looked for it ends with `Needed`. The caller reads those into `Loaded`,
and runs the step again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

from propcache.api import cached_property

from library_of_context.dialects import TEXT, Dialect
from library_of_context.model.counting import Counter
from library_of_context.model.events import Event, EventHeader
from library_of_context.model.plain import Json
from library_of_context.model.refs import Place, Ref, Source, SourceKind, keys_of
from library_of_context.model.tags import MEMORY_OPENING, OPENING
from library_of_context.paging.frames import Frame, Passage
from library_of_context.paging.items import Item, sent_positions
from library_of_context.paging.layout import LEAD_IN, MEMORY, Layout

P = ParamSpec("P")
T = TypeVar("T")
# Events on each side of a missing one that are asked for with it. The number doubles each time, so
# that a long read takes few attempts.
_FIRST_REACH, _MOST_REACH = 32, 1024
_ITEM_BYTES = 2000  # and its text four times: read back, stored, as given, and in parts


@dataclass
class Loaded:
    """What has been read from the store."""

    headers: Sequence[EventHeader | None]  # that of the event with sequence n stands at n - 1
    events: dict[int, Event]  # by sequence
    # Books and other threads' events. None for one that has been erased or replaced.
    outside: dict[Place, Source | None] = field(default_factory=dict)


class Needed(NamedTuple):
    """What must be added to `Loaded` before a step can finish."""

    headers: Sequence[int] = ()
    events: Sequence[int] = ()
    outside: Sequence[Ref] = ()


class _NotLoadedError(Exception):
    def __init__(self, needed: Needed) -> None:
        self.needed = needed


def or_needed(step: Callable[P, T]) -> Callable[P, T | Needed]:
    """For a function that reads a view, and that may safely be run again."""

    @wraps(step)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> T | Needed:
        try:
            return step(*args, **kwargs)
        except _NotLoadedError as error:
            return error.needed

    return attempt


class Converted(NamedTuple):
    """What a view has made of its events. The next request's view starts from it."""

    dialect: Dialect
    count: Counter
    items: dict[int, Item]  # by sequence
    frames: dict[int, tuple[tuple[Ref, ...], Frame]]  # by position, each with its refs

    @property
    def held_bytes(self) -> int:
        frames = [made for _, made in self.frames.values()]
        texts = len(self.items) + sum(len(made.passages) for made in frames)
        chars = sum(len(item.event.content) for item in self.items.values())
        return _ITEM_BYTES * texts + 4 * (chars + sum(made.source_chars for made in frames))


def _opening(position: int) -> str:
    return MEMORY_OPENING if position == MEMORY else OPENING


class View:
    def __init__(
        self,
        loaded: Loaded,
        path: Sequence[int],
        dialect: Dialect,
        count: Counter,
        given: Mapping[int, Json] | None = None,
        earlier: Converted | None = None,
    ) -> None:
        """`given` holds the caller's own copies of the messages, by sequence."""
        self.loaded, self.path, self.dialect, self.count = loaded, path, dialect, count
        self._given, self._reach = given or {}, _FIRST_REACH
        reusable = earlier and earlier.dialect is dialect and earlier.count is count
        self._earlier = earlier.items if earlier and reusable else {}
        self._items = {} if given else self._earlier
        self._frames = earlier.frames if earlier else {}
        self.converted = Converted(dialect, count, self._items, self._frames)

    def __len__(self) -> int:
        return len(self.path)

    def __getitem__(self, position: int) -> Item:
        return self._items.get(self.path[position]) or self._convert(position)

    def at(self, positions: Iterable[int]) -> list[Item]:
        path, made = self.path, self._items
        return [made.get(path[position]) or self[position] for position in positions]

    def require(self, positions: Iterable[int], around: int = 0) -> None:
        """Ask in one go for events that lie far apart, each with so many on either side."""
        near = (self.path[max(0, p - around) : p + around + 1] for p in positions)
        if missing := self._unread(sequence for some in near for sequence in some):
            raise _NotLoadedError(Needed(events=missing))

    def _unread(self, sequences: Iterable[int]) -> list[int]:
        known = self.loaded.events, self._earlier
        return [s for s in dict.fromkeys(sequences) if not any(s in some for some in known)]

    def _near(self, position: int) -> Sequence[int]:
        reach, self._reach = self._reach, min(2 * self._reach, _MOST_REACH)
        return self.path[max(0, position - reach) : position + reach + 1]

    def _convert(self, position: int) -> Item:
        sequence = self.path[position]
        given, item = self._given.get(sequence), self._earlier.get(sequence)
        if item is None or (given is not None and given != item.given):
            if (event := item.event if item else self.loaded.events.get(sequence)) is None:
                raise _NotLoadedError(Needed(events=self._unread(self._near(position))))
            item = Item.of(event, given, self.dialect, self.count)
        self._items[sequence] = item
        return item

    def _header(self, position: int) -> EventHeader:
        if header := self.loaded.headers[self.path[position] - 1]:
            return header
        raise _NotLoadedError(Needed(headers=self._near(position)))

    def role(self, position: int) -> str:
        return self._header(position).role

    def native(self, *positions: Iterable[int]) -> list[int]:
        """Those that may be sent in a provider's own form, and so may carry state; in order."""
        if self.dialect.name == TEXT.name:
            return []
        wanted = sorted(set().union(*positions))
        sequences = map(self.path.__getitem__, wanted)
        if missing := [s for s in sequences if not self.loaded.headers[s - 1]]:
            raise _NotLoadedError(Needed(headers=missing))
        return [position for position in wanted if self._header(position).native]

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {sequence: position for position, sequence in enumerate(self.path)}

    def position(self, event: Event) -> int | None:
        position: int | None = event.sequence - 1
        if event.sequence > len(self.path) or self.path[event.sequence - 1] != event.sequence:
            position = self._positions.get(event.sequence)  # slow, but the thread has branched
        if position is None or self._header(position).fingerprint != event.fingerprint:
            return None
        return position

    def _passages(self, refs: Sequence[Ref]) -> list[Passage]:
        """Less those whose sources have gone."""
        events, outside = self.loaded.events, self.loaded.outside
        found = (
            (r, events[r.key] if r.kind == SourceKind.EVENT else outside[r.place]) for r in refs
        )
        return [
            Passage.of(ref, source)
            for ref, source in found
            if source and not (isinstance(source, Event) and source.forgotten)
        ]

    def _require_sources(self, recalled: Iterable[tuple[Ref, ...]]) -> None:
        refs = [ref for some in recalled for ref in some]
        events = [s for s in keys_of(SourceKind.EVENT, refs) if s not in self.loaded.events]
        outside = [r for r in refs if r.kind != SourceKind.EVENT]
        outside = [ref for ref in outside if ref.place not in self.loaded.outside]
        if events or outside:
            raise _NotLoadedError(Needed(events=events, outside=outside))

    def frames(self, recalled: Mapping[int, tuple[Ref, ...]]) -> dict[int, Frame]:
        """By position. A frame is made once, unless one of its sources has gone since."""
        kept = {at: made for at, (refs, made) in self._frames.items() if recalled.get(at) == refs}
        self._require_sources(kept[at].outside if at in kept else recalled[at] for at in recalled)
        frames, markers = {}, 0
        for position, refs in sorted(recalled.items()):
            made = kept.get(position)
            if (
                made is None
                or made.markers != markers
                or not all(self.loaded.outside[ref.place] for ref in made.outside)
            ):
                self._require_sources([refs])
                made = Frame(self._passages(refs), markers, _opening(position))
                self._frames[position] = refs, made
            frames[position] = made
            markers += len(made.citations)
        return frames

    def new_frame(self, position: int, passages: list[Passage], markers: int) -> None:
        """Of passages that have just been read."""
        made = Frame([*passages], markers, _opening(position))
        self._frames[position] = tuple(passage.ref for passage in passages), made
        self.loaded.outside |= {p.ref.place: p.source for p in passages if p.ref.kind}

    def kept_for(self, layout: Layout) -> Converted:
        """Only what the next request will render again."""
        appended = (quotes for place, quotes in layout.quotes.items() if place != LEAD_IN)
        positions = sent_positions(self, layout) + [q.position for some in appended for q in some]
        items = {item.event.sequence: item for item in self.at(positions)}
        frames = {at: kept for at, kept in self._frames.items() if at in layout.recalled}
        return Converted(self.dialect, self.count, items, frames)
