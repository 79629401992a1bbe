"""Pick the few thousand passages of a large index that are worth ranking.

Ranking makes dozens of arrays with a value for each passage, and picking makes only a few. A
passage is picked for its words, for the signs of its vector, or for its date. A small index is
ranked whole.
"""

import numpy as np

from library_of_context.recall.column import Array
from library_of_context.recall.matches import Matches, SomeMatches, top
from library_of_context.recall.signals import AROUND, Shortlist

LARGE = 16_384  # passages; up to here, ranking them all is as quick as picking
_BY_WORDS = 256
BY_SIGNS = 1024  # more than by words, as signs only roughly tell how close a vector is
_SAMPLED = 32  # one score in so many
_CENTRES = 192  # passages that keep their neighbours; a turn recalls about a hundred at most


def _highest(scores: Array, most: int) -> Array:
    """Of those above 0. The best of a sample set a floor, so that few need to be compared."""
    sample = np.sort(scores[::_SAMPLED])
    floor = sample[-most] if len(sample) >= most else 0
    return top(scores, scores >= floor if floor else scores > 0, most)


def _by_words(whole: Matches, most: int) -> list[Array]:
    found = [] if whole.dates is None else [_highest(whole.dates, most)]
    by_words = [whole.words] if len(whole.postings.found.rows) else []
    if len(whole.starts.found.rows):
        by_words.append(whole.summed(whole.starts, whole.starts.rarities))
    for scores in by_words:
        found.append(_highest(scores if whole.dates is None else scores + whole.dates, most))
    return found


def _in_order(rows: Array) -> Array:
    """Each row once. `np.unique` hashes them, which takes ten times as long."""
    rows = np.sort(rows, axis=None)
    once: Array = rows[np.diff(rows, prepend=-1) > 0]
    return once


def picked(whole: Matches, wanted: int = 0) -> Matches:
    """Enough to find the `wanted` best passages, each by its own words and meaning."""
    if len(whole.index) <= LARGE:
        return whole
    found = _by_words(whole, max(_BY_WORDS, wanted))
    if (vector := whole.query.vector) is not None:
        found.append(whole.index.nearest(vector, whole.allowed, max(BY_SIGNS, wanted)))
    return SomeMatches.of(whole, _in_order(np.concatenate([np.zeros(0, np.intp), *found])))


def with_neighbours(some: Matches) -> Matches:
    """The best of the `picked` passages, each in its part of the conversation."""
    if not isinstance(some, SomeMatches) or not len(some.rows):
        return some
    centres = some.rows[Shortlist(some, _CENTRES).rows]
    rows = (centres[:, None] + AROUND).clip(0, len(some.whole.index) - 1)
    return SomeMatches.of(some.whole, _in_order(rows))
