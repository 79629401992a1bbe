"""The reasons for which a passage of a conversation is relevant, and their weights.

A signal gives each passage of a shortlist a value of about 0 to 1, and a passage's score is the
weighted sum. The shortlist is picked by words, meaning and date, for the passage and for those
around it, so that the other signals cost the same in a thread of any length.

`python -m bench signals` shows what each is worth. A signal stays only if it pays on two data sets.
"""

from collections.abc import Callable

import numpy as np

from library_of_context.recall.column import Array
from library_of_context.recall.matches import Matches, top
from library_of_context.recall.traits import Trait

# The places around a passage, and the say that each has. What went before says more, as a reply
# often leaves its subject unnamed. Its own place counts too, or a lone match would lose to those.
AROUND = np.arange(-4, 5)
_SAY = np.array([1, 1, 4, 5, 2, 3, 2, 1, 1], np.float32) / 20
_REACH_STEPS = (1, 2, 3)  # which add up to a reach of six passages
_GUESS = 0.35  # a missing cosine, as a share of the word score
_SELF_CONTAINED_CHARS = 250  # a longer passage needs its neighbours less
# A message counts as long from the first, and as no longer beyond the second times that.
_USUAL_CHARS, _MOST_LENGTHS = 400, 6
_PAUSE_SECONDS, _OPENING_PASSAGES = 3600, 8  # what ends a sitting, and what opens the next
_FIRST_HITS = 8  # their mean stands for the topic
_PLAIN_SURPLUS = 0.2  # a speaker with this much over their share of the matches is the one meant
_EVEN_MATCHES = 5  # imagined ones that favour neither side, so that a few real ones do not decide
_WITH_THEIR_REPLIES = 2  # the best few keep the passage after them: a question alone tells nothing


def best_near(values: Array) -> Array:
    best = values.copy()
    for step in _REACH_STEPS:
        near = best.copy()
        np.maximum(best[step:], near[:-step], out=best[step:])
        np.maximum(best[:-step], near[step:], out=best[:-step])
    return best


class Shortlist:
    """The `rows` that are worth scoring. Its other arrays have a value for every passage."""

    def __init__(self, matches: Matches, most: int) -> None:
        self.matches, self.index = matches, matches.index
        # Squared, so that one rare word outweighs a few common ones.
        words = matches.summed(matches.postings, matches.postings.rarities**2 * matches.emphasis)
        # Halfway from the best passage to one unique word, so that a poor best is no full match.
        full = (float(words.max(initial=0)) + 1) / 2
        self.words = words / full
        self.starts = matches.summed(matches.starts, matches.starts.rarities**2)
        self.starts /= max(full, self.starts.max(initial=0))
        self.dates = np.zeros_like(words) if matches.dates is None else matches.dates
        _, centred, known = matches.cosines
        self.meaning = np.where(known, centred, _GUESS * self.words)
        self.match = WEIGHTS[rare_words] * self.words + WEIGHTS[meaning] * self.meaning
        self.match /= WEIGHTS[rare_words] + WEIGHTS[meaning]
        rough = 2 * self.match + best_near(self.match) + self.starts + self.dates
        self.rows = top(rough, matches.allowed & (rough > 0), most)

    def at(self, values: Array) -> Array:
        """The value for each row."""
        return values.take(self.rows)

    def has(self, trait: Trait) -> Array:
        return self.at(self.index["traits"]) & trait > 0

    def scores(self) -> Array:
        total: Array = np.zeros(len(self.rows), np.float32)
        for signal, weight in WEIGHTS.items():
            total += weight * signal(self)
        return total

    def ranked(self, least: float = 0, spared: Array | None = None) -> Array:
        """Best first. Those under this share of the best score are left out, unless spared."""
        scores = self.scores()
        order = (-scores).argsort(kind="stable")
        rows: Array = self.rows[order]
        if not least or not len(rows):
            return rows
        best = scores[order[0]]  # which may be negative, as one weight is
        kept = scores[order] >= best - (1 - least) * abs(best)
        if spared is not None:
            kept |= spared[rows]
        for row in rows[:_WITH_THEIR_REPLIES].tolist():
            kept |= rows == row + 1
        return rows.compress(kept)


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


def near_a_match(some: Shortlist) -> Array:
    """It is short, and the talk around it matches."""
    around = some.match.take(some.rows[:, None] + AROUND, mode="clip").clip(min=0)
    chars = some.at(some.index["end"]) - some.at(some.index["start"])
    dependence = np.minimum(1, _SELF_CONTAINED_CHARS / chars)
    # A mean of cubes, so that one good match outweighs several faint ones.
    found: Array = np.cbrt((around * around * around) @ _SAY) * dependence
    return found


def speaker(some: Shortlist) -> Array:
    """It is by the side of the conversation that says more on the subject, passage for passage."""
    by_user, close = some.index["traits"] & Trait.BY_USER > 0, np.maximum(some.meaning, 0)
    total, usual_share = close.sum(), np.count_nonzero(by_user) / (len(by_user) or 1)
    surplus = ((close * by_user).sum() - usual_share * total) / (total + _EVEN_MATCHES)
    to_user = min(max(0.5 + surplus / _PLAIN_SURPLUS / 2, 0), 1)
    return np.where(some.at(by_user), to_user, 1 - to_user)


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
    """As the caller gave it. No data set gives any: this is a setting, not a guess."""
    return some.at(some.index["importance"])


WEIGHTS: dict[Callable[[Shortlist], Array], float] = {
    rare_words: 1.0,
    word_starts: 0.6,
    meaning: 1.2,
    named_date: 1.0,
    near_a_match: 3.0,
    speaker: 0.4,
    like_first_hits: 0.7,
    after_a_pause: 0.3,
    first_person: 0.2,
    tells_when: 0.2,
    long_message: -0.5,
    importance: 0.2,
}
