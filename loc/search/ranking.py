"""Rank an index's passages for a query. docs/paging.md explains the signals."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from library_of_context.core.frames import Scores
from library_of_context.search.column import Array
from library_of_context.search.index import Index, Query
from library_of_context.search.priors import in_named_dates

# A word also counts for the passages around its own: an answer follows its question.
LENDING = ((-2, 0.4), (-1, 0.4), (1, 0.7), (2, 0.7))
MEANING = 1.5  # the weight of the centred cosine; words weigh 1
CONTEXT = 0.25  # of the best match within _REACH passages
PRIOR = 1.0
DATED = 1.0
_REACH = 6
_GUESS = 0.5  # a missing cosine, as a share of the word score
_SMOOTHING = 30  # imagined unrelated passages, which keep a small index's statistics sane
_ENOUGH = 2  # this many rare words are a full match, however long the query
# The budget is a ceiling: recall takes none of it at the first relevance, and all at the second.
_SHUT, _OPEN = 0.25, 0.35
# Recall is never cached, so past _GUESSES tokens or a third of the room, a passage must earn its
# place: its lead over the average, as a share of the best one's, must reach the tokens spent /
# _RISING, or _STRONG.
_GUESSES, _RISING, _STRONG = 2000, 15_000, 0.6
_NEAR_RELEVANT = 0.15
_RARE, _CLOSE, _ALWAYS = 0.6, 0.28, 3  # the best few with a rare word or a close vector come anyway
_RECENCY_SECONDS = 30 * 86_400
_COMPARED_BY_WORDS = 256


class Hit(Struct, frozen=True, gc=False):
    key: int
    start: int
    end: int
    scores: Scores


def _rarity(counts: Array, total: int) -> Array:
    """Inverse document frequency on a scale of 0 to 1."""
    rarity: Array = 1 - np.log1p(counts, dtype=np.float32) / math.log(total + _SMOOTHING)
    return rarity


def _best_near(values: Array) -> Array:
    best = values.copy()
    for step in 1, 2, 3:  # these add up to _REACH
        near = best.copy()
        np.maximum(best[step:], near[:-step], out=best[step:])
        np.maximum(best[:-step], near[step:], out=best[:-step])
    return best


def _top(scores: Array, eligible: Array, most: int) -> Array:
    """Best first; of equals, the newest."""
    rows = eligible.nonzero()[0][::-1]
    if len(rows) > most:
        values = scores[rows]
        rows = rows[values >= np.partition(values, -most)[-most]]
    return rows[(-scores[rows]).argsort(kind="stable")[:most]]


@dataclass
class Matches:
    """How well each passage matches a query. Those not `allowed` do not match at all."""

    index: Index
    query: Query
    allowed: Array

    def __post_init__(self) -> None:
        size = len(self.index)
        terms, rows = self.index.words.postings(self.query.terms)
        kept = self.allowed[rows]
        self._terms, self._rows = terms[kept], rows[kept]
        rarities = _rarity(np.bincount(self._terms, minlength=len(self.query.terms)), size)
        self._weights = rarities[self._terms]
        self._words = np.bincount(self._rows, self._weights, size).astype(np.float32)
        self._full_match = min(_ENOUGH, float(rarities.sum())) or 1.0
        self._lexical = self._words / max(self._full_match, self._words.max(initial=0))
        self._cosine = self._centred = np.zeros(size, np.float32)
        self._embedded = np.zeros(size, bool)

    def _compare(self) -> None:
        """This waits for the query's vector, so all that can do without it comes first."""
        if not (vectors := self.index.vectors):
            return
        places = self.index["vector"]
        embedded = self.allowed & (places >= 0)
        by_words = places[_top(self._words, embedded & (self._words > 0), _COMPARED_BY_WORDS)]
        open_to = np.zeros(len(vectors), bool)
        open_to[places[embedded]] = True
        if (vector := self.query.vector()) is not None:
            plain, centred = vectors.compare(vector, by_words, open_to)
            self._embedded = embedded
            self._cosine = plain[places].clip(0, 1) * embedded
            self._centred = centred[places] * embedded

    def _lent(self) -> Array:
        """What each passage gets from its neighbours' words. A word counts once, at its best."""
        size = len(self.index)
        places = np.concatenate([[-8], self._terms * (size + 8) + self._rows, [2**62]])
        gaps = places[1:] - places[:-1]
        lent: Array = np.zeros(size + 4, np.float32)
        for step, share in LENDING:
            nearest = gaps[1:] > step if step > 0 else gaps[:-1] > 2 - step
            lent += np.bincount(self._rows + (2 + step), self._weights * share * nearest, size + 4)
        return lent[2:-2]

    def _own_scores(self, rows: Array) -> tuple[Array, ...]:
        """On a scale of 0 to 1 that holds across indexes: the total, then its parts."""
        lexical, cosine = self._lexical[rows], self._cosine[rows]
        age = np.maximum(0, self.query.now - self.index["at"][rows])
        recency = 0.5 ** (age / _RECENCY_SECONDS)
        match = 0.4 * lexical + 0.6 * np.where(self._embedded[rows], cosine, _GUESS * lexical)
        total = 0.9 * match + 0.07 * self.index["importance"][rows] + 0.03 * recency
        return np.minimum(total, 1).round(4), cosine, lexical, recency

    def _hits(self, rows: Array, weak: int = 0) -> list[Hit]:
        """`weak` counts the rows at the end that are only near misses."""
        places = (self.index[name][rows].tolist() for name in ("key", "start", "end"))
        parts = (part.tolist() for part in self._own_scores(rows))
        scores = map(Scores, *parts, [False] * (len(rows) - weak) + [True] * weak)
        return list(map(Hit, *places, scores))

    def _direct(self) -> Array:
        direct: Array = (self._words >= _RARE) | (self._lexical > 0.9) | (self._cosine >= _CLOSE)
        return direct

    def best(self, most: int, *, relevant_only: bool) -> list[Hit]:
        """Each passage on its own merits: for books, and for a search."""
        self._compare()
        found = self._direct() if relevant_only else (self._words > 0) | self._embedded
        rough = 0.4 * self._lexical + 0.6 * np.where(
            self._embedded, self._cosine, _GUESS * self._lexical
        )
        rows = _top(rough + 0.08 * self.index["importance"], found, 2 * most)
        return sorted(self._hits(rows), key=lambda hit: -hit.scores.total)[:most]

    def in_context(self, tokens: int) -> list[Hit]:
        """For a conversation, where a passage draws worth from its neighbours and its date."""
        words: Array = self._words
        match = words + self._lent()
        match /= match.max(initial=0) or 1
        score = PRIOR * self.index["prior"] + 0.2 * self.index["importance"]
        if (dated := in_named_dates(self.query.subject, self.index["day"])) is not None:
            bonus = DATED * _rarity(dated.sum(), len(self.index)) * (dated & self.allowed)
            score, words = score + bonus, words + 2 * bonus
        covered = np.minimum(words / self._full_match, 1)
        self._compare()
        if self._embedded.any():
            match += MEANING * np.where(self._embedded, self._centred, _GUESS * match)
        score += match + CONTEXT * _best_near(match)
        relevance = np.where(self._embedded, (covered + 2 * self._cosine) / 3, covered)
        opening = max(0, (float(relevance.max()) - _SHUT) / (_OPEN - _SHUT))
        rows = _top(
            score, self.allowed & (_best_near(relevance) >= _NEAR_RELEVANT), tokens // 10 + 20
        )
        if len(rows):
            spent = np.cumsum(self.index["end"][rows] - self.index["start"][rows] + 16) / 4
            lead = score[rows] - score.mean()
            strong = lead >= np.minimum(spent / _RISING, _STRONG) * lead[0]
            rows = rows[
                (strong | (spent <= max(_GUESSES, tokens / 3)))
                & (spent <= tokens * opening if opening < 1 else True)
            ]
        sure = _top(relevance, self._direct(), _ALWAYS)
        ranked = np.array(
            [*dict.fromkeys([*rows[:_ALWAYS].tolist(), *sure.tolist(), *rows.tolist()])], int
        )
        left_out = self.allowed & (relevance > 0)
        left_out[ranked] = False
        misses = _top(relevance, left_out, _ALWAYS)
        return self._hits(np.concatenate([ranked, misses]), len(misses))
