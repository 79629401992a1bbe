"""Explain a prompt: where its tokens went, and what was shortened or left out."""

import math

from library_of_context.model.parts import Part
from library_of_context.model.thread_state import Ranges, ranges
from library_of_context.model.values import Absence, Shortening
from library_of_context.paging.items import sent_positions
from library_of_context.paging.layout import LEAD_IN, Clip, Layout
from library_of_context.paging.records import Request
from library_of_context.paging.render import Rendering
from library_of_context.paging.view import View


def spending(rendering: Rendering, scale: float) -> dict[str, int]:
    """The fields of a `Spending`."""
    return rendering.spending | {"margin": math.floor(rendering.tokens * (scale - 1))}


def _reason(part: Part, clip: Clip) -> str:
    if clip.outdated:
        rest = "its other passages are sent" if clip.kept else "sent as a stub"
        return f"later steps changed what it shows: {rest}"
    if part.kind == "media":
        return "no room for its media: sent without it"
    return f"too large for the room left: sent as {'an excerpt' if clip.kept else 'a stub'}"


def shortenings(thread: View, layout: Layout) -> list[Shortening]:
    """Each event of which the request holds only a part."""
    found: list[tuple[int, str]] = []
    for position, clips in layout.clips.items():
        parts = enumerate(thread[position].clippable)
        found += ((position, _reason(part, clips[i])) for i, part in parts if i in clips)
    for position in thread.native(layout.positions()) if layout.reasoning_from else ():
        if position < layout.reasoning_from and thread[position].reasons:
            found.append(
                (position, "its reasoning was dropped, because what came before it changed")
            )
    for place, quotes in layout.quotes.items():
        where = "on the index card" if place == LEAD_IN else "after a later message"
        found += ((quote.position, f"passages of it are quoted {where}") for quote in quotes)
    return [
        Shortening(id=thread[position].event.event_id, reason=reason)
        for position, reason in sorted(set(found))
    ]


def _without(runs: Ranges, holes: Ranges) -> Ranges:
    left = []
    for first, last in runs:
        for low, high in holes:
            if low <= last and high >= first:
                if low > first:
                    left.append((first, low - 1))
                first = high + 1
        if first <= last:
            left.append((first, last))
    return tuple(left)


def absences(count: int, request: Request, thread: View) -> list[Absence]:
    """The runs of a thread's first `count` events that the request does not hold as messages."""
    layout, path, abandoned = request.layout, request.path, request.abandoned
    sent = {thread.path[position] for position in sent_positions(thread, layout)}
    shown = ranges(sorted(sent.union(request.protected)))
    in_force = ranges(sorted(thread.path[position] for position in layout.dropped))
    off_path = _without(((1, count),), tuple(sorted((*path, *abandoned, *shown))))
    reasons = {
        "older than the recent window; can be recalled": _without(_without(path, shown), in_force),
        "an instruction or an unknown item that may be in force, but had no room": in_force,
        "not in the caller's transcript; can be recalled": off_path,
        "edited or regenerated away": _without(abandoned, shown),
    }
    found = sorted((*run, reason) for reason, runs in reasons.items() for run in runs)
    return [Absence(first_sequence=a, last_sequence=b, reason=reason) for a, b, reason in found]
