"""What session and shelves actors both do to search: make a query, and keep an index current."""

import time
from functools import cache

import numpy as np

from library_of_context.actors.embedding.calls import Model
from library_of_context.actors.embedding.client import Pending
from library_of_context.core.books import passes
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.plain import Json
from library_of_context.core.words import terms
from library_of_context.search.column import Array
from library_of_context.search.index import VERSION, Index, Query
from library_of_context.store.protocol import Store
from library_of_context.store.values import Cursor, Stretch

_SUBJECT_CHARS = 4000
_MOST_REMOVED = 0.25  # of a shelf's passages; until then they are masked, and it is not rebuilt
_CATALOG_BYTES = 300  # a book's metadata in memory, roughly


def query_for(subject: str, pending: Pending | None) -> Query:
    """`pending` is the subject's embedding."""
    words = terms(subject) or terms(subject, ignored=set())

    @cache
    def vector() -> Array | None:
        found = pending.result() if pending else None
        return np.frombuffer(found[0], np.float16).astype(np.float32) if found else None

    return Query(subject[:_SUBJECT_CHARS], words, time.time(), vector)


class CorpusIndex:
    """The index of one corpus, loaded at its first use and then kept in step with the store."""

    def __init__(self, store: Store, key: CorpusKey) -> None:
        self._store, self._key = store, key
        self._index: Index | None = None
        self._cursor = Cursor()
        self._removed: set[int] = set()
        self._catalogs: dict[int, Json] = {}
        self._catalogued = 0

    @property
    def held_bytes(self) -> int:
        held = self._index.held_bytes if self._index else 0
        return held + _CATALOG_BYTES * len(self._catalogs)

    def current(self, model: Model | None) -> Index:
        model_id, dimensions = (model.id, model.dimensions) if model else (0, 0)
        index, self._index = self._index, None  # so that a failure leaves no half of a change
        if index is not None and index.model == model_id:
            news = self._store.stretch_since(self._key, self._cursor, model_id)
            if news.cursor.erasures == self._cursor.erasures or self._mask_removed(index):
                _add(index, news, dimensions)
                self._index, self._cursor = index, news.cursor
                return index
        del index  # before the next one is built
        self._index = self._load(model_id, dimensions)
        return self._index

    def _load(self, model: int, dimensions: int) -> Index:
        index = Index(of_books=self._key.holds_books, model=model)
        self._cursor, segments = self._store.outline(self._key, VERSION)
        self._removed, self._catalogs, self._catalogued = set(), {}, 0
        index.reserve(segment.data for segment in segments if segment.data)
        for segment in segments:
            if segment.data:
                index.add_segment(segment.data)
            elif segment.first <= segment.last:
                _add(index, self._store.stretch(self._key, segment, model), dimensions)
        return index

    def _mask_removed(self, index: Index) -> bool:
        """Books are replaced too often to load their shelf again each time."""
        self._catalogs, self._catalogued = {}, 0
        if not self._key.holds_books:
            return False
        removed = index["key"][~index.mask(self._store.book_keys(self._key))]
        self._removed = set(removed.tolist())
        return len(removed) <= _MOST_REMOVED * len(index)

    def allowed(self, filters: Json | None) -> Array:
        """The passages that are still stored and pass the filters. Call `current` first."""
        assert self._index is not None
        allowed = ~self._index.mask(self._removed)
        if filters:
            new = self._store.catalogs(self._key, self._catalogued)
            self._catalogs.update((key, metadata) for key, metadata in new if metadata)
            self._catalogued = max((key for key, _ in new), default=self._catalogued)
            passing = [key for key, metadata in self._catalogs.items() if passes(metadata, filters)]
            allowed &= self._index.mask(passing)
        return allowed


def _add(index: Index, stretch: Stretch, dimensions: int) -> None:
    index.add(stretch.texts)
    index.add_vectors(stretch.vectors, dimensions)
