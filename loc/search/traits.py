"""What can be told of a passage before any query. The index keeps it, and signals weigh it."""

import re
import zlib
from collections.abc import Iterator
from enum import IntEnum

from library_of_context.core.passages import passages
from library_of_context.core.statements import FIRST_PERSON, QUESTION_MARKS
from library_of_context.core.words import stem, terms
from library_of_context.core.wrappers import stretches

_WHEN = re.compile(
    r"\b(?:yesterday|today|ago|recently|just"
    r"|(?:last|next) (?:night|week|weekend|month|year|\w+day))\b"
)
_ENDING_CHARS = 120  # a question mark within these makes a passage a question
_LEAD_CHARS = 40  # the first term is looked for within these


class Trait(IntEnum):
    """Bits."""

    ASKS = 1  # it ends with a question
    FIRST_PERSON = 2
    TELLS_WHEN = 4
    WRAPPER = 8  # the host wrote it


def lead_code(term: str) -> int:
    return zlib.crc32(stem(term).encode())


def _traits(passage: str) -> int:
    ending = passage[-_ENDING_CHARS:]
    return (
        Trait.ASKS * any(mark in ending for mark in QUESTION_MARKS)
        | Trait.FIRST_PERSON * bool(FIRST_PERSON.search(passage))
        | Trait.TELLS_WHEN * bool(_WHEN.search(passage.lower()))
    )


def described(text: str, *, is_book: bool) -> Iterator[tuple[int, int, int, int, int]]:
    """For each passage: its start, end and traits, the length of its text, and its first term."""
    if is_book:
        yield from ((start, end, 0, len(text), 0) for start, end in passages(text))
        return
    for offset, limit, wrapper in stretches(text):
        stretch = text[offset:limit]
        for start, end in passages(stretch) if stretch.strip() else ():
            passage = stretch[start:end]
            first = terms(passage[:_LEAD_CHARS])[:1]
            traits = Trait.WRAPPER if wrapper else _traits(passage)
            lead = lead_code(*first) if first else 0
            yield offset + start, offset + end, traits, len(stretch), lead
