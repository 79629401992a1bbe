"""Which passages hold a word. Each index has its own postings, so that no search pays for, or is
skewed by, anyone else's text.

A posting is one 64-bit number: the hash of a word's stem, then a row. Sorted postings make a run,
in which a word's rows lie together. New passages join the last run, and a stored segment is a run.
"""

import hashlib
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce

import msgspec
import numpy as np

from library_of_context.core.words import indexed_words, joined_pairs, stem
from library_of_context.search.column import Array, Column

_ROW_BITS = 24  # rows within a run; the other 40 bits make a false match a one-in-a-million event
_ROW_MASK = np.uint64(2**_ROW_BITS - 1)
_RUN_POSTINGS = 32_768  # then a new run starts, as the last one is sorted again at each addition
_KNOWN_WORDS = 65_536  # whose codes are kept, as stemming is most of the time to index


@lru_cache(_KNOWN_WORDS)
def _code(word: str) -> int:
    """The word's posting for row 0."""
    digest = hashlib.blake2b(stem(word).encode(), digest_size=(64 - _ROW_BITS) // 8).digest()
    return int.from_bytes(digest) << _ROW_BITS


def run_of(passages: Iterable[str]) -> Array:
    codes: list[int] = []
    counts = []
    for passage in passages:
        distinct = set(map(_code, indexed_words(passage)))
        codes += distinct
        counts.append(len(distinct))
    rows = np.arange(len(counts), dtype=np.uint64)
    return np.sort(np.array(codes, np.uint64) | rows.repeat(counts))


class PackedRun(msgspec.Struct, array_like=True):
    """A run as a segment holds it: each word once, and rows in as few bytes as they need."""

    words: memoryview  # the posting of each for row 0
    counts: memoryview  # of the rows that hold each
    rows: memoryview
    row_bytes: int

    @classmethod
    def of(cls, run: Array) -> "PackedRun":
        words, counts = np.unique(run & ~_ROW_MASK, return_counts=True)
        rows = run & _ROW_MASK
        rows = rows.astype(np.min_scalar_type(rows.max(initial=0)))
        return cls(words.data, counts.astype(np.uint32).data, rows.data, rows.itemsize)

    def __len__(self) -> int:
        return len(self.rows) // self.row_bytes

    def unpacked(self) -> Array:
        run = np.frombuffer(self.words, np.uint64).repeat(np.frombuffer(self.counts, np.uint32))
        run |= np.frombuffer(self.rows, f"u{self.row_bytes}")
        return run


class Postings:
    def __init__(self) -> None:
        self._all = Column(np.uint64)  # the runs, one after another
        self._starts: list[int] = []  # where each run starts in it
        self._first_rows: list[int] = []

    @property
    def held_bytes(self) -> int:
        return self._all.values.nbytes

    def add_run(self, first_row: int, run: Array) -> None:
        """`run` counts its rows from 0."""
        held = self._all.values
        if self._starts and len(held) - self._starts[-1] + len(run) < _RUN_POSTINGS:
            rows_before = first_row - self._first_rows[-1]
            if rows_before < 2 ** (_ROW_BITS - 1):
                self._all.extend(run + np.uint64(rows_before))
                self._all.values[self._starts[-1] :].sort(kind="stable")  # a merge of two runs
                return
        self._starts.append(len(held))
        self._first_rows.append(first_row)
        self._all.extend(run)

    def _rows(self, words: Sequence[str]) -> list[Array]:
        """For each word, the rows that hold it, in order."""
        held = self._all.values
        codes = np.array([_code(word) for word in words], np.uint64)
        bounds = np.concatenate([codes, codes | _ROW_MASK])
        runs = zip(self._starts, [*self._starts[1:], len(held)], strict=True)
        edges = np.array([held[start:end].searchsorted(bounds) for start, end in runs]).T
        firsts = edges[: len(words)] + self._starts  # by word, then by run
        counts = edges[len(words) :] - edges[: len(words)]
        flat = counts.ravel()
        ends = flat.cumsum()
        places = np.arange(ends[-1]) + (firsts.ravel() - ends + flat).repeat(flat)
        rows = (held[places] & _ROW_MASK).astype(np.intp)
        rows += np.tile(self._first_rows, len(words)).repeat(flat)
        word_ends = ends[len(self._starts) - 1 :: len(self._starts)].tolist()
        return [rows[a:b] for a, b in zip([0, *word_ends], word_ends, strict=False)]

    def postings(self, terms: Sequence[str]) -> tuple[Array, Array]:
        """Each pair of a term's number and a row that holds it, in order, as two arrays.

        A name such as `net/io.py` is in the rows that hold all of its joined pairs.
        """
        if not terms or not self._starts:
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        spellings = [joined_pairs(term) or [term] for term in terms]
        found = iter(self._rows([word for words in spellings for word in words]))
        rows = [reduce(np.intersect1d, [next(found) for _ in words]) for words in spellings]
        return np.arange(len(terms)).repeat(list(map(len, rows))), np.concatenate(rows)
