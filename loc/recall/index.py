"""The passages of one corpus: their words, their vectors and what ranking needs.

An index grows by texts, or by segments. A segment is the index of some hundreds of texts as one
immutable blob, which the store keeps so that waking a long thread does not read its text again.
"""

import zlib
from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np

from library_of_context.model.corpus import Text
from library_of_context.recall.column import Array
from library_of_context.recall.postings import Postings, Run, codes_of
from library_of_context.recall.table import PackedTable, Table
from library_of_context.recall.traits import Trait, described
from library_of_context.zstd import zstd

# Raise it with any change to what a segment holds: passages, words, stems, traits or columns.
# Segments of an earlier version are then built again.
VERSION = 8

_ROW = np.dtype(
    [
        ("key", "<i8"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("bytes", "<i4"),  # which tell its tokens in any script better than characters do
        ("day", "<i4"),
        ("at", "<f8"),
        ("importance", "<f4"),
        ("traits", "u1"),  # see `Trait`
        ("length", "<i4"),  # of the whole text
        ("sequence", "<i4"),  # of a user's event, in its own thread
        ("origin", "<u4"),  # see `origin_code`
        ("hidden", "?"),
        ("expires_at", "<f8"),
        ("vector", "<i4"),  # a row of the vector index, or -1
    ]
)
# Such a passage has no vector, as that of its event stands for the user's own words.
_WRAPPER = int(Trait.WRAPPER)


def origin_code(session_id: str) -> int:
    return zlib.crc32(session_id.encode())


class _Tables(msgspec.Struct, array_like=True):
    passages: PackedTable
    postings: Run


class _Segment(msgspec.Struct, array_like=True):
    tables: memoryview  # compressed, which halves them; vectors would gain nothing
    vectors: memoryview  # those of each text, as the store has them
    dimensions: int
    model: int


_decode = msgspec.msgpack.Decoder(_Segment).decode
_decode_tables = msgspec.msgpack.Decoder(_Tables).decode


def _matrix(data: bytes | memoryview, dimensions: int) -> Array:
    return np.frombuffer(data, np.int8).reshape(-1, dimensions)


class Index(Table):
    """Its rows are the passages."""

    def __init__(self, *, of_books: bool, model: int = 0) -> None:
        """It holds the vectors of one model, so that two never meet."""
        super().__init__(_ROW)
        self.of_books, self.model = of_books, model
        self.words = Postings()

    @property
    def held_bytes(self) -> int:
        return super().held_bytes + self.words.held_bytes

    def _read(self, texts: Iterable[Text]) -> Run:
        """Add the rows of these texts, and return their postings."""
        rows: list[tuple[float, ...]] = []
        codes = []
        for text in texts:
            about = text.day, text.at, text.importance
            limits = text.sequence, origin_code(text.origin), text.hidden, text.expires_at or np.inf
            for start, end, *traits in described(text.text, text.role, is_book=self.of_books):
                passage = text.text[start:end]
                size = len(passage.encode(errors="replace"))
                rows.append((text.key, start, end, size, *about, *traits, *limits, -1))
                codes.append(codes_of(f"{text.speaker} {passage}"))
        run = Run.of(codes)
        self.words.add(len(self), run)
        self.extend(np.array(rows, _ROW))
        return run

    def add(self, texts: Sequence[Text]) -> None:
        """Their keys are higher than every key before them."""
        if texts:
            self._read(texts)

    def add_vectors(self, stored: Sequence[tuple[int, bytes]], dimensions: int) -> list[int]:
        """Each key's int8 vectors, in the order of `to_embed`. What has one already is skipped.

        Only an event's first is used; release 2 stored more. Returns which of them all were taken.
        """
        if not stored:
            return []
        edges = (edge.tolist() for edge in self.rows_of([key for key, _ in stored]))
        found: list[tuple[list[int], int]] = []
        own, traits = range(0), self["traits"]
        for (_, data), first, last in zip(stored, *edges, strict=True):
            own = range(own.stop, own.stop + len(data) // dimensions)
            if self.of_books:
                found += zip(([row] for row in range(first, last)), own, strict=False)
            elif own:
                found.append(
                    ([row for row in range(first, last) if traits[row] != _WRAPPER], own[0])
                )
        return self.attach(found, _matrix(b"".join(data for _, data in stored), dimensions))

    def seal(
        self, texts: Sequence[Text], vectors: Sequence[tuple[int, bytes]], dimensions: int
    ) -> bytes:
        """Fill an empty index, and return it as a segment."""
        postings, vectors = self._read(texts), sorted(vectors)
        part = self.part(self.add_vectors(vectors, dimensions))
        joined = memoryview(b"".join(data for _, data in vectors))
        tables = memoryview(zstd.compress(msgspec.msgpack.encode(_Tables(part, postings))))
        return msgspec.msgpack.encode(_Segment(tables, joined, dimensions, self.model))

    def add_segment(self, data: bytes) -> None:
        segment = _decode(data)
        tables = _decode_tables(zstd.decompress(segment.tables))
        self.words.add(len(self), tables.postings)
        has_vectors = segment.model == self.model and segment.vectors
        offered = _matrix(segment.vectors, segment.dimensions) if has_vectors else None
        self.add_part(tables.passages, offered)

    def has_all_vectors(self, through: int) -> bool:
        """As far as that key."""
        rows = slice(self["key"].searchsorted(through, "right"))
        return not ((self["vector"][rows] < 0) & (self["traits"][rows] != _WRAPPER)).any()

    def keep_signs_only(self) -> None:
        if self.vectors:
            self.vectors.keep_signs_only()

    def mask(self, keys: Collection[int]) -> Array:
        """True for the passages of these keys."""
        edges = np.zeros(len(self) + 1, np.int8)
        first, last = self.rows_of(np.fromiter(keys, np.int64, len(keys)))
        edges[first[first < last]] += 1
        edges[last[first < last]] -= 1
        return np.cumsum(edges[:-1], dtype=np.int8).view(bool)
