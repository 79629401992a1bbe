"""Which of the things that a user has said of themselves bear on a message.

A statement is ranked by its closeness to the message, and by how much it sounds like a lasting fact
or preference and not like a passing remark. That second measure comes from `samples`, so it
works with any embedder. A later statement that is close to a chosen one comes with it, since it may
have replaced it: the model sees both, with their dates.
"""

import numpy as np

from library_of_context.search.column import Array
from library_of_context.search.matches import Matches, top
from library_of_context.search.need import is_personal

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


class Profile:
    """Its rows are those of the index's `statements`."""

    def __init__(self, matches: Matches) -> None:
        self._matches, self._told = matches, matches.index.statements
        self._allowed = matches.allowed[self._told["passage"]]

    def wishes(self) -> Array:
        """Newest first."""
        return (self._allowed & self._told["wish"]).nonzero()[0][::-1]

    def _scores(self, facts: Array) -> Array:
        told, query = self._told, self._matches.query
        scores: Array = _BY_WORDS * self._matches.coverage[told["passage"]]
        places = told["vector"]
        known = facts & (places >= 0)
        if not told.vectors or not known.any() or (vector := query.vector()) is None:
            return scores
        lasts, personal = np.zeros(len(told.vectors)), is_personal(self._matches)
        if samples := query.samples():
            pull, lasts = samples.pull(vector), told.vectors.along(samples.lasting)
            personal |= bool(np.linalg.norm(pull) >= _PLAIN_PULL)
            vector = (vector + pull) / np.linalg.norm(vector + pull)
        open_to = np.zeros(len(told.vectors), bool)
        open_to[places[known]] = True
        plain, centred = told.vectors.compare(vector, top(lasts, open_to, _MOST_LASTING), open_to)
        length = np.log(np.maximum(told["end"] - told["start"], _SHORT_CHARS) / _USUAL_CHARS)
        by_meaning = (centred + _LASTS * lasts)[places] + _LENGTH * length
        related = plain >= _RELATED_IF_PERSONAL if personal else centred >= _RELATED
        return np.where(known, by_meaning * related[places], scores)

    def _updates(self, row: int, facts: Array) -> list[int]:
        told = self._told
        later = (facts & (told["vector"] >= 0) & (told["key"] > told["key"][row])).nonzero()[0]
        if not told.vectors or told["vector"][row] < 0 or not len(later):
            return []
        later = later[-_LATER_COMPARED:]
        vectors = told.vectors.centred(told["vector"][np.append(later, row)])
        close = np.einsum("ij,j->i", vectors[:-1], vectors[-1])
        close += _CHANGE_BONUS * told["change"][later]
        found: list[int] = later[top(close, close >= _REPLACES, _UPDATES_EACH)].tolist()
        return found

    def facts(self) -> list[int]:
        """Best first, each after those that may have replaced it."""
        facts = self._allowed & ~self._told["wish"]
        scores = self._scores(facts)
        rows: list[int] = []
        for rank, row in enumerate(top(scores, facts & (scores >= _BEARS), _MOST).tolist()):
            rows += [*(self._updates(row, facts) if rank < _UPDATED else ()), row]
        return list(dict.fromkeys(rows))
