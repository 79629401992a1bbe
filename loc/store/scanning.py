"""Find words in every thread of a collection by reading them all, newest first.

An index would rank better, but each thread or user has its own, and loading them all takes longer
than this. It also needs no model, and finds a part of a name or of a number.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from library_of_context.hosts.wrappers import own_words
from library_of_context.model.events import Event
from library_of_context.store.store import Store
from library_of_context.text.words import STOP_WORDS, stem

MOST_WORDS = 32
_CANDIDATES = 1000  # the newest events that hold the words; only these are ranked
_WORDS_ALONE = 4  # the longest, when no event holds them all; each may cost a whole reading
_EACH_SESSION = 3  # matches, so that one long session does not fill the list
_SHORTEST_STEM = 4  # letters; a shorter one is part of too many other words
_PUNCTUATION = "\"'`.,;:!?()[]{}<>¿¡“”„«»。，？"


class Found(NamedTuple):
    session_id: str
    event: Event
    text: str  # of the event, without a host's wrappers
    at: int  # where the best of its matches begins
    has_every_word: bool


def _words(query: str) -> list[str]:
    """Without stop words, and less their endings."""
    typed = [word.strip(_PUNCTUATION) or word for word in query.split()]
    telling = [word for word in typed if word.lower() not in STOP_WORDS] or typed

    def stemmed(word: str) -> str:
        root = stem(word.lower()) if word.isalpha() else ""
        is_its_start = len(root) >= _SHORTEST_STEM and word.lower().startswith(root)
        return word[: len(root)] if is_its_start else word

    return sorted(dict.fromkeys(map(stemmed, telling)), key=len, reverse=True)[:MOST_WORDS]


def _spellings(word: str) -> list[str]:
    """As the store's JSON has it. A database ignores the case of ASCII letters only."""
    forms = [word] if word.isascii() else [word, word.lower(), word.upper(), word.capitalize()]
    return [msgspec.json.encode(form).decode()[1:-1] for form in dict.fromkeys(forms)]


def _ranked(
    candidates: Iterable[tuple[str, Event]], phrase: str, weights: dict[str, float]
) -> list[Found]:
    """By the words that each holds, then the exact phrase, then whole words, and then by time."""
    scored = []
    whole = [re.compile(rf"(?<!\w){re.escape(w.lower())}(?!\d)") for w in weights]
    distinct = {
        (s, own_words(e.content) if e.role == "user" else e.content): e for s, e in candidates
    }
    for (session_id, text), event in distinct.items():
        lowered = text.lower()
        if not (held := [word for word in weights if word.lower() in lowered]):
            continue
        exact = lowered.find(phrase.lower())
        at = exact if exact >= 0 else lowered.find(max(held, key=weights.__getitem__).lower())
        starts = sum(bool(pattern.search(lowered)) for pattern in whole)
        score = sum(map(weights.__getitem__, held)), exact >= 0, starts, event.occurred_at
        scored.append((score, Found(session_id, event, text, at, len(held) == len(weights))))
    return [found for _, found in sorted(scored, key=lambda pair: pair[0], reverse=True)]


def scan(store: Store, collection: str, query: str, most: int) -> list[Found]:
    """Events that hold all the words, best first. If none does, those that hold the rarest."""

    def holding(words: Sequence[str]) -> list[tuple[str, Event]]:
        return store.events_holding(collection, [*map(_spellings, words)], _CANDIDATES)

    words, phrase = _words(query), " ".join(query.split())
    candidates = holding(words)
    if len(candidates) == _CANDIDATES and len(phrase.split()) > 1:
        candidates += holding([phrase])  # which may be older than all of those
    found = [f for f in _ranked(candidates, phrase, dict.fromkeys(words, 1)) if f.has_every_word]
    if not found and len(words) > 1:
        alone = {word: holding([word]) for word in words[:_WORDS_ALONE]}
        counts = {word: len(alone[word]) if word in alone else _CANDIDATES for word in words}
        rarity = {word: 1 / math.log(2 + count) for word, count in counts.items()}
        found = _ranked((each for some in alone.values() for each in some), phrase, rarity)
    taken, kept = Counter[str](), []
    for each in found:
        taken[each.session_id] += 1
        kept += [each] * (taken[each.session_id] <= _EACH_SESSION)
    return kept[:most]
