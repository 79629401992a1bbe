"""An exchange is a user's message with all that answered it: replies, calls and results."""

from collections.abc import Iterable, Sequence, Set

from library_of_context.model.events import Event, EventHeader
from library_of_context.model.values import INSTRUCTION_ROLES

_NO_ANSWERS = ("user", *INSTRUCTION_ROLES)


def answers_to(asked: Set[int], later: Iterable[tuple[int, Event | EventHeader]]) -> set[int]:
    """Those of the `later` events, which come in order by sequence, that go on from these."""
    found: set[int] = set()
    for sequence, event in later:
        if event.role not in _NO_ANSWERS and (event.parent in asked or event.parent in found):
            found.add(sequence)
    return found


def exchange_of(sequence: int, headers: Sequence[EventHeader]) -> list[int]:
    """The exchange that an event is in, with the answers that were regenerated away."""
    while (
        header := headers[sequence - 1]
    ).role not in _NO_ANSWERS and 0 < header.parent < sequence:
        sequence = header.parent
    return [sequence, *sorted(answers_to({sequence}, enumerate(headers[sequence:], sequence + 1)))]
