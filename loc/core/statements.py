"""The sentences in which a user speaks of themselves, or says how they want to be answered.

"My son has a peanut allergy" shares no word with "Suggest a Thai recipe", and is lost in the vector
of a long message. So each such statement gets a vector of its own. A wish, such as "answer
briefly", bears on every request and needs none.

Stored vectors follow these rules, so changing which sentences are statements needs a migration.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from library_of_context.core.wrappers import stretches

_SENTENCE = re.compile(
    r"\S.*?(?:[.!?](?<!\b[A-Z].)(?<!\b[DMS][rst].)(?<!Mrs.)(?=\s)|[。！？।؟]|$)", re.M
)
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_ENDS_CHARS = 600  # what lies deeper inside a message than this was most likely pasted
_SENTENCE_CHARS = range(6, 400)  # a shorter one states nothing, and a longer one is seldom typed
_MOST = 4  # statements of one message

QUESTION_MARKS = ("?", "？", "؟")
# Most patterns here are for lower-case text, as IGNORECASE makes a search three times as slow.
_FIRST_PERSON = re.compile(
    r"\b(?:i(?![.\])/=\u0307]| [=<+])|im|ive|my|mine|we|our"
    r"|ich|meine?[mnrs]?|wir|unsere?|je|j(?=['’])|mon|mes|nous|yo|mis?|soy|tengo|vivo|estoy"
    r"|io|mi[ao]|sono|eu|meu|minha|sou|tenho|ik|mijn|jestem|mój|moja|benim"
    r"|я|мо[йяиё]|меня|мы|أنا|εγώ|μου|είμαι|tôi|saya)\b"
)
_FIRST_PERSON_UNSPACED = re.compile("मैं|मेर[ाीे]|मुझे|我|私|僕|저는|나는|ฉัน|ผม")
# A reaction to the last reply, or the lead-in to a question. A third of first-person sentences are.
_PASSING = re.compile(
    r"\bI(?:['’]ll (?:definitely|try|check|keep|make sure|look|take a|give|let)"
    r"|['’]d (?:like|love) to (?:know|learn|hear)|(?: was| am|['’]m) (?:wondering|curious|glad)"
    r"|['’]m looking for|(?: think I['’]ll| hope| agree| see| understand| appreciate| wonder)\b)",
    re.IGNORECASE,
)
# "I'm vegan, so what should I cook?" is a question that tells something.
_TELLS_THEN_ASKS = re.compile(r"(?:(?:as|since|because|hi|hey|btw|so),? )?(?:I|my|we|our)\b", re.I)

_REPLIES = r"(?:answers?|repl(?:y|ies)|responses?|explanations?)"
_FROM_NOW = r"(?:from (?:now|here) on|going forward|for the rest of (?:this|our) \w+)"
_BRIEF = (
    r"(?:brief|short|shorter|concise|terse|succinct|formal|informal|blunt|direct|simple)(?:ly)?"
)
_CLAUSE = r"(?:^|[,:;] )(?:(?:please|also|and|but|just|oh|ok|can you|could you),? )*"
# Orders on how to answer. After a question in the same message, they are about that question.
_MANNER = re.compile(
    rf"{_CLAUSE}(?:(?:answer|reply|respond|speak|talk)(?: to me| me)?(?: only| very)?"
    rf" (?:{_BRIEF}|in |like |with )|be (?:more |very )?{_BRIEF}|keep (?:it|things) {_BRIEF}"
    rf"|keep (?:all )?(?:your |the )?{_REPLIES}|{_BRIEF} {_REPLIES},? (?:only|please)"
    r"|(?:call|address|refer to) me (?:as |by |(?-i:[A-Z]))"
    r"|stop (?:using|saying|apologi[sz]ing|adding|asking)"
    r"|(?:no|don['’]t use|do not use|avoid) (?:more |any )?"
    r"(?:emojis?|bullet|markdown|jargon|disclaimers|preambles?|apologies)"
    r"|use (?:metric|imperial|british|american|simple|plain) "
    r"|antworte|répondez|réponds|responde (?:en|siempre|breve)|rispondi|отвечай)",
    re.IGNORECASE,
)
# Orders that say that they last.
_STANDING = re.compile(
    rf"{_CLAUSE}(?:(?:always|never) (?:add|answer|ask|assume|be|call|cite|end|explain|format|give"
    r"|include|keep|list|make|mention|provide|put|recommend|reply|respond|run|say|show|speak|start"
    r"|suggest|tell|use|write)\b|when(?:ever)? (?:i ask|you (?:answer|reply|write|give|explain))"
    rf"|(?:{_FROM_NOW}|in (?:the )?future,)(?!,? (?:i|we)\b))|^(?!(?:i|we)\b).*{_FROM_NOW}\W*$"
    rf"|\b(?:(?:all|every) (?:of )?your {_REPLIES}"
    r"|i(?: want|['’]d like| need) you to (?:always|never)"
    r"|i(?: prefer| like| want|['’]d prefer) (?:[\w,]+ ){0,3}(?:answers|replies|responses)\b"
    r"|(?:ab jetzt|von nun an|désormais|a partir de (?:ahora|agora)|d['’]ora in poi)\b)"
    r"|从现在|以后请|今後は"
)
_THIS_ONCE = re.compile(r"\b(?:this (?:time|one|question)|the following|below|above)\b|:$", re.I)
_CHANGE = re.compile(
    r"\b(?:now|new|just|finally|recently|started|stopped|quit|left|moved|moving|relocated|switched"
    r"|changed|sold|bought|got|became|instead|again|anymore|no longer|these days|yesterday)\b"
)


class Statement(NamedTuple):
    start: int
    end: int
    wish: bool


def speaks_of_self(text: str) -> bool:
    return bool(_FIRST_PERSON.search(text.lower()) or _FIRST_PERSON_UNSPACED.search(text))


def _sentences(text: str) -> Iterator[re.Match[str]]:
    """Those near the ends of the user's own words, outside code."""
    own = [(a, b) for a, b, wrapper in stretches(text) if not wrapper and text[a:b].strip()]
    if not own:
        return
    head, tail = own[0][0] + _ENDS_CHARS, own[-1][1] - _ENDS_CHARS
    for start, end in own:
        edges = [edge for code in _CODE.finditer(text, start, end) for edge in code.span()]
        for first, last in zip([start, *edges[1::2]], [*edges[::2], end], strict=True):
            if first < head or last > tail:
                found = _SENTENCE.finditer(text, first, last)
                yield from (one for one in found if one.start() < head or one.end() > tail)


def statements(text: str) -> list[Statement]:
    """Of a user's message, in order."""
    wishes, facts, has_asked = [], [], False
    for sentence in _sentences(text):
        said = sentence[0].rstrip()
        if len(said) not in _SENTENCE_CHARS:
            continue
        span = sentence.start(), sentence.start() + len(said)
        asks = said.endswith(QUESTION_MARKS)
        orders = _STANDING.search(said.lower()) or (not has_asked and _MANNER.search(said))
        tells = not asks or _TELLS_THEN_ASKS.match(said)
        if orders and not _THIS_ONCE.search(said):
            wishes.append(Statement(*span, wish=True))
        elif tells and speaks_of_self(said) and not _PASSING.search(said):
            facts.append(Statement(*span, wish=False))
        has_asked |= asks
    return sorted(wishes[:_MOST] + facts[:_MOST])


def tells_of_change(statement: str) -> bool:
    return bool(_CHANGE.search(statement.lower()))
