"""A thread's events and their headers, read from the store only as far as anyone looks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar, cast, overload

import msgspec

from library_of_context.model.errors import StaleError
from library_of_context.model.events import Event, EventHeader
from library_of_context.model.refs import Ref, SourceKind, Sources, keys_of
from library_of_context.model.values import ThreadKey
from library_of_context.paging.frames import Passage
from library_of_context.paging.view import Loaded, Needed
from library_of_context.store.lookup import outside_sources
from library_of_context.store.store import Store

T = TypeVar("T")
_HEADERS_TOGETHER = 512  # in one read, as their neighbours are usually wanted next
_HEADER_BYTES = 200  # about what one takes in memory
_RING_BYTES = 4 * 2**20  # a window of 128,000 tokens, with its provider's form
_LARGEST_IN_RING = _RING_BYTES // 4  # so that one event does not push out all the others
_POINTER_BYTES = 8
_EVENT_BYTES = 400  # besides its text
_ERASED = "Another process has erased the thread."


def _bytes(event: Event) -> int:
    size = _EVENT_BYTES + len(event.content)
    return size if event.native is None else 2 * size + len(msgspec.json.encode(event.native))


class Headers(Sequence[EventHeader]):
    """The header of the event with sequence n stands at n - 1."""

    def __init__(self, store: Store, key: ThreadKey) -> None:
        self._store, self._key = store, key
        self.read: list[EventHeader | None] = []  # None for one that has not been read yet
        self._count = self._complete = 0

    def __len__(self) -> int:
        return len(self.read)

    @overload
    def __getitem__(self, index: int) -> EventHeader: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[EventHeader]: ...
    def __getitem__(self, index: int | slice) -> EventHeader | Sequence[EventHeader]:
        if isinstance(index, slice):
            return [self[each] for each in range(*index.indices(len(self)))]
        return self.read[index] or self._load(index % len(self))

    def __iter__(self) -> Iterator[EventHeader]:
        return map(self.__getitem__, range(len(self)))

    def every(self) -> Sequence[EventHeader]:
        """Read them all."""
        for index in range(self._complete, len(self)):
            _ = self[index]
        self._complete = len(self)
        return cast("list[EventHeader]", self.read)

    def _load(self, index: int) -> EventHeader:
        start = index - index % _HEADERS_TOGETHER
        end = min(start + _HEADERS_TOGETHER, len(self))
        while self.read[start]:
            start += 1
        for place, header in enumerate(self._store.headers(self._key, start + 1, end), start):
            self.read[place] = self.read[place] or header
            self._count += 1
        if (found := self.read[index]) is None:
            raise StaleError(_ERASED)
        return found

    @property
    def held_bytes(self) -> int:
        return _POINTER_BYTES * len(self) + _HEADER_BYTES * self._count

    def grow_to(self, length: int) -> None:
        self.read += [None] * (length - len(self))

    def add(self, event: Event) -> None:
        self.read.append(EventHeader.of(event))
        self._count += 1


class StoredEvents:
    """Reads a thread's events, through a cache of those that were last written or read."""

    def __init__(self, store: Store, key: ThreadKey) -> None:
        self._store, self._key = store, key
        self.headers = Headers(store, key)
        self.ring: dict[int, Event] = {}
        self._ring_sizes: deque[tuple[int, int]] = deque()
        self._ring_bytes = 0
        self.uncommitted: dict[int, Event] = {}

    @property
    def held_bytes(self) -> int:
        return self._ring_bytes + self.headers.held_bytes

    def add(self, new: Sequence[Event]) -> None:
        for event in new:
            self.headers.add(event)
            self.uncommitted[event.sequence] = event

    def after_commit(self) -> None:
        self._hold(self.uncommitted.values())
        self.uncommitted = {}

    def events(self, sequences: Sequence[int]) -> dict[int, Event]:
        ring, uncommitted = self.ring, self.uncommitted
        found = {s: event for s in sequences if (event := ring.get(s) or uncommitted.get(s))}
        if missing := {sequence for sequence in sequences if sequence not in found}:
            loaded = self._store.events(self._key, list(missing))
            if len(loaded) < len(missing):
                raise StaleError(_ERASED)
            self._hold(loaded)
            found |= {event.sequence: event for event in loaded}
        return found

    def _hold(self, some: Iterable[Event]) -> None:
        for event in some:
            if (size := _bytes(event)) < _LARGEST_IN_RING:
                self.ring[event.sequence] = event
                self._ring_sizes.append((event.sequence, size))
                self._ring_bytes += size
        while self._ring_bytes > _RING_BYTES:
            sequence, size = self._ring_sizes.popleft()
            del self.ring[sequence]
            self._ring_bytes -= size

    def sources(self, refs: Sequence[Ref]) -> Sources:
        """Only the thread's own are cached: another actor may delete any other at any time."""
        events = self.events(keys_of(SourceKind.EVENT, refs)).items()
        own = {(SourceKind.EVENT, sequence): e for sequence, e in events if not e.forgotten}
        return own | outside_sources(self._store, self._key.collection, refs)

    def passages(self, refs: Sequence[Ref]) -> list[Passage]:
        found = self.sources(refs)
        return [Passage.of(ref, source) for ref in refs if (source := found.get(ref.place))]

    def loaded(self) -> Loaded:
        """What a view starts with: all that is in memory."""
        return Loaded(self.headers.read, self.ring | self.uncommitted)

    def supplying(self, loaded: Loaded, step: Callable[..., T | Needed], *arguments: object) -> T:
        """Run a step that reads a view, and read from the store whatever it asks for."""
        while isinstance(result := step(*arguments), Needed):
            for sequence in result.headers:
                _ = self.headers[sequence - 1]
            loaded.events |= self.events(result.events)
            found = outside_sources(self._store, self._key.collection, result.outside)
            loaded.outside |= {ref.place: found.get(ref.place) for ref in result.outside}
        return result

    def find_all(self, event_ids: Sequence[str]) -> list[Event]:
        found = self._store.events_by_id(self._key, event_ids)
        if any(event.sequence > len(self.headers) for event in found):
            raise StaleError("Another process has just stored it.")
        return found

    def find(self, event_id: str) -> Event | None:
        return next(iter(self.find_all([event_id])), None)
