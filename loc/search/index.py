"""The passages of one corpus: their words, their vectors and what ranking needs.

An index grows by texts, or by segments. A segment is the index of some hundreds of texts as one
immutable blob, which the store keeps so that waking a long thread does not read its text again.
"""

import zlib
from collections.abc import Collection, Iterable, Sequence

import msgspec
import numpy as np

from library_of_context.core.corpus import Text
from library_of_context.core.zstd import zstd
from library_of_context.search.column import Array
from library_of_context.search.postings import Postings, Run
from library_of_context.search.reading import read
from library_of_context.search.table import PackedTable, Table
from library_of_context.search.traits import Trait

# Raise it with any change to what a segment holds: passages, words, stems, traits or columns.
# Segments of an earlier version are then built again.
VERSION = 7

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
        ("expires_at", "<f8"),
        ("vector", "<i4"),  # a row of the vector index, or -1
    ]
)
_STATEMENT = np.dtype(
    [
        ("key", "<i8"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("bytes", "<i4"),
        ("passage", "<i4"),  # the row of the one in which it starts
        ("wish", "?"),
        ("change", "?"),  # it tells of something that is new
        ("vector", "<i4"),  # a row of the statements' own vector index, or -1
    ]
)
# Such a passage has no vector, as that of its event stands for the user's own words.
_WRAPPER = int(Trait.WRAPPER)


def origin_code(session_id: str) -> int:
    return zlib.crc32(session_id.encode())


class _Tables(msgspec.Struct, array_like=True):
    passages: PackedTable
    statements: PackedTable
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
    """Its own rows are the passages. What users said of themselves is in `statements` too."""

    def __init__(self, *, of_books: bool, model: int = 0) -> None:
        """It holds the vectors of one model, so that two never meet."""
        super().__init__(_ROW)
        self.of_books, self.model = of_books, model
        self.words = Postings()
        self.statements = Table(_STATEMENT)

    @property
    def held_bytes(self) -> int:
        return super().held_bytes + self.words.held_bytes + self.statements.held_bytes

    def _read(self, texts: Iterable[Text]) -> Run:
        """Add the rows of these texts, and return their postings."""
        rows: list[tuple[float, ...]] = []
        told, codes = [], []
        for text in texts:
            reading, first_row = read(text.text, text.role, self.of_books), len(self) + len(rows)
            about = text.day, text.at, text.importance
            limits = text.sequence, origin_code(text.origin), text.expires_at or np.inf
            for start, end, size, *traits in reading.passages:
                rows.append((text.key, start, end, size, *about, *traits, *limits, -1))
            for start, end, size, wish, change, passage in reading.statements:
                told.append((text.key, start, end, size, first_row + passage, wish, change, -1))
            codes += reading.codes
        run = Run.of(codes)
        self.words.add(len(self), run)
        self.extend(np.array(rows, _ROW))
        if told:
            self.statements.extend(np.array(told, _STATEMENT))
        return run

    def add(self, texts: Sequence[Text]) -> None:
        """Their keys are higher than every key before them."""
        if texts:
            self._read(texts)

    def add_vectors(
        self, stored: Sequence[tuple[int, bytes]], dimensions: int
    ) -> tuple[list[int], list[int]]:
        """Each key's int8 vectors, in the order of `to_embed`. What has one already is skipped.

        An event from before statements were embedded has only its first. Returns which of all
        these vectors the passages took, and which the statements.
        """
        if not stored:
            return [], []
        keys = [key for key, _ in stored]
        edges = (edge.tolist() for table in (self, self.statements) for edge in table.rows_of(keys))
        of_passages: list[tuple[list[int], int]] = []
        of_statements: list[tuple[list[int], int]] = []
        own = range(0)
        traits, wishes = self["traits"], self.statements["wish"]
        for (_, data), first, last, first_told, last_told in zip(stored, *edges, strict=True):
            own = range(own.stop, own.stop + len(data) // dimensions)
            if self.of_books:
                of_passages += zip(([row] for row in range(first, last)), own, strict=False)
            elif own:
                said = [row for row in range(first, last) if traits[row] != _WRAPPER]
                of_passages.append((said, own[0]))
                facts = [[row] for row in range(first_told, last_told) if not wishes[row]]
                if len(facts) == len(own) - 1:
                    of_statements += zip(facts, own[1:], strict=True)
        offered = _matrix(b"".join(data for _, data in stored), dimensions)
        return self.attach(of_passages, offered), self.statements.attach(of_statements, offered)

    def seal(
        self, texts: Sequence[Text], vectors: Sequence[tuple[int, bytes]], dimensions: int
    ) -> bytes:
        """Fill an empty index, and return it as a segment."""
        postings, vectors = self._read(texts), sorted(vectors)
        of_passages, of_statements = self.add_vectors(vectors, dimensions)
        parts = self.part(of_passages), self.statements.part(of_statements)
        joined = memoryview(b"".join(data for _, data in vectors))
        tables = memoryview(zstd.compress(msgspec.msgpack.encode(_Tables(*parts, postings))))
        return msgspec.msgpack.encode(_Segment(tables, joined, dimensions, self.model))

    def add_segment(self, data: bytes) -> None:
        segment = _decode(data)
        tables = _decode_tables(zstd.decompress(segment.tables))
        self.words.add(len(self), tables.postings)
        has_vectors = segment.model == self.model and segment.vectors
        offered = _matrix(segment.vectors, segment.dimensions) if has_vectors else None
        first_told = len(self.statements)
        self.statements.add_part(tables.statements, offered)
        self.statements["passage"][first_told:] += len(self)
        self.add_part(tables.passages, offered)

    def has_all_vectors(self, through: int) -> bool:
        """As far as that key."""
        rows = slice(self["key"].searchsorted(through, "right"))
        return not ((self["vector"][rows] < 0) & (self["traits"][rows] != _WRAPPER)).any()

    def keep_signs_only(self) -> None:
        for table in self, self.statements:
            if table.vectors:
                table.vectors.keep_signs_only()

    def mask(self, keys: Collection[int]) -> Array:
        """True for the passages of these keys."""
        edges = np.zeros(len(self) + 1, np.int8)
        first, last = self.rows_of(np.fromiter(keys, np.int64, len(keys)))
        edges[first[first < last]] += 1
        edges[last[first < last]] -= 1
        return np.cumsum(edges[:-1], dtype=np.int8).view(bool)
