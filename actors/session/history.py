"""A thread's events: a few facts on each in memory, the recent ring, and the one way to append."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from library_of_context.actors.services import Services
from library_of_context.actors.writer import Write
from library_of_context.core.alignment import Fact
from library_of_context.core.books import Book, Shelf
from library_of_context.core.counting import MESSAGE_FRAME
from library_of_context.core.events import Event, ThreadState, spread
from library_of_context.core.values import INSTRUCTION_ROLES, ContextWatermarks, ThreadKey
from library_of_context.search.tokenizers import counter
from library_of_context.store import books, events, outbox, requests
from library_of_context.store.database import Db

_RING_BYTES = 4 * 2**20
_FACT_BYTES = 200


def _bytes(event: Event) -> int:
    if event.native is None:
        return 400 + len(event.content)
    return 800 + 2 * len(event.content) + len(msgspec.json.encode(event.native))


def _fact(event: Event) -> Fact:
    native = event.dialect is not None
    return Fact(event.role, event.parent, event.fingerprint, native, event.forgotten, event.tokens)


class History:
    def __init__(self, services: Services, key: ThreadKey) -> None:
        self.services, self.key = services, key
        self._catch_up()  # with an earlier actor's last writes
        with services.readers() as db, db:
            self.id = events.thread_id(db, key) or 0  # 0 until something is stored
            self.facts = events.facts(db, self.id)
            self.state = events.state(db, self.id)
            self.protected = {event.sequence: event for event in events.protected(db, self.id)}
            self.last_request = requests.last(db, self.id)
        self.path = self.state.sequences(len(self.facts))
        self.abandoned = set(spread(self.state.abandoned))
        self.ring: dict[int, Event] = {}  # the events last written or read
        self._ring_sizes: deque[tuple[int, int]] = deque()
        self._ring_bytes = self._counted = self._tokens = 0
        self.written_marks: ContextWatermarks | None = None  # as of this operation's write

    def _catch_up(self) -> None:
        """Wait for the writes that nobody waited for, such as a prompt's record."""
        self.services.writer.ask(Write(lambda _: None, durable=False))

    def aliases(self) -> list[tuple[int, int]]:
        self._catch_up()
        with self.services.readers() as db:
            return events.aliases(db, self.id)

    @property
    def held_bytes(self) -> int:
        return self._ring_bytes + _FACT_BYTES * len(self.facts)

    def events(self, sequences: Sequence[int]) -> dict[int, Event]:
        ring = self.ring
        found = {sequence: ring[sequence] for sequence in sequences if sequence in ring}
        if missing := [sequence for sequence in sequences if sequence not in found]:
            with self.services.readers() as db:
                loaded = events.by_sequence(db, self.id, missing)
            self._hold(loaded)
            found |= {event.sequence: event for event in loaded}
        return found

    def _hold(self, some: Iterable[Event]) -> None:
        for event in some:
            if (size := _bytes(event)) < _RING_BYTES // 4:
                self.ring[event.sequence] = event
                self._ring_sizes.append((event.sequence, size))
                self._ring_bytes += size
        while self._ring_bytes > _RING_BYTES:
            sequence, size = self._ring_sizes.popleft()
            del self.ring[sequence]
            self._ring_bytes -= size

    def books(self, keys: Sequence[int]) -> dict[int, Book]:
        if not keys:
            return {}
        with self.services.readers() as db:
            return {book.key: book for book in books.by_key(db, keys, time.time())}

    def stocked(self, shelves: Sequence[Shelf]) -> list[Shelf]:
        """Those of the shelves that have ever held a book."""
        with self.services.readers() as db:
            return [shelf for shelf in shelves if books.shelf_id(db, self.key.collection, shelf)]

    def find(self, event_id: str) -> Event | None:
        with self.services.readers() as db:
            return events.by_id(db, self.id, event_id)

    def watermarks(self) -> ContextWatermarks:
        if self.written_marks:
            return self.written_marks
        with self.services.readers() as db:
            return outbox.watermarks(db, self.id, len(self.facts))

    def tokens(self) -> int:
        """What sending the whole conversation would take."""
        for sequence in self.path[self._counted :]:
            known = self.facts[sequence - 1].tokens
            size = counter()(self.events([sequence])[sequence].content) if known is None else known
            self._tokens += MESSAGE_FRAME + size
        self._counted = len(self.path)
        return self._tokens

    @cached_property
    def known(self) -> dict[int, set[int]]:
        """For each fingerprint, the events that have it or that we have sent in that form."""
        pairs = self.aliases()
        known: dict[int, set[int]] = {}
        for print_, sequence in (
            *pairs,
            *((f.fingerprint, s) for s, f in enumerate(self.facts, 1)),
        ):
            known.setdefault(print_, set()).add(sequence)
        return known

    def learn(self, pairs: Iterable[tuple[int, int]]) -> None:
        if "known" in vars(self):
            for print_, sequence in pairs:
                self.known.setdefault(print_, set()).add(sequence)

    def last_turn(self) -> int:
        """The parent of an event that is appended now."""
        turns = (s for s in reversed(self.path) if self.facts[s - 1].role not in INSTRUCTION_ROLES)
        return next(turns, 0)

    def numbered(self, drafts: Iterable[Event]) -> list[Event]:
        """Give drafts their sequences, and ids that are short, as models have to read them."""
        now = time.time()
        return [
            replace(
                draft,
                sequence=sequence,
                event_id=draft.event_id or f"{sequence}-{draft.fingerprint & 0xFFFF:04x}",
                created_at=draft.created_at or now,
            )
            for sequence, draft in enumerate(drafts, len(self.facts) + 1)
        ]

    def append(
        self,
        new: Sequence[Event] = (),
        state: ThreadState | None = None,
        also: Callable[[Db, int], Any] | None = None,
    ) -> None:
        """Commit numbered events, a new state and anything else in one durable transaction."""
        state = state or self.state
        if not new and not also and state == self.state:
            return

        def change(db: Db) -> tuple[int, ContextWatermarks]:
            thread = self.id or events.ensure_thread(db, self.key)
            events.append(db, thread, new)
            if state != self.state:
                events.save_state(db, thread, state)
            if also:
                also(db, thread)
            return thread, outbox.watermarks(db, thread, len(self.facts) + len(new))

        self.id, self.written_marks = self.services.write(change)
        self.facts += map(_fact, new)
        self._hold(new)
        self.learn((event.fingerprint, event.sequence) for event in new)
        self.protected |= {e.sequence: e for e in new if e.protected and not e.released}
        if (state.path, state.through) == (self.state.path, self.state.through):
            self.path += (event.sequence for event in new)
        else:
            self.path = state.sequences(len(self.facts))
            self._counted = self._tokens = 0
        if state.abandoned != self.state.abandoned:
            self.abandoned = set(spread(state.abandoned))
        self.state = state
