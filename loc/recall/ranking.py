"""Choose passages for a query. All of it is a pure function of an index and a query.

`best` ranks each passage by its own words and meaning, for books and for a search. Those scores
run from 0 to 1 and hold across indexes, so they are also the ones that are reported.

`recollect` is for a prompt. It gives passages (`signals`) for as many tokens as the turn is likely
to need (`need`), so the budget is a ceiling that is seldom reached. A user's message comes with its
context (`memory`). Allowances are in estimated tokens; the pager counts exactly.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat, takewhile

import numpy as np
from msgspec.structs import replace

from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Hit, Scores
from library_of_context.paging.frames import Passage
from library_of_context.recall import memory
from library_of_context.recall.column import Array
from library_of_context.recall.matches import RARE, Matches, top
from library_of_context.recall.messages import BYTES_A_TOKEN, Messages
from library_of_context.recall.narrowing import picked, with_neighbours
from library_of_context.recall.need import need, question, speaks_of_the_past
from library_of_context.recall.signals import Shortlist, best_near
from library_of_context.recall.traits import Trait

# A passage's own score. A missing cosine is guessed as a share of the word score.
_WORDS, _MEANING, _GUESS = 0.4, 0.6, 0.5
_MATCH, _IMPORTANCE, _RECENCY = 0.9, 0.07, 0.03  # the last two only decide between near equals
_RECENCY_SECONDS = 30 * 86_400  # its half-life
_SCORE_DIGITS = 4  # more would only be noise
_ALL_WORDS, _CLOSE = 0.9, 0.28  # either of these, or a rare word, makes a passage a direct match

# Allowances.
_FOR_THE_PAST = 4000  # for a turn that surely needs it; recall gains little beyond this
_FOR_AN_OLD_TOPIC = 1800  # the most for one that only matches it
_FOR_SURE_MATCHES = 500  # two passages or so, in any turn
_FOR_MESSAGES = 850  # of the user's that bear on the turn, most of which the block has already
_FOR_NEWS = 1000  # what a user says in a few other chats
_FOR_GUESSED_BOOKS = 600  # one chapter
_FOR_A_REMARK = 1200  # two chapters
# For estimates: a passage's label, and that label under a date of its own.
_LABEL_TOKENS, _HEADED_LABEL_TOKENS = 3, 18

_UNLIKELY = 0.15  # a turn with less need than this gets one sure match at most
# A passage that reaches either threshold is a sure match, and this many come whatever the need.
_SURE_COVERAGE, _SURE_COSINE, _SURE_MATCHES = 0.6, 0.5, 3
# Unless one passage is relevant, only a few guesses come. Each must be near some relevance.
_RELEVANT, _NEAR_RELEVANT = 0.3, 0.15
# The share of the best score under which a passage is padding. The evidence for a question may be
# faint and scattered, but an order such as "fix that parser" points at one thing.
_PADDING_IN_A_QUESTION, _PADDING_IN_AN_ORDER = 0.33, 0.5
_SHORTLIST, _TOKENS_A_ROW = 60, 10  # rows that are scored: the least, and one more for so many
_NEAR_MISSES = 3  # that are reported, so that a user can see where the line fell
# In a turn, a book needs this share of the best one's score. Under this cosine even the best is a
# guess: most of a chat's unrelated turns stay under it, and 19 in 20 questions on the books pass.
_OF_THE_BEST_BOOK, _BOOK_COSINE = 0.45, 0.36


def _match(matches: Matches, rows: Array | slice) -> Array:
    lexical, (cosine, _, known) = matches.lexical[rows], matches.cosines
    found: Array = _WORDS * lexical + _MEANING * np.where(
        known[rows], cosine[rows], _GUESS * lexical
    )
    return found


def _totals(matches: Matches, rows: Array) -> tuple[Array, Array]:
    """Each passage's own score, and its recency."""
    index = matches.index
    recency = 0.5 ** (np.maximum(0, matches.query.now - index["at"][rows]) / _RECENCY_SECONDS)
    total = _MATCH * _match(matches, rows) + _IMPORTANCE * index["importance"][rows]
    return np.minimum(total + _RECENCY * recency, 1).round(_SCORE_DIGITS), recency


def _hits(matches: Matches, rows: Array, weak: int = 0) -> list[Hit]:
    """The last `weak` of them are only reported."""
    index, (total, recency) = matches.index, _totals(matches, rows)
    parts = total, matches.cosines.plain[rows], matches.lexical[rows], recency
    are_weak = [False] * (len(rows) - weak) + [True] * weak
    scores = map(Scores, *(part.tolist() for part in parts), are_weak)
    keys, starts, ends = (index[name][rows].tolist() for name in ("key", "start", "end"))
    refs = map(
        Ref, repeat(SourceKind.BOOK if index.of_books else SourceKind.EVENT), keys, starts, ends
    )
    return list(map(Hit, refs, scores))


def _direct(matches: Matches) -> Array:
    by_words = (matches.words >= RARE) | (matches.lexical > _ALL_WORDS)
    direct: Array = by_words | (matches.cosines.plain >= _CLOSE)
    return direct


def best(matches: Matches, most: int, *, relevant_only: bool) -> list[Hit]:
    matches = picked(matches, 2 * most)
    found = _direct(matches) if relevant_only else (matches.words > 0) | matches.cosines.known
    rough = _MATCH * _match(matches, slice(None)) + _IMPORTANCE * matches.index["importance"]
    rows = top(rough, found, 2 * most)
    total, _ = _totals(matches, rows)
    return _hits(matches, rows[(-total).argsort(kind="stable")[:most]])


def best_said(matches: Matches, most: int) -> list[Hit]:
    """As `best`, among what the user and the assistant said."""
    is_said = matches.index["traits"] & (Trait.BY_USER | Trait.BY_ASSISTANT) > 0
    said = Matches(matches.index, matches.query, matches.allowed & is_said)
    return best(said, most, relevant_only=False)


def _within(matches: Matches, rows: Array, tokens: float) -> Array:
    """The first rows, as long as half of the last one fits."""
    sizes = matches.index["bytes"][rows] / BYTES_A_TOKEN + _LABEL_TOKENS
    kept: Array = rows[sizes.cumsum() - sizes / 2 <= tokens]
    return kept


def _sure(matches: Matches) -> Array:
    close = matches.cosines.centred >= _SURE_COSINE
    sure: Array = close | (matches.coverage >= _SURE_COVERAGE) | matches.named
    return sure


def _rows_to_recall(matches: Matches, tokens: int, allowance: float, least: float) -> Array:
    """Best first."""
    relevance, sure = matches.relevance, _sure(matches)
    most = _SHORTLIST + int(min(allowance, 2 * tokens)) // _TOKENS_A_ROW
    ranked = Shortlist(matches, most).ranked(least, spared=matches.named)
    ranked = ranked[best_near(relevance)[ranked] >= _NEAR_RELEVANT]
    if relevance.max(initial=0) < _RELEVANT:
        ranked = ranked[_direct(matches)[ranked]][:_SURE_MATCHES]
    taken = _within(matches, ranked, allowance)
    regardless = _within(matches, ranked[sure[ranked]][:_SURE_MATCHES], _FOR_SURE_MATCHES)
    return np.array([*dict.fromkeys([*taken.tolist(), *regardless.tolist()])], np.intp)


def _one_sure_match(matches: Matches) -> Array:
    """For a turn that is unlikely to need the past, which is not worth ranking it all."""
    relevance = matches.relevance
    return top(relevance, _sure(matches) & ((relevance >= _RELEVANT) | matches.named), 1)


def _near_misses(matches: Matches, recalled: Array) -> Array:
    left_out = matches.allowed & (matches.relevance > 0)
    left_out[recalled] = False
    return top(matches.relevance, left_out, _NEAR_MISSES)


def _allowance(matches: Matches, likely: float) -> tuple[float, float]:
    """The tokens of passages that a turn gets, and the share of the best score that each needs."""
    tokens = _FOR_THE_PAST * max(0, likely - _UNLIKELY) / (1 - _UNLIKELY)
    if tokens and not speaks_of_the_past(matches):
        tokens = min(tokens, _FOR_AN_OLD_TOPIC)
    return tokens, _PADDING_IN_A_QUESTION if question(matches) else _PADDING_IN_AN_ORDER


def _passages(matches: Matches, tokens: int, allowance: float, least: float) -> list[Hit]:
    if allowance:
        matches = with_neighbours(matches)
        rows = _rows_to_recall(matches, tokens, allowance, least)
    else:
        rows = _one_sure_match(matches)
    missed = _near_misses(matches, rows)
    return _hits(matches, np.concatenate([rows, missed]), len(missed))


def passages_for(matches: Matches, tokens: int) -> list[Hit]:
    """As many as the turn is likely to need, with no context. `matches` come from `picked`."""
    return _passages(matches, tokens, *_allowance(matches, need(matches)))


def most_relevant(matches: Matches, eligible: Array, most: int) -> list[Hit]:
    return _hits(matches, top(matches.relevance, eligible, most))


def recollect(matches: Matches, tokens: int, *, asked_for: bool = False) -> list[Hit]:
    """Best first. `asked_for` says that the caller named the subject, and so wants the past."""
    if (wrappers := matches.index["traits"] == Trait.WRAPPER).any():
        matches = Matches(matches.index, matches.query, matches.allowed & ~wrappers)
    messages, matches = Messages(matches), picked(matches)
    likely = need(matches)
    # A question about the past is answered by passages, and needs the room for them.
    for_messages = min(_FOR_MESSAGES, tokens / 2) * (1 - likely) ** 2
    told = memory.bears_on_the_turn(messages, matches, for_messages)
    allowance, least = (_FOR_THE_PAST, 0.0) if asked_for else _allowance(matches, likely)
    found = _passages(matches, tokens, allowance, least)
    first = memory.in_context(messages, found[:1], math.inf)
    # When the passages alone fill the room, only the best one gets its context.
    for_context = min(tokens - allowance, max(allowance, _FOR_SURE_MATCHES) / 2)
    rest = memory.in_context(messages, found[1:], for_context)
    return [*memory.said_elsewhere(messages, _FOR_NEWS), *first, *told, *rest]


def _first(passages: Iterable[Passage], tokens: float) -> Iterator[Passage]:
    for passage in passages:
        if tokens <= 0:
            return
        yield passage
        tokens -= len(passage.text.encode()) / BYTES_A_TOKEN + _HEADED_LABEL_TOKENS


def books_for_a_turn(hits: Sequence[Hit], books: Iterable[Passage]) -> Iterator[Passage]:
    """Those of the best books that a user's message calls for. `books` are the `hits`, read."""
    closest = max((hit.scores.vector for hit in hits), default=0)
    good = takewhile(lambda b: b.scores.total >= _OF_THE_BEST_BOOK * hits[0].scores.total, books)
    return _first(good, _FOR_GUESSED_BOOKS if 0 < closest < _BOOK_COSINE else _FOR_THE_PAST)


def kept_for_a_remark(recalled: Iterable[Passage]) -> Iterator[Passage]:
    """The first of what the last request recalled, so that a cut does not take it away."""
    scores = Scores(_RELEVANT, why="recalled for the request that this turn follows up")
    return _first((replace(passage, scores=scores) for passage in recalled), _FOR_A_REMARK)


def merged(
    hits: Sequence[Hit], own: Iterator[Passage], books: Iterable[Passage]
) -> Iterator[Passage]:
    """A thread's passages keep their order, and the nth competes with their nth best score."""
    ranks = sorted(-1 if hit.scores.why else -hit.scores.total for hit in hits)
    pairs = ((-book.scores.total, book) for book in books), zip(ranks, own, strict=False)
    return (passage for _, passage in heapq.merge(*pairs, key=lambda pair: pair[0]))
