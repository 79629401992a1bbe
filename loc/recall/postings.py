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
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from library_of_context.recall.column import Array, empty
from library_of_context.text.words import indexed_words, joined_pairs, stem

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

    def edges(self, bounds: Array) -> list[int]:
        """Where in `rows` those of the first word at or above each bound begin."""
        found: list[int] = self.starts.take(self.words.searchsorted(bounds)).tolist()
        return found


class TermRows(NamedTuple):
    """The rows that hold each of some terms, in order, one term after another."""

    rows: Array
    counts: Array  # by term

    @classmethod
    def of(cls, by_term: Sequence[Array]) -> "TermRows":
        counts = np.fromiter(map(len, by_term), np.intp, len(by_term))
        return cls(np.concatenate([counts[:0], *by_term]), counts)

    def by_term(self) -> list[Array]:
        edges = accumulate(self.counts.tolist(), initial=0)
        return [self.rows[start:end] for start, end in pairwise(edges)]

    def among(self, allowed: Array) -> "TermRows":
        """`allowed` is True or False for each row of the index."""
        if (is_kept := allowed.take(self.rows)).all():
            return self
        kept = is_kept.nonzero()[0]
        counts = kept.searchsorted(self.counts.cumsum())
        counts[1:] -= counts[:-1]
        return TermRows(self.rows.take(kept), counts)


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
        later = sum(len(run.rows) for run in self._open)
        for place, run in enumerate(self._open[:-1]):
            later -= len(run.rows)
            if len(run.rows) <= _MERGED_WITHIN * later:
                self._open[place:] = [_merged(self._open[place:])]
                break
        return self._full + self._open

    def _rows(self, words: Sequence[str]) -> TermRows:
        codes = list(map(_code, words))
        bounds = np.array(codes + [code + 1 for code in codes], np.uint64)
        runs = [(run, run.edges(bounds)) for run in self._runs()]
        pieces, first_rows, counts = [], [], [0] * len(words)
        for word in range(len(words)):
            for run, edges in runs:
                if (start := edges[word]) < (end := edges[word + len(words)]):
                    pieces.append(run.rows[start:end])
                    first_rows.append(run.first_row)
                    counts[word] += end - start
        rows = np.array(first_rows, np.intp).repeat(list(map(len, pieces)))
        if pieces:
            rows += np.concatenate(pieces)
        return TermRows(rows, np.array(counts))

    def rows(self, terms: Sequence[str]) -> TermRows:
        """A name such as `net/io.py` is in the rows that hold all of its joined pairs."""
        if not terms or not self._open:
            return TermRows.of([np.zeros(0, np.intp)] * len(terms))
        spellings = [[term] if term.isalnum() else joined_pairs(term) or [term] for term in terms]
        found = self._rows([word for words in spellings for word in words])
        if len(found.counts) == len(terms):
            return found
        by_word = iter(found.by_term())
        return TermRows.of([reduce(_in_both, [next(by_word) for _ in some]) for some in spellings])


def _in_both(first: Array, second: Array) -> Array:
    return np.intersect1d(first, second, assume_unique=True)
