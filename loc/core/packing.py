"""Choose the recalled passages that fit in the room for a frame."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context.core.frames import CLOSING, OPENING, Passage
from library_of_context.core.refs import Place

_A_MARKER = "[10] "  # for counting, before the number is known
_GIVE_UP_AFTER = 12  # passages in a row that are too large for the room left
_NEAR_MISSES = 5  # that the account shows, so that a user can see where the line fell


class Packed(NamedTuple):
    chosen: list[Passage]
    missed: list[Passage]  # the first few
    tokens: int  # of the frame, by its parts, which do not quite add up


def pack(
    passages: Iterable[Passage], tokens: int, count: Callable[[str], int], most: int | None
) -> Packed:
    """The best passages whose frame fits in `tokens`."""
    chosen: list[Passage] = []
    missed: list[Passage] = []
    headings: set[str] = set()
    texts: set[str] = set()
    sources: set[Place] = set()
    room, failures = tokens - count(OPENING) - count(CLOSING), 0
    for offered in passages:
        scores, source = offered.scores, offered.ref.place
        if offered.text in texts and not scores.pinned:
            continue
        allowed = not scores.weak and (most is None or len(sources) < most or source in sources)
        for passage in (offered, offered.smaller) if allowed else ():
            if passage is None:
                continue
            cost = count(passage.line) + (count(_A_MARKER) if passage.citable else 0)
            cost += 0 if passage.heading in headings else count(passage.heading)
            if cost <= room:
                if offered.smaller:  # the choice is made, and holds if these are packed again
                    passage = replace(passage, scores=scores, smaller=None)
                chosen.append(passage)
                headings.add(passage.heading)
                texts.add(passage.text)
                sources.add(source)
                room, failures = room - cost, 0
                break
        else:
            missed.append(offered)
            failures += 1
            if failures >= _GIVE_UP_AFTER and not scores.pinned:
                break
    return Packed(chosen, missed[:_NEAR_MISSES], tokens - room if chosen else 0)


def trimmed(chosen: Sequence[Passage], excess: int, count: Callable[[str], int]) -> list[Passage]:
    """Counts do not quite add up. Drop the weakest until `excess` tokens are freed."""
    kept = list(chosen)
    while kept and excess > 0:
        excess -= max(1, count(kept.pop().line))
    return kept
