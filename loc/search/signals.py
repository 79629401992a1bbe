"""The reasons for which a passage of a conversation is relevant, and their weights.

A signal gives each passage of a shortlist a value of about 0 to 1, and a passage's score is the
weighted sum. The shortlist is picked by words, meaning and date, for the passage and for those
around it, so that the other signals cost the same in a thread of any length.

`python -m bench signals` shows what each is worth on each data set.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from library_of_context.search.column import Array
from library_of_context.search.matches import Matches, top
from library_of_context.search.traits import Trait, lead_code

# The share of a word that counts for the passage this many places on.
LENDING = ((-2, 0.4), (-1, 0.4), (1, 0.7), (2, 0.7))
_LENT_TO = 2  # the farthest of those places
_APART, _FAR_OFF = 8, 2**62  # distances at which nothing is lent: between terms, and at the end
_REACH_STEPS = (1, 2, 3)  # which add up to a reach of six passages
_GUESS = 0.35  # a missing cosine, as a share of the word score
_SELF_CONTAINED_CHARS = 250  # a longer passage needs its neighbours less
# A message counts as long from the first, and as no longer beyond the second times that.
_USUAL_CHARS, _MOST_LENGTHS = 400, 6
_PAUSE_SECONDS, _OPENING_PASSAGES = 3600, 8  # what ends a sitting, and what opens the next
_FIRST_HITS = 8  # their mean stands for the topic
_BESIDE, _FURTHER_OFF = 0.7, 0.8  # what is left of a match one passage away, and again beyond


def best_near(values: Array) -> Array:
    best = values.copy()
    for step in _REACH_STEPS:
        near = best.copy()
        np.maximum(best[step:], near[:-step], out=best[step:])
        np.maximum(best[:-step], near[step:], out=best[:-step])
    return best


def lent(matches: Matches, weights: Array) -> Array:
    """What each passage gets from its neighbours' words. A word counts once, at its best."""
    (terms, rows, _), size = matches.postings, len(matches.index)
    # Each term has a stretch of its own on one line, so that a gap is within one term.
    places = np.concatenate([[-_APART], terms * (size + _APART) + rows, [_FAR_OFF]])
    gaps = places[1:] - places[:-1]
    found: Array = np.zeros(padded := size + 2 * _LENT_TO, np.float32)
    for step, share in LENDING:
        nearest = gaps[1:] > step if step > 0 else gaps[:-1] > _LENT_TO - step
        found += np.bincount(rows + (_LENT_TO + step), weights[terms] * share * nearest, padded)
    return found[_LENT_TO:-_LENT_TO]


class Shortlist:
    """The `rows` that are worth scoring. Its other arrays have a value for every passage."""

    def __init__(self, matches: Matches, most: int) -> None:
        self.matches, self.index = matches, matches.index
        # Squared, so that one rare word outweighs a few common ones.
        weights = matches.postings.rarities**2 * matches.emphasis
        words, borrowed = matches.summed(matches.postings, weights), lent(matches, weights)
        self.scale = float((words + borrowed).max(initial=0)) or 1.0
        self.words, self.lent = words / self.scale, borrowed / self.scale
        self.starts = matches.summed(matches.starts, matches.starts.rarities**2)
        self.starts /= max(self.scale, self.starts.max(initial=0))
        self.dates = np.zeros_like(words) if matches.dates is None else matches.dates
        _, centred, known = matches.cosines
        self.meaning = np.where(known, centred, _GUESS * self.words)
        self.match = (
            WEIGHTS[rare_words] * (self.words + self.lent) + WEIGHTS[meaning] * self.meaning
        )
        self.match /= WEIGHTS[rare_words] + WEIGHTS[meaning]
        self.near = best_near(self.match)
        self.rough = 2 * self.match + self.near + self.starts + self.dates
        self.rows = top(self.rough, matches.allowed & (self.rough > 0), most)

    def at(self, values: Array, step: int = 0) -> Array:
        """For each row, the value of the passage that many places on."""
        return values.take(self.rows + step, mode="clip")

    def has(self, trait: Trait, step: int = 0) -> Array:
        return self.at(self.index["traits"], step) & trait > 0

    @cached_property
    def dependence(self) -> Array:
        chars = self.at(self.index["end"]) - self.at(self.index["start"])
        found: Array = np.minimum(1, _SELF_CONTAINED_CHARS / chars)
        return found

    def scores(self) -> Array:
        total: Array = np.zeros(len(self.rows), np.float32)
        for signal, weight in WEIGHTS.items():
            total += weight * signal(self)
        return total

    def ranked(self, least: float) -> Array:
        """Best first, without those whose match is under this share of the best one's."""
        nearby = np.maximum(self.at(self.match, -1), self.at(self.match, 1))
        nearby = np.maximum(nearby, self.at(self.near) * self.dependence * _FURTHER_OFF)
        bearing = np.maximum(self.at(self.match), _BESIDE * nearby) + self.at(self.dates)
        order = (-self.scores()).argsort(kind="stable")
        weakest = least * bearing.max(initial=0) if least else -np.inf
        found: Array = self.rows[order[bearing[order] >= weakest]]
        return found


def rare_words(some: Shortlist) -> Array:
    """It holds the subject's words."""
    return some.at(some.words)


def word_starts(some: Shortlist) -> Array:
    """It holds words that begin as the subject's do."""
    return some.at(some.starts)


def meaning(some: Shortlist) -> Array:
    """Its vector is close to the subject's."""
    return some.at(some.meaning)


def named_date(some: Shortlist) -> Array:
    """It is from a day that the subject names."""
    return some.at(some.dates)


def leading_word(some: Shortlist) -> Array:
    """It opens with one of the subject's words, as with a speaker's name or a title."""
    wanted = [lead_code(term) for term in some.matches.query.subject.terms]
    return np.isin(some.at(some.index["lead"]), wanted)


def neighbours_words(some: Shortlist) -> Array:
    """It is short, and the passages beside it hold the words that it lacks."""
    return some.at(some.lent) * some.dependence


def answers_a_match(some: Shortlist) -> Array:
    """It follows a question that matches."""
    return some.at(some.match, -1) * some.has(Trait.ASKS, -1)


def near_a_match(some: Shortlist) -> Array:
    """It is short, and in a stretch of talk that matches."""
    return some.at(some.near) * some.dependence


def same_speaker_near(some: Shortlist) -> Array:
    """The same speaker's turn before or after it is close in meaning."""
    return np.maximum(some.at(some.meaning, -2), some.at(some.meaning, 2)) * some.dependence


def like_first_hits(some: Shortlist) -> Array:
    """It is close to the best matches, which finds evidence that is scattered."""
    known = some.at(some.matches.cosines.known)
    if not some.index.vectors or not known.any():
        return np.zeros(len(known), np.float32)
    vectors = some.index.vectors.centred(some.at(some.index["vector"])) * known[:, None]
    centre = vectors[:_FIRST_HITS].sum(axis=0)
    found: Array = np.einsum("ij,j->i", vectors, centre / (np.linalg.norm(centre) or 1))
    return found


def after_a_pause(some: Shortlist) -> Array:
    """It is among the first of a sitting, when people tell their news."""
    steps = np.arange(_OPENING_PASSAGES + 1)
    times = some.index["at"].take(some.rows[:, None] - steps, mode="clip")
    pauses = np.abs(np.diff(times)) > _PAUSE_SECONDS
    pauses |= some.rows[:, None] == steps[:-1]
    found: Array = (pauses / (1 + steps[:-1] / 2)).max(axis=1)
    return found


def first_person(some: Shortlist) -> Array:
    """Its writer speaks of themselves."""
    return some.has(Trait.FIRST_PERSON)


def tells_when(some: Shortlist) -> Array:
    """It says when something happened."""
    return some.has(Trait.TELLS_WHEN)


def long_message(some: Shortlist) -> Array:
    """It is from a long message, which holds many words by chance and costs many tokens."""
    return np.log(np.clip(some.at(some.index["length"]) / _USUAL_CHARS, 1, _MOST_LENGTHS))


def importance(some: Shortlist) -> Array:
    """As the caller gave it."""
    return some.at(some.index["importance"])


WEIGHTS: dict[Callable[[Shortlist], Array], float] = {
    rare_words: 1.0,
    word_starts: 0.6,
    meaning: 1.5,
    named_date: 1.0,
    leading_word: 0.3,
    neighbours_words: 0.6,
    answers_a_match: 0.5,
    near_a_match: 0.9,
    same_speaker_near: 0.4,
    like_first_hits: 0.7,
    after_a_pause: 0.3,
    first_person: 0.2,
    tells_when: 0.25,
    long_message: -0.5,
    importance: 0.2,
}
