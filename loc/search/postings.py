"""Which passages hold a word. Each index has its own postings, so that no search pays for, or is
skewed by, anyone else's text.

A posting is one 64-bit number: the hash of a word's stem, then a row. Sorted, a word's postings lie
together, and are packed into a run: each word once, and two bytes for each row that holds it. Each
segment, and each batch of new texts, brings a run. A search looks in every run, so small ones are
merged until they are few.
"""

import hashlib
from array import array
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise

import msgspec
import numpy as np

from library_of_context.core.words import indexed_words, joined_pairs, stem
from library_of_context.search.column import Array, empty

_ROW_BITS = 24  # rows within a run; the other 40 bits make a false match a one-in-a-million event
_ROW_MASK = np.uint64(2**_ROW_BITS - 1)
_FULL_RUN = 2**16  # rows, so that each fits in two bytes
_MERGED_WITHIN = 8  # a run is left alone while it is more than this many times all later ones
_KNOWN_WORDS = 65_536  # whose codes are kept, as stemming is most of the time to index


@lru_cache(_KNOWN_WORDS)
def _code(word: str) -> int:
    """The word's posting for row 0."""
    digest = hashlib.blake2b(stem(word).encode(), digest_size=(64 - _ROW_BITS) // 8).digest()
    return int.from_bytes(digest) << _ROW_BITS


def codes_of(passage: str) -> bytes:
    """The postings of its words for row 0, end to end."""
    return array("Q", set(map(_code, indexed_words(passage)))).tobytes()


class Run(msgspec.Struct, array_like=True):
    """The postings of `length` passages, which count from 0. A segment holds one as it is."""

    length: int
    words: memoryview  # the posting of each for row 0, in order
    counts: memoryview  # of the rows that hold each
    rows: memoryview

    @classmethod
    def of(cls, passages: Sequence[bytes]) -> "Run":
        """Each passage comes from `codes_of`."""
        codes = np.frombuffer(b"".join(passages), np.uint64)
        counts = np.fromiter(map(len, passages), np.intp, len(passages)) // codes.itemsize
        rows = np.arange(len(passages), dtype=np.uint64)
        return cls.packed(len(passages), codes | rows.repeat(counts))

    @classmethod
    def packed(cls, length: int, postings: Array) -> "Run":
        postings.sort()
        rows = empty(postings.shape, _row_type(length))
        np.bitwise_and(postings, _ROW_MASK, out=rows, casting="unsafe")
        postings &= ~_ROW_MASK
        is_edge = np.ones(len(postings) + 1, bool)
        np.not_equal(postings[1:], postings[:-1], out=is_edge[1:-1])
        edges = is_edge.nonzero()[0]
        counts = (edges[1:] - edges[:-1]).astype(np.uint32)
        return cls(length, postings[edges[:-1]].data, counts.data, rows.data)


def _row_type(length: int) -> type[np.unsignedinteger]:
    return np.uint16 if length <= _FULL_RUN else np.uint32


class _Placed:
    """A run that starts at a row of the index, as arrays."""

    def __init__(self, first_row: int, run: Run) -> None:
        self.first_row, self.end_row = first_row, first_row + run.length
        self.words = np.frombuffer(run.words, np.uint64)
        self.rows = np.frombuffer(run.rows, _row_type(run.length))
        self.starts = np.zeros(len(self.words) + 1, np.int32)  # of each word's rows
        np.cumsum(np.frombuffer(run.counts, np.uint32), out=self.starts[1:])

    def rows_of(self, codes: Array) -> list[Array]:
        """For each word, the rows that hold it, counted from the first row."""
        starts = self.starts[self.words.searchsorted(codes, "left")].tolist()
        ends = self.starts[self.words.searchsorted(codes, "right")].tolist()
        return [self.rows[start:end] for start, end in zip(starts, ends, strict=True)]


def _merged(runs: Sequence[_Placed]) -> _Placed:
    first_row, filled = runs[0].first_row, 0
    postings = empty((sum(len(run.rows) for run in runs),), np.uint64)
    for run in runs:
        own = postings[filled : (filled := filled + len(run.rows))]
        own[:] = run.words.repeat(run.starts[1:] - run.starts[:-1])
        own += run.rows
        own += np.uint64(run.first_row - first_row)
    return _Placed(first_row, Run.packed(runs[-1].end_row - first_row, postings))


class Postings:
    def __init__(self) -> None:
        self._full: list[_Placed] = []
        self._open: list[_Placed] = []  # together, they are no longer than a full run

    @property
    def held_bytes(self) -> int:
        return sum(
            r.words.nbytes + r.starts.nbytes + r.rows.nbytes for r in self._full + self._open
        )

    def add(self, first_row: int, run: Run) -> None:
        if self._open and first_row + run.length - self._open[0].first_row > _FULL_RUN:
            self._full.append(_merged(self._open))
            self._open = []
        self._open.append(_Placed(first_row, run))

    def _runs(self) -> list[_Placed]:
        """Merging waits for a search, so that the segments of a waking index are sorted once."""
        kept, later = len(self._open) - 1, len(self._open[-1].rows)
        while kept and len(self._open[kept - 1].rows) <= _MERGED_WITHIN * later:
            kept -= 1
            later += len(self._open[kept].rows)
        if len(self._open) - kept > 1:
            self._open[kept:] = [_merged(self._open[kept:])]
        return self._full + self._open

    def _rows(self, words: Sequence[str]) -> list[Array]:
        """For each word, the rows that hold it, in order."""
        codes, runs = np.array([_code(word) for word in words], np.uint64), self._runs()
        by_word = zip(*(run.rows_of(codes) for run in runs), strict=True)
        pieces = [piece for of_word in by_word for piece in of_word]
        sizes = np.fromiter(map(len, pieces), np.intp, len(pieces))
        rows = np.array([run.first_row for run in runs] * len(words)).repeat(sizes)
        rows += np.concatenate(pieces)
        word_ends = sizes.cumsum()[len(runs) - 1 :: len(runs)].tolist()
        return [rows[start:end] for start, end in pairwise([0, *word_ends])]

    def rows(self, terms: Sequence[str]) -> list[Array]:
        """For each term, the rows that hold it.

        A name such as `net/io.py` is in the rows that hold all of its joined pairs.
        """
        if not terms or not self._open:
            return [np.zeros(0, np.intp)] * len(terms)
        spellings = [[term] if term.isalnum() else joined_pairs(term) or [term] for term in terms]
        found = iter(self._rows([word for words in spellings for word in words]))
        return [
            next(found) if len(words) == 1 else reduce(_in_both, [next(found) for _ in words])
            for words in spellings
        ]


def _in_both(first: Array, second: Array) -> Array:
    return np.intersect1d(first, second, assume_unique=True)
