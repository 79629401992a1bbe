"""Choose the recalled passages that fit in the room for a frame."""

from collections.abc import Callable, Iterable, Sequence

from library_of_context.core.frames import CLOSING, OPENING, Candidate

_A_MARKER = "[10] "  # for counting, before the number is known
_GIVE_UP_AFTER = 12  # candidates in a row that are too large for the room left
_NEAR_MISSES = 5  # that the account shows, so that a user can see where the line fell


def pack(
    candidates: Iterable[Candidate], tokens: int, count: Callable[[str], int], most: int | None
) -> tuple[list[Candidate], list[Candidate]]:
    """The best candidates whose frame fits in `tokens`, and the first few that missed."""
    chosen: list[Candidate] = []
    missed: list[Candidate] = []
    headings: set[str] = set()
    texts: set[str] = set()
    sources: set[tuple[bool, int]] = set()
    room, failures = tokens - count(OPENING) - count(CLOSING), 0
    for candidate in candidates:
        scores, source = candidate.scores, candidate.piece.ref[:2]
        if candidate.piece.text in texts and not scores.pinned:
            continue
        allowed = not scores.weak and (most is None or len(sources) < most or source in sources)
        for piece in (candidate.piece, candidate.smaller) if allowed else ():
            if piece is None:
                continue
            cost = count(piece.line) + (0 if piece.heading in headings else count(piece.heading))
            cost += count(_A_MARKER) if piece.citable else 0
            if cost <= room:
                chosen.append(Candidate(piece, scores) if candidate.smaller else candidate)
                headings.add(piece.heading)
                texts.add(piece.text)
                sources.add(source)
                room, failures = room - cost, 0
                break
        else:
            missed.append(candidate)
            failures += 1
            if failures >= _GIVE_UP_AFTER and not scores.pinned:
                break
    return chosen, missed[:_NEAR_MISSES]


def trimmed(
    chosen: Sequence[Candidate], excess: int, count: Callable[[str], int]
) -> list[Candidate]:
    """Counts do not quite add up. Drop the weakest until `excess` tokens are freed."""
    kept = list(chosen)
    while kept and excess > 0:
        excess -= max(1, count(kept.pop().piece.line))
    return kept
