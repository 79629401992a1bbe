"""What can be told of a passage before any query. The index keeps it, and signals weigh it."""

import re
from collections.abc import Iterator
from enum import IntEnum

from library_of_context.core.passages import passages
from library_of_context.core.statements import speaks_of_self
from library_of_context.core.wrappers import stretches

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


def _traits(passage: str, role: str) -> int:
    return (
        Trait.BY_USER * (role == "user")
        | Trait.FIRST_PERSON * speaks_of_self(passage)
        | Trait.TELLS_WHEN * bool(_WHEN.search(passage.lower()))
    )


def described(text: str, role: str, *, is_book: bool) -> Iterator[tuple[int, int, int, int]]:
    """For each passage: its start, end and traits, and the length of its text."""
    if is_book:
        yield from ((start, end, 0, len(text)) for start, end in passages(text))
        return
    for offset, limit, wrapper in stretches(text):
        stretch = text[offset:limit]
        for start, end in passages(stretch) if stretch.strip() else ():
            traits = Trait.WRAPPER if wrapper else _traits(stretch[start:end], role)
            yield offset + start, offset + end, traits, len(stretch)
