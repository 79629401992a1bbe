"""The passages of one thread or shelf: their words, their vectors and what ranking needs."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from library_of_context.core.passages import passages
from library_of_context.search.column import Array, Column
from library_of_context.search.priors import Priors
from library_of_context.search.vector_index import VectorIndex
from library_of_context.search.word_index import WordIndex

_COLUMNS = {
    "key": np.int64,
    "start": np.int32,
    "end": np.int32,
    "day": np.int32,
    "at": np.float64,
    "importance": np.float32,
    "prior": np.float32,
    "vector": np.int32,  # a row of the vector index, or -1
}


class Text(NamedTuple):
    key: int  # higher than every key before it
    text: str
    day: int
    importance: float
    at: float


@dataclass(frozen=True)
class Query:
    subject: str
    terms: list[str]
    now: float
    # It may wait for the embedder, so it is called after the words have been matched.
    vector: Callable[[], Array | None] = lambda: None


class Index:
    def __init__(self, *, of_books: bool) -> None:
        self._of_books = of_books
        self._columns = {name: Column(kind) for name, kind in _COLUMNS.items()}
        self._priors = Priors()
        self.words = WordIndex()
        self.vectors: VectorIndex | None = None
        self.last_key = self.last_vector = 0

    def __len__(self) -> int:
        return len(self["key"])

    def __getitem__(self, column: str) -> Array:
        return self._columns[column].values

    @property
    def held_bytes(self) -> int:
        return (
            100 * len(self)
            + self.words.held_bytes
            + (self.vectors.held_bytes if self.vectors else 0)
        )

    def add(self, texts: Iterable[Text]) -> None:
        rows: list[tuple[float, ...]] = []

        def split() -> Iterator[str]:
            for key, text, day, importance, at in texts:
                self.last_key = key
                spans = passages(text)
                priors = (
                    [0.0] * len(spans) if self._of_books else self._priors.of(text, at, len(spans))
                )
                for (start, end), prior in zip(spans, priors, strict=True):
                    rows.append((key, start, end, day, at, importance, prior, -1))
                    yield text[start:end]

        self.words.add(len(self), split())
        for column, values in zip(self._columns.values(), zip(*rows, strict=True), strict=False):
            column.extend(values)

    def add_vectors(self, stored: Iterable[tuple[int, bytes]], width: int) -> None:
        """Each key's vectors, `width` bytes apiece. A key that has some already is skipped."""
        self.vectors = self.vectors or VectorIndex(width // 2)
        if not (rows := list(stored)):
            return
        keys = [key for key, _ in rows]
        firsts, lasts = (
            np.searchsorted(self["key"], keys, side).tolist() for side in ("left", "right")
        )
        places, row, new = self["vector"], len(self.vectors), []
        for (_, data), first, last in zip(rows, firsts, lasts, strict=True):
            if data and first < last and places[first] < 0:
                count = len(data) // width
                if count == 1 and not self._of_books:
                    places[first:last] = row
                else:
                    places[first : first + count] = range(row, row + count)
                row += count
                new.append(data)
        if new:
            self.vectors.add(b"".join(new))

    def mask(self, keys: Collection[int]) -> Array:
        """True for the passages of these keys."""
        edges = np.zeros(len(self) + 1, np.int8)
        wanted = np.fromiter(keys, np.int64, len(keys))
        first, last = (np.searchsorted(self["key"], wanted, side) for side in ("left", "right"))
        edges[first[first < last]] += 1
        edges[last[first < last]] -= 1
        return np.cumsum(edges[:-1], dtype=np.int8).view(bool)
