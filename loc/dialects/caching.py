"""Find the caller's cache markers, and new places for those whose blocks were paged out.

A marker is one field, held here as an object of its own: Anthropic's `cache_control`, OpenAI's
`prompt_cache_breakpoint` or Bedrock's `cachePoint`.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from library_of_context.dialects.blocks import inner, objects
from library_of_context.model.plain import Json

BREAKPOINT = "prompt_cache_breakpoint"
SHORT_LIFE_SECONDS, LONG_LIFE_SECONDS = 300, 3600  # of Claude's cache; each use renews it
_FIELDS = ("cache_control", BREAKPOINT, "cachePoint")
_MARKED_AMONG = 20  # messages; callers move their markers along with the end of the transcript


def own_markers(block: Json) -> Json:
    return {field: block[field] for field in _FIELDS if block.get(field) is not None}


def markers_in(holder: Json) -> list[Json]:
    """In a message or a block, and in the blocks that it holds."""
    inside = objects(holder.get("content") or holder.get("output"))
    found = [marker for block in inside for marker in markers_in(block)]
    return [*found, own] if (own := own_markers(holder)) else found


def _is_long_lived(marker: Json) -> bool:
    return any(inner(value, "ttl") == "1h" for value in marker.values())


def marked_life(system: Any, transcript: Sequence[Json]) -> int | None:
    """How many seconds the conversation stays cached, if Claude's markers say.

    The newest marker decides, as it covers the most.
    """
    for holder in chain(reversed(transcript[-_MARKED_AMONG:]), reversed(objects(system))):
        if found := [marker for marker in markers_in(holder) if BREAKPOINT not in marker]:
            return LONG_LIFE_SECONDS if _is_long_lived(found[-1]) else SHORT_LIFE_SECONDS
    return None


def lost_markers(sent: Sequence[Json], transcript: Sequence[Json]) -> list[Json]:
    """One of each sort is enough, as they all stood in what has gone."""
    lost = [marker for message in transcript for marker in markers_in(message)]
    for marker in (marker for message in sent for marker in markers_in(message)):
        if marker in lost:
            lost.remove(marker)
    sorts = {(_is_long_lived(marker), *marker): marker for marker in lost}
    return list(sorts.values())


def places_for(marker: Json, sent: Sequence[Json]) -> Iterator[int]:
    """The messages that it could go on, best first.

    A request's only five-minute marker goes last, where it caches the most. Any other stays early:
    at the end it would be paid for at every step, or clash with automatic caching. One-hour
    markers must all come before five-minute ones.
    """
    held, is_long_lived = [markers_in(message) for message in sent], _is_long_lived(marker)
    if not (any(held) or is_long_lived or BREAKPOINT in marker):
        yield len(sent) - 1
    others = [i for i, some in enumerate(held) for m in some if _is_long_lived(m) != is_long_lived]
    start, stop = 0, len(sent) - is_long_lived
    if others and is_long_lived:
        stop = others[0]
    elif others:
        start = others[-1]
    yield from (i for i in range(start, stop) if sent[i].get("role") == "user" and not held[i])
