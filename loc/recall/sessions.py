"""Choose passages of a project's other sessions for a turn.

Nearly any prompt shares some words with a project's past, and most prompts are about the work in
hand. So only a session's first prompt, and a question about the past, are answered as a thread's
own recall would answer them. Any other gets a passage or two, and only for a sure match.
"""

from library_of_context.model.scores import Hit
from library_of_context.recall import ranking
from library_of_context.recall.matches import RARE, Matches
from library_of_context.recall.narrowing import picked
from library_of_context.recall.need import names_our_talk, past_tense, question
from library_of_context.recall.traits import Trait

_ABOUT_THE_PAST, _OTHERWISE = 5, 2  # passages; each may bring a few messages with it
_SURE_COVERAGE, _SURE_COSINE = 0.6, 0.55
_TELLING_WORDS = 1.5 * RARE  # in rarity; "commit this" is wholly covered by many a passage


def from_other_sessions(matches: Matches, tokens: int, *, is_first_turn: bool) -> list[Hit]:
    """Best first."""
    allowed = matches.allowed & (matches.index["traits"] != Trait.WRAPPER)
    matches = picked(Matches(matches.index, matches.query, allowed))
    is_question = bool(question(matches))
    if is_first_turn or (is_question and (past_tense(matches) or names_our_talk(matches))):
        hits = ranking.passages_for(matches, tokens)
        # It pads with neighbours, where each of these brings only what belongs to it.
        if found := [hit for hit in hits if not (hit.scores.weak or hit.scores.is_faint)]:
            return sorted(found, key=lambda hit: -hit.scores.total)[:_ABOUT_THE_PAST]
    telling = matches.words >= (RARE if is_question else _TELLING_WORDS)
    by_words = telling & (matches.coverage >= _SURE_COVERAGE)
    by_meaning = (matches.cosines.centred >= _SURE_COSINE) & (matches.words >= RARE)
    by_name = matches.named & (matches.coverage >= _SURE_COVERAGE / 2)
    return ranking.most_relevant(matches, by_words | by_meaning | by_name, _OTHERWISE)
