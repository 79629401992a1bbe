"""What can be told of a passage before any query. The index keeps it, and signals weigh it."""

import re
from collections.abc import Iterator
from enum import IntEnum

from library_of_context.hosts.wrappers import split_at_wrappers
from library_of_context.recall.passages import passages

QUESTION_MARKS = ("?", "？", "؟")
# Patterns are for lower-case text, as IGNORECASE makes a search three times as slow.
_FIRST_PERSON = re.compile(
    r"\b(?:i(?![.\])/=\u0307]| [=<+])|im|ive|my|mine|we|our"
    r"|ich|meine?[mnrs]?|wir|unsere?|je|j(?=['’])|mon|mes|nous|yo|mis?|soy|tengo|vivo|estoy"
    r"|io|mi[ao]|sono|eu|meu|minha|sou|tenho|ik|mijn|jestem|mój|moja|benim"
    r"|я|мо[йяиё]|меня|мы|أنا|εγώ|μου|είμαι|tôi|saya)\b|मैं|मेर[ाीे]|मुझे|我|私|僕|저는|나는|ฉัน|ผม"
)
_WHEN = re.compile(
    r"\b(?:yesterday|today|ago|recently|just"
    r"|(?:last|next) (?:night|week|weekend|month|year|\w+day))\b"
)


class Trait(IntEnum):
    """Bits."""

    BY_USER = 1
    FIRST_PERSON = 2
    TELLS_WHEN = 4
    WRAPPER = 8  # the host wrote it; such a passage has no other trait
    BY_ASSISTANT = 16
    ENDS_IN_A_QUESTION = 32


def traits_of(passage: str, role: str) -> int:
    lowered = passage.lower()
    return (
        Trait.BY_USER * (role == "user")
        | Trait.BY_ASSISTANT * (role == "assistant")
        | Trait.ENDS_IN_A_QUESTION * passage.rstrip().endswith(QUESTION_MARKS)
        | Trait.FIRST_PERSON * bool(_FIRST_PERSON.search(lowered))
        | Trait.TELLS_WHEN * bool(_WHEN.search(lowered))
    )


def described(text: str, role: str, *, is_book: bool) -> Iterator[tuple[int, int, int, int]]:
    """For each passage: its start, end and traits, and the length of its text."""
    if is_book:
        yield from ((start, end, 0, len(text)) for start, end in passages(text))
        return
    for offset, limit, wrapper in split_at_wrappers(text):
        piece = text[offset:limit]
        for start, end in passages(piece) if piece.strip() else ():
            traits = Trait.WRAPPER if wrapper else traits_of(piece[start:end], role)
            yield offset + start, offset + end, traits, len(piece)
