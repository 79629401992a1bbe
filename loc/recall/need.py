"""How likely it is that a turn needs the past.

"Which one did I pick?" does, and "Explain decorators" does not. A recalled token costs about twelve
cached ones, so this decides what a chat costs. Each cue adds its weight to the log of the odds. The
weights began as a logistic fit of questions about long chats against those chats' own turns.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from library_of_context.recall.matches import Matches
from library_of_context.recall.traits import QUESTION_MARKS

# Patterns are for lower-case text, as IGNORECASE makes a search three times as slow.
_QUESTION_WORD = re.compile(
    r"(?:^|[.!)] )(?:what|when|where|which|who|whose|why|how|did|do|does|is|are|was|were|has|have"
    r"|tell me|list|name)\b"
)
_PAST_TENSE = re.compile(r"\b(?:did|was|were|had|has|have (?:i|we|you))\b")
_OUR_TALK = re.compile(
    r"\b(?:remember|remind|recall|recap|earlier|previous(?:ly)?|last time|ago|again|so far"
    r"|(?:go|get) back|my name"
    r"|(?:you|i|we)(?:['’]ve| have| had)? (?:said|told|mentioned|recommended|suggested|gave|wrote"
    r"|discussed|talked|decided|agreed|chose|picked|showed|sent|shared)|did (?:you|we)"
    r"|(?:our|this) (?:conversation|chat|discussion))\b"
)
_ADVICE = re.compile(
    r"\b(?:you|should|can|could|how (?:do|to)|best|some|recommend|suggest|ideas|tips)\b"
)
_NEW_WORK = re.compile(
    r"(?:(?:please|now) )?(?:explain|describe|define|teach|compare|write|draft|create|generate)\b"
)
# How a sentence opens that tells or reacts, after any lead-ins. An order opens with its verb.
_TELLS = re.compile(
    r"(?:\w+[,:] |(?:and|but|so|also|just|yesterday|today|\w+ly) ){0,4}+"
    r"(?:(?:i|we|he|she|they|it|that|this|there|you|my|our|his|her|their|your|the|an?|\w{3,}ing"
    r"|thanks?|appreciate|sounds|looks|glad|good|great|nice|sorry|hope|hey|hi|wow|oh|yes|yeah|no"
    r"|\w+ (?:is|are|was|were))\b|[a-z]+[.!]+$)"
)
_REQUEST = re.compile(
    r"\b(?:need|want|like to|please|help me|looking for|wonder\w*|forg[eo]t\w*|meant?|lost"
    r"|should|could|again|before)\b"
)
_OWN = re.compile(r"\b(?:my|our|i|we)\b")
_ENGLISH = re.compile(r"\b(?:the|and|you|my|what|which|how|did|does|with|that|this)\b")
_COSINE_AT_NO_WORDS, _COSINE_A_COVERAGE = 0.15, 0.5  # for a guess from the words
_SHORT_MESSAGE_CHARS = 100  # about one sentence
_CLOSE_ENOUGH = 0.55  # a closer match only shows that the topic is the same
_LONG_TERM = 4  # characters
_BASE = -5.8  # the log of the odds before any cue


def words_found(matches: Matches) -> float:
    """One old passage holds most of its words."""
    return float(matches.coverage.max(initial=0))


def new_words(matches: Matches) -> float:
    """The share of its words that no old passage holds."""
    own = matches.postings.rarities[: len(matches.query.subject.terms)]
    return np.count_nonzero(own == 1) / len(own) if len(own) else 0


def meaning_found(matches: Matches) -> float:
    """One old passage is close to it in meaning.

    Some models know only English, so in another language a low cosine does not outweigh the words.
    """
    found, subject = float(matches.cosines.centred.max(initial=0)), matches.query.subject
    is_english = _ENGLISH.search(subject.lowered) or _ENGLISH.search(subject.earlier)
    if not (is_english and matches.cosines.known.any()):
        found = max(found, _COSINE_AT_NO_WORDS + _COSINE_A_COVERAGE * words_found(matches))
    return min(found, _CLOSE_ENOUGH)


def question(matches: Matches) -> float:
    text = matches.query.subject.lowered
    return any(mark in text for mark in QUESTION_MARKS) or bool(_QUESTION_WORD.search(text))


def past_tense(matches: Matches) -> float:
    return matches.dates is not None or matches.query.subject.asks(_PAST_TENSE)


def names_our_talk(matches: Matches) -> float:
    return matches.query.subject.asks(_OUR_TALK)


def asks_advice(matches: Matches) -> float:
    return matches.query.subject.asks(_ADVICE) and not names_our_talk(matches)


def orders_new_work(matches: Matches) -> float:
    """It does so even on a topic that has come up before."""
    text = matches.query.subject.lowered
    return bool(_NEW_WORK.match(text)) and not (_OWN.search(text) or names_our_talk(matches))


def about_the_user(matches: Matches) -> float:
    return matches.query.subject.asks(_OWN) and not asks_advice(matches)


def only_tells(matches: Matches) -> float:
    """News or a reaction asks for nothing, though it resembles many an old turn.

    The share of its sentences that tell is squared, as any other may be an order.
    """
    subject = matches.query.subject
    if question(matches) or names_our_talk(matches) or _REQUEST.search(subject.lowered):
        return 0
    told = sum(bool(_TELLS.match(sentence)) for sentence in subject.sentences)
    return (told / (len(subject.sentences) or 1)) ** 2


def no_topic(matches: Matches) -> float:
    """Small talk matches older small talk, which tells nothing."""
    return matches.query.subject.weight < 1


def wordy(matches: Matches) -> float:
    """A long message brings its own material."""
    return math.log(1 + len(matches.query.subject.text) / _SHORT_MESSAGE_CHARS)


def takes_up_the_reply(matches: Matches) -> float:
    """Its words, above all the rare ones, are in the last reply, which the model can see."""
    subject = matches.query.subject
    said, weights = subject.reply.casefold(), matches.postings.rarities[: len(subject.terms)] ** 2
    # A short term, such as a number, is inside many others.
    spelt = (f" {t} " if len(t) < _LONG_TERM and t.isascii() else t for t in subject.terms)
    return float(weights @ [term in said for term in spelt] / (weights.sum() or 1))


CUES: dict[Callable[[Matches], float], float] = {
    words_found: 3.0,
    new_words: -3.0,
    question: 2.0,
    past_tense: 1.5,
    names_our_talk: 3.5,
    asks_advice: -3.5,
    orders_new_work: -5.0,
    about_the_user: 1.0,
    only_tells: -3.0,
    no_topic: -5.0,
    wordy: -1.5,
    takes_up_the_reply: -5.0,
    meaning_found: 11.0,
}


def need(matches: Matches) -> float:
    """From 0 to 1."""
    odds = math.exp(_BASE + sum(weight * cue(matches) for cue, weight in CUES.items()))
    return odds / (1 + odds)


def speaks_of_the_past(matches: Matches) -> bool:
    """Its wording says so. Otherwise it may only be on a topic that has come up before."""
    return any(cue(matches) for cue in (past_tense, names_our_talk, about_the_user))
