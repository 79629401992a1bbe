"""An index that its actor keeps in step with the store."""

from contextlib import suppress

import numpy as np

from library_of_context.actors.embedding.calls import Model
from library_of_context.actors.sealing import seal_unbuilt
from library_of_context.actors.writer import Writes
from library_of_context.model.books import passes
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import StorageError
from library_of_context.model.plain import Json
from library_of_context.recall.column import Array
from library_of_context.recall.index import VERSION, Index
from library_of_context.store.store import Store
from library_of_context.store.values import Cursor, Outline, TextRange

_MOST_REMOVED = 0.25  # of a shelf's passages; until then they are masked, and it is not rebuilt
_CATALOG_BYTES = 300  # a book's metadata in memory, roughly


class CorpusIndex:
    """The index of one corpus, loaded at its first use and then kept in step with the store."""

    def __init__(self, store: Store, writer: Writes, key: CorpusKey, most_bytes: int) -> None:
        """Past `most_bytes`, the index keeps only the signs of its vectors."""
        self._store, self._writer, self._key, self._most_bytes = store, writer, key, most_bytes
        self._index: Index | None = None
        self._cursor = Cursor()
        self._removed: set[int] = set()
        self._catalogs: dict[int, Json] = {}
        self._catalogued = self._index_bytes = 0
        self._complete_through = 0  # the texts up to this key are known to have their vectors

    @property
    def held_bytes(self) -> int:
        return self._index_bytes + _CATALOG_BYTES * len(self._catalogs)

    def drop(self) -> None:
        self._index, self._index_bytes = None, 0

    def current(self, model: Model | None) -> Index:
        """With every text and vector that the store has."""
        model_id, dimensions = (model.id, model.dimensions) if model else (0, 0)
        index, self._index = self._index, None  # so that a failure leaves no half of a change
        if index is None or index.model != model_id or not self._catch_up(index, dimensions):
            del index  # before the next one is built
            index = self._load(model_id, dimensions)
        self._index = index
        return index

    def complete_through(self, model: Model | None, key: int) -> Index | None:
        """The index as it is, if it has every text and vector as far as that key.

        A turn has no use for the events that its request shows anyway. So they are not added one
        by one, but all together at the next cut, which takes a third of the time.
        """
        index = self._index
        if (
            index is None
            or index.model != (model.id if model else 0)
            or key > self._cursor.last_key
        ):
            return None
        if key > self._complete_through and (not index.model or index.has_all_vectors(key)):
            self._complete_through = key
        return index if key <= self._complete_through else None

    def _catch_up(self, index: Index, dimensions: int) -> bool:
        """False if so much was erased that the index must be loaded again."""
        news = self._store.texts_since(self._key, self._cursor, index.model)
        if news.cursor.erasures != self._cursor.erasures and not self._mask_removed(index):
            return False
        _add(index, news, dimensions)
        self._make_fit(index)
        self._cursor = news.cursor
        return True

    def _load(self, model: int, dimensions: int) -> Index:
        index = Index(of_books=self._key.holds_books, model=model)
        self._removed, self._catalogs = set(), {}
        self._catalogued = self._complete_through = 0
        outline = self._outline(after=0)
        start = outline.cursor  # whatever is erased or embedded after this is news
        while True:
            for segment in outline.segments:
                if segment.data:
                    index.add_segment(segment.data)
                elif segment.first <= segment.last:
                    _add(index, self._store.texts_in(self._key, segment, model), dimensions)
            self._make_fit(index)
            if outline.is_last:
                self._cursor = start._replace(last_key=outline.cursor.last_key)
                return index
            outline = self._outline(after=outline.segments[-1].last)

    def _outline(self, after: int) -> Outline:
        """The indexer builds a segment only once it has its vectors, which may take minutes.

        We must index its texts now in any case, so we store it for whoever loads them next.
        """
        outline = self._store.outline(self._key, VERSION, after)
        if not outline.unbuilt:
            return outline
        with suppress(StorageError):  # a search must still work when the disk is full
            seal_unbuilt(self._store, self._writer, self._key, outline)
        return self._store.outline(self._key, VERSION, after)

    def _make_fit(self, index: Index) -> None:
        if index.held_bytes > self._most_bytes:
            index.keep_signs_only()
        self._index_bytes = index.held_bytes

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
        index = self._index
        allowed = ~index.mask(self._removed) if self._removed else np.ones(len(index), bool)
        if filters:
            new = self._store.catalogs(self._key, self._catalogued)
            self._catalogs.update((key, metadata) for key, metadata in new if metadata)
            self._catalogued = max((key for key, _ in new), default=self._catalogued)
            passing = [key for key, metadata in self._catalogs.items() if passes(metadata, filters)]
            allowed &= index.mask(passing)
        return allowed


def _add(index: Index, texts: TextRange, dimensions: int) -> None:
    index.add(texts.texts)
    index.add_vectors(texts.vectors, dimensions)
