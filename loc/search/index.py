"""The passages of one corpus: their words, their vectors and what ranking needs.

An index grows by texts, or by segments. A segment is the index of about a thousand texts as one
immutable blob, which the store keeps so that waking a long thread does not read its text again.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from library_of_context.core.corpus import Text
from library_of_context.core.passages import passages
from library_of_context.search.column import Array, Column
from library_of_context.search.postings import Postings, run_of
from library_of_context.search.priors import Priors
from library_of_context.search.vector_index import VectorIndex, quantised

# Raise it with any change to what a segment holds: passages, words, stems, priors or columns.
# Segments of an earlier version are then built again.
VERSION = 1

_ROW = np.dtype(
    [
        ("key", "<i8"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("day", "<i4"),
        ("at", "<f8"),
        ("importance", "<f4"),
        ("prior", "<f4"),
        ("origin", "<u4"),  # see `origin_code`
        ("expires_at", "<f8"),
        ("vector", "<i4"),  # a row of the vector index, or -1
    ]
)


def origin_code(session_id: str) -> int:
    return zlib.crc32(session_id.encode())


class _Segment(msgspec.Struct, array_like=True):
    rows: memoryview
    postings: memoryview
    vectors: memoryview
    dimensions: int
    model: int


_decode = msgspec.msgpack.Decoder(_Segment).decode


@dataclass(frozen=True)
class Query:
    subject: str
    terms: list[str]
    now: float
    # It may wait for the embedder, so it is called after the words have been matched.
    vector: Callable[[], Array | None] = lambda: None


class Index:
    def __init__(self, *, of_books: bool, model: int = 0) -> None:
        """It holds the vectors of one model, so that two never meet."""
        self._of_books, self.model = of_books, model
        self._columns = {name: Column(_ROW[name]) for name in _ROW.names or ()}
        self._priors = Priors()
        self.words = Postings()
        self.vectors: VectorIndex | None = None
        self.last_key = self.last_vector = 0

    def __len__(self) -> int:
        return len(self["key"])

    def __getitem__(self, column: str) -> Array:
        return self._columns[column].values

    @property
    def held_bytes(self) -> int:
        vectors = self.vectors.held_bytes if self.vectors else 0
        return _ROW.itemsize * len(self) + self.words.held_bytes + vectors

    def _vector_index(self, dimensions: int) -> VectorIndex:
        if self.vectors is None:
            self.vectors = VectorIndex(dimensions)
        return self.vectors

    def _add_rows(self, rows: Array, run: Array) -> None:
        self.words.add_run(len(self), run)
        for name, column in self._columns.items():
            column.extend(rows[name])

    def _read(self, texts: Iterable[Text]) -> tuple[Array, Array]:
        """The rows and the postings of these texts."""
        rows, pieces = [], []
        for text in texts:
            spans = passages(text.text)
            priors = [0.0] * len(spans)
            if not self._of_books:
                priors = self._priors.of(text.text, text.at, len(spans))
            about = text.day, text.at, text.importance
            limits = origin_code(text.origin), text.expires_at or np.inf
            for (start, end), prior in zip(spans, priors, strict=True):
                rows.append((text.key, start, end, *about, prior, *limits, -1))
                pieces.append(text.text[start:end])
        return np.array(rows, _ROW), run_of(pieces)

    def add(self, texts: Sequence[Text]) -> None:
        """Their keys are higher than every key before them."""
        if texts:
            self._add_rows(*self._read(texts))
            self.last_key = texts[-1].key

    def add_vectors(self, stored: Sequence[tuple[int, bytes]], dimensions: int) -> None:
        """Each key's vectors, as float16. A key that has some already is skipped."""
        if not stored:
            return
        vectors = self._vector_index(dimensions)
        keys = [key for key, _ in stored]
        firsts, lasts = (
            np.searchsorted(self["key"], keys, side).tolist() for side in ("left", "right")
        )
        places, row, new = self["vector"], len(vectors), []
        for (_, data), first, last in zip(stored, firsts, lasts, strict=True):
            if data and first < last and places[first] < 0:
                count = len(data) // (2 * dimensions)
                if count == 1 and not self._of_books:
                    places[first:last] = row
                else:
                    places[first : first + count] = range(row, row + count)
                row += count
                new.append(data)
        if new:
            wide = np.frombuffer(b"".join(new), np.float16).reshape(-1, dimensions)
            vectors.add(quantised(wide))

    def seal(
        self, texts: Sequence[Text], vectors: Sequence[tuple[int, bytes]], dimensions: int
    ) -> bytes:
        """Fill an empty index, and return it as a segment."""
        rows, run = self._read(texts)
        self._add_rows(rows, run)
        self.add_vectors(vectors, dimensions)
        rows["vector"] = self["vector"]
        held = self.vectors.values.tobytes() if self.vectors else b""
        parts = memoryview(rows.tobytes()), memoryview(run.tobytes()), memoryview(held)
        return msgspec.msgpack.encode(_Segment(*parts, dimensions, self.model))

    def reserve(self, segments: Iterable[bytes]) -> None:
        """Make room for these, so that adding them one by one copies each only once."""
        opened = list(map(_decode, segments))
        self.words.reserve(sum(len(segment.postings) for segment in opened) // 8)
        for column in self._columns.values():
            column.reserve(sum(len(segment.rows) for segment in opened) // _ROW.itemsize)
        if ours := [s for s in opened if s.model == self.model and s.vectors]:
            size = ours[0].dimensions
            self._vector_index(size).reserve(sum(len(s.vectors) for s in ours) // size)

    def add_segment(self, data: bytes) -> None:
        segment = _decode(data)
        rows = np.frombuffer(segment.rows, _ROW).copy()
        if segment.model == self.model and segment.vectors:
            vectors = self._vector_index(segment.dimensions)
            rows["vector"] += len(vectors) * (rows["vector"] >= 0)
            vectors.add(np.frombuffer(segment.vectors, np.int8).reshape(-1, segment.dimensions))
        else:
            rows["vector"] = -1
        self._add_rows(rows, np.frombuffer(segment.postings, np.uint64))

    def mask(self, keys: Collection[int]) -> Array:
        """True for the passages of these keys."""
        edges = np.zeros(len(self) + 1, np.int8)
        wanted = np.fromiter(keys, np.int64, len(keys))
        first, last = (np.searchsorted(self["key"], wanted, side) for side in ("left", "right"))
        edges[first[first < last]] += 1
        edges[last[first < last]] -= 1
        return np.cumsum(edges[:-1], dtype=np.int8).view(bool)
