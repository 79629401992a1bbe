"""Choose the recalled passages that fit in the room for a frame."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context.model.refs import Place
from library_of_context.model.tags import CLOSING, OPENING
from library_of_context.paging.frames import SAME_DAY, Passage, Words

_A_MARKER = "[10] "  # for counting, before the number is known
_GIVE_UP_AFTER = 12  # passages in a row that are too large for the room left
_NEAR_MISSES = 5  # that the account shows, so that a user can see where the line fell


class Packed(NamedTuple):
    chosen: list[Passage]
    missed: list[Passage]  # the first few
    tokens: int  # of the frame, by its parts, which do not quite add up


class _Frame:
    """The passages that have been taken, and the room that they leave."""

    def __init__(self, room: int, count: Callable[[str], int]) -> None:
        self.room, self._count = room, count
        self.chosen: list[Passage] = []
        self.places: set[Place] = set()
        self._sections: set[tuple[str, str]] = set()
        self._headings: set[str] = set()
        self._said: set[tuple[Words, str]] = set()

    def repeats(self, passage: Passage) -> bool:
        """The same words on another day may be another entry in a log, and so are no repeat."""
        return (passage.words, passage.heading if passage.ref.is_message else "") in self._said

    def take(self, passage: Passage) -> bool:
        """With all of its context, or not at all."""
        new = [passage, *(one for one in passage.context if not self.repeats(one))]
        sections = {one.section for one in new} - self._sections
        cost = sum(self._count(SAME_DAY if h in self._headings else h) for h, _ in sections)
        cost += sum(self._count(one.line) for one in new)
        cost += self._count(_A_MARKER) if passage.citable else 0
        if cost > self.room:
            return False
        self.room -= cost
        self.chosen += new
        self._sections |= sections
        self._headings.update(heading for heading, _ in sections)
        self.places.update(one.ref.place for one in new)
        self._said.update((one.words, day) for one in new for day in ("", one.heading))
        return True


def pack(
    passages: Iterable[Passage],
    tokens: int,
    count: Callable[[str], int],
    most: int | None = None,
    opening: str = OPENING,
) -> Packed:
    """The best passages whose frame fits in `tokens`, from `most` sources at most."""
    frame = _Frame(tokens - count(opening) - count(CLOSING), count)
    missed: list[Passage] = []
    failures = 0
    for offered in passages:
        scores = offered.scores
        if frame.repeats(offered) and not scores.pinned:
            continue
        forms = [offered]
        if offered.smaller:  # once the choice is made, it holds if these are packed again
            forms = [replace(p, scores=scores, smaller=None) for p in (offered, offered.smaller)]
        is_allowed = most is None or len(frame.places) < most or offered.ref.place in frame.places
        if is_allowed and not scores.weak and any(map(frame.take, forms)):
            failures = 0
            continue
        missed.append(offered)
        failures += 1
        if failures >= _GIVE_UP_AFTER and not scores.pinned:
            break
    return Packed(frame.chosen, missed[:_NEAR_MISSES], tokens - frame.room if frame.chosen else 0)


def trimmed(chosen: Sequence[Passage], excess: int, count: Callable[[str], int]) -> list[Passage]:
    """Counts do not quite add up. Drop the weakest until `excess` tokens are freed."""
    kept, dropped = list(chosen), set()
    while kept and excess > 0:
        dropped.add((weakest := kept.pop()).ref)
        excess -= max(1, count(weakest.line))
    return [passage for passage in kept if dropped.isdisjoint(one.ref for one in passage.context)]
