"""Which of the things that a user has said of themselves bear on a message.

A statement is ranked by its closeness to the message, and by how much it sounds like a lasting fact
or preference and not like a passing remark. That second measure comes from `samples`, so it
works with any embedder. A later statement that is close to a chosen one comes with it, since it may
have replaced it: the model sees both, with their dates.
"""

import math

import numpy as np

from library_of_context.search.column import Array
from library_of_context.search.matches import Matches, top
from library_of_context.search.narrowing import BY_SIGNS
from library_of_context.search.need import is_personal
from library_of_context.search.vector_index import unit

# Weights, beside the centred cosine with the message, which weighs 1.
_LASTS, _LENGTH = 0.4, -0.08
_USUAL_CHARS, _SHORT_CHARS = 100, 60  # a statement gains nothing by being shorter than the second
_BEARS = 0.15  # the least score
# The least cosine, as even a lasting fact stays out if it is unrelated. It is lower for a message
# that is personal, or plainly of a kind that depends on who asks.
_RELATED, _RELATED_IF_PERSONAL, _PLAIN_PULL = 0.25, 0.05, 0.15
_BY_WORDS = 0.3  # a statement with no vector scores this share of its passage's coverage
_MOST = 12  # statements; about as many as their allowance of tokens holds
_MOST_LASTING = 256  # in a large index, these are compared exactly
# A later statement comes with one of the best few if their centred cosine reaches _REPLACES.
_UPDATED, _UPDATES_EACH, _REPLACES, _CHANGE_BONUS, _LATER_COMPARED = 4, 2, 0.42, 0.22, 2048


def wishes(matches: Matches) -> Array:
    """Rows of the index's `statements`, newest first."""
    told = matches.index.statements
    rows = told["wish"].nonzero()[0][::-1]
    found: Array = rows[matches.allowed[told["passage"][rows]]]
    return found


class Profile:
    """Its rows are those of the index's `statements`."""

    def __init__(self, matches: Matches) -> None:
        self._matches, self._told = matches, matches.index.statements
        self._facts = matches.allowed[self._told["passage"]] & ~self._told["wish"]
        self._known = self._facts & (self._told["vector"] >= 0)  # the facts that have a vector
        self._is_personal = is_personal(matches)

    def _by_meaning(self, vector: Array) -> tuple[Array, Array]:
        """The rows that are worth comparing, and their scores."""
        told, vectors, known = self._told, self._told.vectors, self._known
        assert vectors
        lasts, personal = np.zeros(len(vectors)), self._is_personal
        if samples := self._matches.query.samples():
            pull, lasts = samples.pull(vector), vectors.along(samples.lasting)
            personal |= math.sqrt(pull @ pull) >= _PLAIN_PULL
            (vector,) = unit((vector + pull)[None])
        rows = known.nonzero()[0]
        if len(rows) > 2 * BY_SIGNS:
            lasting = top(lasts[told["vector"]], known, _MOST_LASTING)
            rows = np.concatenate([told.nearest(vector, known, BY_SIGNS), lasting])
        plain, centred = vectors.compare(vector, places := told["vector"][rows])
        chars = np.maximum(told["end"][rows] - told["start"][rows], _SHORT_CHARS)
        scores = centred + _LASTS * lasts[places] + _LENGTH * np.log(chars / _USUAL_CHARS)
        return rows, scores * (plain >= _RELATED_IF_PERSONAL if personal else centred >= _RELATED)

    def _scores(self, ranked: Matches) -> Array:
        facts, known = self._facts, self._known
        scores = np.zeros(len(facts), np.float32)
        if known.any() and (vector := ranked.query.vector()) is not None:
            rows, scores_of_rows = self._by_meaning(vector)
            scores[rows], facts = scores_of_rows, facts & ~known
        if facts.any():
            coverage = ranked.in_the_whole(ranked.coverage)
            scores[facts] = _BY_WORDS * coverage[self._told["passage"][facts]]
        return scores

    def _updates(self, rows: Array) -> dict[int, list[int]]:
        """For each of a few statements, the later ones that may have replaced it."""
        told, rows = self._told, rows[self._known[rows]]
        if not told.vectors or not len(rows):
            return {}
        later = self._known.nonzero()[0][-_LATER_COMPARED:]
        later = later[later.searchsorted(rows.min()) :]
        close = told.vectors.like(told["vector"][rows], told["vector"][later])
        close += _CHANGE_BONUS * told["change"][later]
        may_replace = (close >= _REPLACES) & (told["key"][later] > told["key"][rows][:, None])
        return {
            rows[one].item(): later[top(close[one], may_replace[one], _UPDATES_EACH)].tolist()
            for one in np.flatnonzero(may_replace.any(axis=1))
        }

    def facts(self, ranked: Matches) -> list[int]:
        """Best first, each after those that may have replaced it.

        One with no vector goes by its words, if its passage is among the `ranked`.
        """
        scores = self._scores(ranked)
        best = top(scores, scores >= _BEARS, _MOST)
        updates = self._updates(best[:_UPDATED])
        found = (one for row in best.tolist() for one in (*updates.get(row, ()), row))
        return list(dict.fromkeys(found))
