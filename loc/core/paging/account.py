"""Explain a prompt: where its tokens went, and what was recalled, shortened or left out."""

import math
from collections.abc import Iterable
from operator import attrgetter

from library_of_context.core.events import Ranges, ranges
from library_of_context.core.frames import Candidate
from library_of_context.core.paging.items import Thread
from library_of_context.core.paging.layout import Layout
from library_of_context.core.paging.render import Rendering
from library_of_context.core.values import Absence, Choice, Shortening, Spending


def spending(rendering: Rendering, scale: float) -> Spending:
    spent = rendering.spending
    return Spending(
        system=spent["system"],
        tools=spent["tools"],
        protected=spent["protected"],
        index_card=spent["index_card"],
        recalled=spent["recalled"],
        recent=spent["recent"],
        margin=math.floor(rendering.tokens * (scale - 1)),
    )


def choices(candidates: Iterable[Candidate], *, missed: bool = False) -> list[Choice]:
    reason = attrgetter("reason_missed" if missed else "reason")
    return [
        {"id": c.piece.id, "score": c.scores.total, "reason": reason(c.scores)} for c in candidates
    ]


def shortenings(thread: Thread, layout: Layout) -> list[Shortening]:
    found = []
    for position in (*layout.kept, *range(layout.start, layout.length)):
        item = thread[position]
        if position in layout.clips:
            reason = "too large for the room left: sent as an excerpt"
            found.append(Shortening(id=item.event.event_id, reason=reason))
        if position < layout.reasoning_from and item.reasons:
            reason = "its reasoning was dropped, because what came before it changed"
            found.append(Shortening(id=item.event.event_id, reason=reason))
    return found


def _without(runs: Ranges, holes: Ranges) -> Ranges:
    left = []
    for first, last in runs:
        for low, high in holes:
            if low <= last and high >= first:
                left += [(first, low - 1)] * (low > first)
                first = high + 1
        left += [(first, last)] * (first <= last)
    return tuple(left)


def absences(count: int, path: Ranges, abandoned: Ranges, sent: Iterable[int]) -> list[Absence]:
    shown = ranges(sorted(sent))
    off_path = _without(((1, count),), tuple(sorted((*path, *abandoned, *shown))))
    reasons = {
        "older than the recent window; can be recalled": _without(path, shown),
        "not in the caller's transcript; can be recalled": off_path,
        "edited or regenerated away": _without(abandoned, shown),
    }
    found = sorted((*run, reason) for reason, runs in reasons.items() for run in runs)
    return [Absence(first_sequence=a, last_sequence=b, reason=reason) for a, b, reason in found]
