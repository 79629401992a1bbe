"""How a query meets an index: which passages hold its words, and how close they are in meaning.

Each measure is an array with a value for every passage, made at its first use and then kept. Words
weigh by their rarity.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from propcache.api import cached_property

from library_of_context.recall.calibration import Calibration
from library_of_context.recall.column import Array
from library_of_context.recall.dates import nearness
from library_of_context.recall.index import Index
from library_of_context.recall.postings import TermRows
from library_of_context.recall.subjects import Subject
from library_of_context.text.words import terms, word_starts

_SMOOTHING = 30  # imagined unrelated passages, which keep a small index's statistics sane
RARE = 0.6  # the rarity of a word that is in about 15 passages of 1,000
_ENOUGH = 2  # this many rare words are a full match, however long the query
_EARLIER_TERMS = 8  # an earlier message with more terms than this shares out their weight


@dataclass(frozen=True)
class Query:
    subject: Subject
    now: float
    today: int  # the asker's own day, counted from 1970
    vector: Array | None = None  # at unit length; None if the embedder is absent or late
    calibration: Calibration | None = None
    session_id: str = ""  # of the thread that asks
    deadline: float = 0  # of all waits for the embedder in this search, by the monotonic clock


class Terms(NamedTuple):
    """Some terms of a query, as an index has them."""

    found: TermRows
    rarities: Array


class Cosines(NamedTuple):
    """By row, as closeness (see `calibration.py`). They are 0 where it is not `known`."""

    plain: Array
    centred: Array
    known: Array


def rarity(counts: Array, total: int) -> Array:
    """Inverse document frequency on a scale of 0 to 1. It finds any language's stop words."""
    found: Array = 1 - np.log1p(counts, dtype=np.float32) / math.log(total + _SMOOTHING)
    return found


def top(scores: Array, eligible: Array, most: int) -> Array:
    """Rows, best first; of equals, the newest."""
    rows = eligible.nonzero()[0][::-1]
    if len(rows) > most:
        values = scores[rows]
        rows = rows[values >= np.partition(values, -most)[-most]]
    return rows[(-scores[rows]).argsort(kind="stable")[:most]]


@dataclass
class Matches:
    """Each array has a value for every passage. Those not `allowed` do not match at all."""

    index: Index
    query: Query
    allowed: Array

    @cached_property
    def _searched(self) -> int:
        return int(np.count_nonzero(self.allowed))

    def _postings(self, wanted: list[str]) -> Terms:
        found = self.index.words.rows(wanted).among(self.allowed)
        return Terms(found, rarity(found.counts, self._searched))

    def in_the_whole(self, values: Array) -> Array:
        """A value for each of our rows, as one for each row of the index that was searched."""
        return values

    def summed(self, postings: Terms, weights: Array) -> Array:
        """The weights of the terms that each passage holds."""
        rows, counts = postings.found
        total = np.zeros(len(self.index), np.float32)
        np.add.at(total, rows, weights.astype(np.float32).repeat(counts))
        return total

    @cached_property
    def _earlier_terms(self) -> list[str]:
        subject = self.query.subject
        return [term for term in terms(subject.earlier) if term not in subject.terms]

    @cached_property
    def postings(self) -> Terms:
        """Of the subject's own terms, and then those of the message that it leans on."""
        return self._postings(self.query.subject.terms + self._earlier_terms)

    @cached_property
    def emphasis(self) -> Array:
        """By term."""
        subject, borrowed = self.query.subject, len(self._earlier_terms)
        lean = subject.lean * min(1, _EARLIER_TERMS / max(1, borrowed))
        return self.query.subject.weight * np.array(
            [1] * len(subject.terms) + [lean] * borrowed, np.float32
        )

    @cached_property
    def starts(self) -> Terms:
        return self._postings(word_starts(self.query.subject.terms))

    @cached_property
    def words(self) -> Array:
        return self.summed(self.postings, self.postings.rarities * self.emphasis)

    @cached_property
    def lexical(self) -> Array:
        """From 0 to 1, where 1 is the best passage, if that is a full match."""
        asked = float(self.postings.rarities @ self.emphasis) / self.query.subject.weight
        found: Array = self.words / max(min(_ENOUGH, asked) or 1.0, self.words.max(initial=0))
        return found

    @cached_property
    def coverage(self) -> Array:
        """The share of the subject's own words that a passage holds, the rare counting for more."""
        own = len(self.query.subject.terms)
        return np.minimum(self.words / (self.postings.rarities[:own].sum() or 1), 1)

    @cached_property
    def named(self) -> Array:
        """True for a passage that holds a rare name from the subject."""
        subject, rarities = self.query.subject, self.postings.rarities
        if not subject.names:
            return np.zeros(len(self.index), bool)
        weights = np.zeros(len(rarities))
        weights[: len(subject.terms)] = [term in subject.names for term in subject.terms]
        return self.summed(self.postings, weights * (rarities >= RARE)) > 0

    @cached_property
    def found_by_words(self) -> Array:
        """From 0 to 1, by the subject's words and dates, whatever the other passages hold."""
        found: Array = np.maximum(self.coverage, np.minimum(self.words / _ENOUGH, 1))
        return found if self.dates is None else np.minimum(found + 2 * self.dates, 1)

    @cached_property
    def dates(self) -> Array | None:
        """Nearness to the days that the subject names. It counts for less if they are many."""
        near = nearness(self.query.subject.text, self.query.today, self.index["day"])
        if near is None or not (near := near * self.allowed).any():
            return None
        found: Array = near * rarity(near.sum(), self._searched)
        return found

    @cached_property
    def calibration(self) -> Calibration:
        """For an index that has vectors."""
        vectors = self.index.vectors
        assert vectors
        found = self.query.calibration or Calibration.neutral(vectors.dimensions)
        vectors.usual = found.usual
        return found

    @cached_property
    def cosines(self) -> Cosines:
        known = self.allowed & (self.index["vector"] >= 0)
        plain, centred = np.zeros((2, len(known)), np.float32)
        places = self.index["vector"][known]
        if not self.index.vectors or not len(places) or (vector := self.query.vector) is None:
            return Cosines(plain, centred, np.zeros_like(known))
        scale = self.calibration
        raw, about_the_mean = self.index.vectors.compare(vector, places)
        plain[known] = self.query.subject.weight * scale.closeness(raw)
        centred[known] = self.query.subject.weight * scale.closeness_of_centred(about_the_mean)
        return Cosines(plain.clip(0, 1), centred, known)

    @cached_property
    def relevance(self) -> Array:
        """From 0 to 1, whatever the other passages' are. Meaning counts twice as much as words."""
        by_words, (plain, _, known) = self.found_by_words, self.cosines
        return np.where(known, (by_words + 2 * plain) / 3, by_words)


@dataclass
class SomeMatches(Matches):
    """The matches of some rows of a large index, as if the index held no others. Only how rare a
    word or a date is still goes by the whole.
    """

    whole: Matches
    rows: Array  # in the whole

    @classmethod
    def of(cls, whole: Matches, rows: Array) -> "SomeMatches":
        """`rows` are in order."""
        return cls(whole.index.only(rows), whole.query, whole.allowed[rows], whole, rows)

    def _among_ours(self, postings: Terms) -> Terms:
        rows, counts = postings.found.among(self.in_the_whole(np.ones(len(self.rows), bool)))
        return Terms(TermRows(self.rows.searchsorted(rows), counts), postings.rarities)

    @cached_property
    def postings(self) -> Terms:
        return self._among_ours(self.whole.postings)

    @cached_property
    def starts(self) -> Terms:
        return self._among_ours(self.whole.starts)

    @cached_property
    def dates(self) -> Array | None:
        return None if self.whole.dates is None else self.whole.dates[self.rows]

    def in_the_whole(self, values: Array) -> Array:
        spread = np.zeros(len(self.whole.index), values.dtype)
        spread[self.rows] = values
        return spread
