"""The indexes of users' corpora, lent to one session at a time.

A person opens many short chats. If each session loaded its own index of their past, every new chat
would start slowly.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from library_of_context.model.corpus import CorpusKey
from library_of_context.store.store import Store

if TYPE_CHECKING:  # it brings in NumPy, which a hook that only records can spare
    from library_of_context.actors.search.corpus_index import CorpusIndex

_OVERHEAD_BYTES = 20_000  # of an index that holds next to nothing


class UserIndexes:
    def __init__(self, store: Store, index_bytes: int) -> None:
        self._store, self._index_bytes, self._lock = store, index_bytes, threading.Lock()
        self._idle: dict[CorpusKey, tuple[CorpusIndex, int]] = {}  # least recently used first
        self.held_bytes = 0

    @contextmanager
    def borrowed(self, key: CorpusKey) -> Iterator["CorpusIndex"]:
        """If another chat of the same user has it just now, a second one is loaded."""
        from library_of_context.actors.search.corpus_index import CorpusIndex

        with self._lock:
            index = self._take(key) or CorpusIndex(self._store, key, self._index_bytes)
        yield index
        with self._lock:
            self._take(key)
            self._idle[key] = index, (size := index.held_bytes + _OVERHEAD_BYTES)
            self.held_bytes += size

    def _take(self, key: CorpusKey) -> "CorpusIndex | None":
        index, size = self._idle.pop(key, (None, 0))
        self.held_bytes -= size
        return index

    def sweep(self, excess_bytes: int) -> int:
        """Drop the least recently used, but for the last, until that many bytes are free."""
        with self._lock:
            before = self.held_bytes
            while len(self._idle) > 1 and before - self.held_bytes < excess_bytes:
                self._take(next(iter(self._idle)))
            return excess_bytes - (before - self.held_bytes)
