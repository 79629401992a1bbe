"""Erase events and threads, with everything that was made from them.

Any actor may do this for any thread. Its session, in this process or another, sees the erasure in
the store before its next operation.
"""

import math
from collections import Counter as Multiset
from collections.abc import Iterable, Iterator, Sequence

from library_of_context.actors.writer import Writes
from library_of_context.dialects.messages import emptied
from library_of_context.embedding.cache import VectorCache
from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import Event, copy_mark, id_fingerprint, record_id
from library_of_context.model.values import ThreadKey
from library_of_context.paging.records import decode_request
from library_of_context.recall.passages import to_embed
from library_of_context.store.retrying import retrying
from library_of_context.store.store import Store
from library_of_context.store.values import Seen, ThreadChanges
from library_of_context.store.writes import ChangeThread, EraseThread
from library_of_context.transcript.quotes import may_quote, quoted_ids, search_word

_READ_TOGETHER = 256  # events


class Eraser:
    """Each `erase` method commits. `finish` then clears the last traces of all that they erased."""

    def __init__(self, store: Store, writer: Writes, cache: VectorCache) -> None:
        self._store, self._writer, self._cache = store, writer, cache

    def _thread(self, key: ThreadKey) -> ThreadChanges:
        return self._store.changes(key, Seen()) or ThreadChanges()

    def uncache(self, books: Iterable[Book] = (), events: Iterable[Event] = ()) -> None:
        texts = [part for book in books for part in to_embed(book.text, role="")]
        texts += [part for event in events for part in to_embed(event.content, event.role)]
        self._cache.erase(texts)

    def finish(self) -> None:
        self._writer.scrub()

    def erase_event(self, key: ThreadKey, event_id: str) -> bool:
        """It keeps its place as an empty shell, so that calls and results still pair."""

        def attempt() -> tuple[ThreadChanges, list[Event]]:
            thread = self._thread(key)
            if found := self._store.events_by_id(key, [event_id]):
                found += self._copies(key, event_id)
                self._erase_events(key, thread.version, found)
            return thread, found

        thread, found = retrying(attempt)
        for event in found:
            record = record_id(key.session_id, event.sequence)
            self._erase_quotes(CorpusKey.of_thread(key), {event.event_id})
            self._erase_quotes(_widest_corpus(key, thread), {record})
        return bool(found)

    def _copies(self, key: ThreadKey, event_id: str) -> list[Event]:
        """A hook and the proxy may each have stored it in their own form."""
        mark = copy_mark(event_id)
        sequences = [sequence for alias, sequence in self._store.aliases(key) if alias == mark]
        return self._store.events(key, sequences) if sequences else []

    def _erase_events(self, key: ThreadKey, version: int, events: Sequence[Event]) -> None:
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

    def _erase_quotes(self, corpus: CorpusKey, ids: set[str]) -> None:
        """The results of our own tools repeat what they found. The ids share their search word."""

        def attempt() -> None:
            quoting: dict[ThreadKey, list[str]] = {}
            for key, event in self._store.results_holding(corpus, search_word(min(ids))):
                if ids & quoted_ids(event):
                    quoting.setdefault(key, []).append(event.event_id)
            for key, event_ids in quoting.items():
                version = self._thread(key).version
                self._erase_events(key, version, self._store.events_by_id(key, event_ids))

        retrying(attempt)

    def _every_event(self, key: ThreadKey, length: int) -> Iterator[list[Event]]:
        for first in range(1, length + 1, _READ_TOGETHER):
            yield self._store.events(key, list(range(first, first + _READ_TOGETHER)))

    def erase_thread(
        self, key: ThreadKey, *, with_its_user: bool = False, unless_active_since: float = math.inf
    ) -> bool:
        """False if nothing was erased. `with_its_user` says that their other threads go too."""

        def attempt() -> tuple[ThreadChanges, list[Book]] | None:
            thread = self._thread(key)
            tombstones = Multiset(self._store.tombstones(key))
            tombstones.update({fingerprint for fingerprint, _ in self._store.aliases(key)})
            for events in self._every_event(key, thread.length):
                if any(min(e.occurred_at, e.created_at) >= unless_active_since for e in events):
                    return None
                for event in events:
                    tombstones.update((event.fingerprint, id_fingerprint(event.event_id)))
                self.uncache(events=events)
            return thread, self._writer.commit(
                EraseThread(key, thread.version, tuple(tombstones.items()))
            )

        if (erased := retrying(attempt)) is None:
            return False
        thread, books = erased
        self.uncache(books)
        if thread.user_id is not None and thread.length and not with_its_user:
            records = {record_id(key.session_id, s) for s in range(1, thread.length + 1)}
            self._erase_quotes(_widest_corpus(key, thread), records)
        return bool(thread.length or books)


def _widest_corpus(key: ThreadKey, thread: ThreadChanges) -> CorpusKey:
    if thread.user_id is None:
        return CorpusKey.of_thread(key)
    return CorpusKey.of_user(key.collection, thread.user_id)
