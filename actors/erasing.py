"""Erase events and threads, with everything that was made from them.

Any actor may do this for any thread. Its session, in this process or another, sees the erasure in
the store before its next operation.
"""

import math
import time
from collections import Counter as Multiset
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from library_of_context.actors.writer import Writes
from library_of_context.dialects.messages import emptied
from library_of_context.embedding.cache import VectorCache
from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import Event, copy_mark, id_fingerprint
from library_of_context.model.limits import REPLY_SECONDS
from library_of_context.model.values import ThreadKey
from library_of_context.paging.records import decode_request
from library_of_context.recall.passages import to_embed
from library_of_context.store.retrying import retrying
from library_of_context.store.store import Store
from library_of_context.store.values import Seen, ThreadChanges
from library_of_context.store.writes import ChangeThread, EraseThread
from library_of_context.transcript.quotes import may_quote

_READ_TOGETHER = 256  # events


def _awaits_a_reply(thread: ThreadChanges) -> bool:
    """Whether a request has been built of late, and nothing has been stored since."""
    if not thread.last_request:
        return False
    last = decode_request(thread.last_request)
    return last.path == thread.state.runs(thread.length) and last.at > time.time() - REPLY_SECONDS


class Eraser:
    """Each `erase` method commits. `finish` then erases what was made from those texts."""

    def __init__(self, store: Store, writer: Writes, cache: VectorCache) -> None:
        self._store, self._writer, self._cache = store, writer, cache

    def _thread(self, key: ThreadKey) -> ThreadChanges:
        return self._store.changes(key, Seen()) or ThreadChanges()

    def uncache(self, books: Iterable[Book] = (), events: Iterable[Event] = ()) -> None:
        texts = [part for book in books for part in to_embed(book.text, role="")]
        texts += [part for event in events for part in to_embed(event.content, event.role)]
        self._cache.erase(texts)

    def finish(self) -> None:
        while due := self._store.due_for_erasure(_READ_TOGETHER):
            for key in dict.fromkeys(key for key, _ in due):
                retrying(partial(self._erase_due, key))
        self._writer.scrub()

    def _erase_due(self, key: ThreadKey) -> None:
        version = self._thread(key).version  # first, so that what is read next is not out of date
        due = {s for thread, s in self._store.due_for_erasure(_READ_TOGETHER) if thread == key}
        self._erase_events(key, version, self._store.events(key, sorted(due)))

    def erase_events(self, key: ThreadKey, find: Callable[[], Sequence[Event]]) -> int:
        """Each keeps its place as an empty shell, so that calls and results still pair.

        `find` reads them, and is called again if the thread changes meanwhile.
        """

        def attempt() -> int:
            version = self._thread(key).version
            self._erase_events(key, version, found := find())
            return len(found)

        return retrying(attempt)

    def _copies(self, key: ThreadKey, events: Sequence[Event]) -> list[Event]:
        """A hook and the proxy may each have stored one message in their own form."""
        marks = {copy_mark(event.event_id) for event in events}
        sequences = [sequence for alias, sequence in self._store.aliases(key) if alias in marks]
        return self._store.events(key, sequences) if sequences else []

    def _erase_events(self, key: ThreadKey, version: int, events: Sequence[Event]) -> None:
        if not events:
            return
        events = list({e.sequence: e for e in (*events, *self._copies(key, events))}.values())
        shells = tuple(emptied(event) for event in events)
        kept = self._unquoting_system_texts(key, events)
        committed = self._writer.commit(ChangeThread(key, version, erased=shells, kept_system=kept))
        self.uncache(committed.erased_books, events)

    def _unquoting_system_texts(self, key: ThreadKey, events: Sequence[Event]) -> tuple[int, ...]:
        """Their hashes. Any other, even one that is stored after this has looked, is erased."""
        if not (texts := self._store.system_texts(key)):
            return ()
        first_sent: dict[int, float] = {}
        for _, record in self._store.requests(key):
            request = decode_request(record)
            for code in texts.keys() & request.system:
                first_sent.setdefault(code, request.at)
            if len(first_sent) == len(texts):
                break
        return tuple(set(texts).difference(*(may_quote(e, texts, first_sent) for e in events)))

    def erase_older(self, key: ThreadKey, at: float) -> int:
        """The events from before that time, which it counts.

        A thread with no others goes whole, unless it has books or must stay private.
        """
        shelf = CorpusKey(key.collection, "thread", key.session_id)
        if not (self._thread(key).state.private or self._store.book_keys(shelf)):
            count = len(self._store.older(key, at))
            if self.erase_thread(key, unless_active_since=at):
                return count

        def still_old(sequences: list[int]) -> list[Event]:
            events = self._store.events(key, sequences)
            return [e for e in events if min(e.occurred_at, e.created_at) < at and not e.forgotten]

        old = self._store.older(key, at)
        parts = (old[i : i + _READ_TOGETHER] for i in range(0, len(old), _READ_TOGETHER))
        return sum(self.erase_events(key, partial(still_old, part)) for part in parts)

    def _is_active(self, key: ThreadKey, thread: ThreadChanges, since: float) -> bool:
        """It reads from the newest event back, so an active thread is known at once."""
        for last in range(thread.length, 0, -_READ_TOGETHER):
            events = self._store.events(key, [*range(last - _READ_TOGETHER + 1, last + 1)])
            if any(min(event.occurred_at, event.created_at) >= since for event in events):
                return True
        return False

    def _every_event(self, key: ThreadKey, length: int) -> Iterator[list[Event]]:
        for first in range(1, length + 1, _READ_TOGETHER):
            yield self._store.events(key, list(range(first, first + _READ_TOGETHER)))

    def erase_thread(self, key: ThreadKey, *, unless_active_since: float = math.inf) -> bool:
        """False if nothing was erased."""

        def attempt() -> tuple[ThreadChanges, list[Book]] | None:
            thread = self._thread(key)
            if unless_active_since < math.inf and self._is_active(key, thread, unless_active_since):
                return None
            tombstones = Multiset(self._store.tombstones(key))
            tombstones.update({fingerprint for fingerprint, _ in self._store.aliases(key)})
            for events in self._every_event(key, thread.length):
                for event in events:
                    tombstones.update((event.fingerprint, id_fingerprint(event.event_id)))
                self.uncache(events=events)
            return thread, self._writer.commit(
                EraseThread(key, thread.version, tuple(tombstones.items()), _awaits_a_reply(thread))
            )

        if (erased := retrying(attempt)) is None:
            return False
        thread, books = erased
        self.uncache(books)
        return bool(thread.length or books)
