"""Apply clips to a group, and choose the clips that make a group fit."""

from collections.abc import Mapping, Sequence

from library_of_context.dialects import Dialect
from library_of_context.model.plain import Json
from library_of_context.paging import markers
from library_of_context.paging.items import Item, Thread
from library_of_context.paging.layout import Clip, Clips
from library_of_context.text.excerpts import choose_ranges
from library_of_context.text.selection import choose_units

MARKER_TOKENS = 35  # about the most that a marker takes, so a shorter text is never clipped
_HEADING_TOKENS = 50  # of an outline's excerpt, whose marker also gives its shape
_SHRINK = 7 / 8  # at each attempt that is still too large
_MEDIA_SHARE = 0.85  # media cannot be shortened, only left out, so it is served first


def _clipped(item: Item, clips: Clips, dialect: Dialect, read_tool: str) -> Json | None:
    message = item.message
    if message is None or item.event.forgotten:
        return message
    for index, clip in clips.items():
        if index < len(item.clippable):
            text = markers.shortened(item, index, clip, read_tool)
            message = dialect.rewritten(message, item.clippable[index], text)
    return message


def shaped(
    thread: Thread, group: range, clips: Mapping[int, Clips], read_tool: str, *, reasoning: bool
) -> list[Json | None]:
    """The group's messages as they will be sent, one for each position."""
    dialect, items = thread.dialect, [thread[position] for position in group]
    messages = [_clipped(thread[p], clips.get(p, {}), dialect, read_tool) for p in group]
    if not any(item.reasons for item in items):
        return messages
    replies = [item for item in items if item.event.role == "assistant"]
    broken = dialect.itemised and (replies[-1].reasons or any(i.event.forgotten for i in replies))
    if reasoning and not broken:
        return messages
    bare = iter(dialect.without_reasoning([message for message in messages if message]))
    return [message and next(bare) for message in messages]


def size(
    thread: Thread,
    group: range,
    clips: Mapping[int, Clips],
    read_tool: str,
    *,
    reasoning: bool = False,
) -> int:
    if len(group) == 1 and not clips.get(group.start) and (item := thread[group.start]).ordinary:
        return item.tokens
    messages = shaped(thread, group, clips, read_tool, reasoning=reasoning)
    return sum(
        thread[p].tokens
        if message is thread[p].message
        else thread.dialect.tokens(message, thread.count)
        for p, message in zip(group, messages, strict=True)
        if message
    )


def level(sizes: Sequence[int], room: int) -> int:
    """The largest cap such that the sizes, each limited to it, add up to `room` at most."""
    for taken, value in enumerate(sorted(sizes)):
        cap = room // (len(sizes) - taken)
        if value > cap:
            return max(0, cap)
        room -= value
    return max(sizes, default=0)


def excerpt_of(item: Item, index: int, tokens: int, terms: Sequence[str]) -> Clip:
    """A call's argument is whole or a stub: a model would take an excerpt for what it wrote."""
    part = item.clippable[index]
    if part.kind in ("argument", "arguments"):
        return Clip()
    if tokens > _HEADING_TOKENS and (part.kind == "output" or item.event.role == "tool"):
        outline = item.outline(index)
        if (outline.is_data or outline.was_wrapped) and (
            kept := choose_units(outline, tokens - _HEADING_TOKENS, terms, item.count)
        ):
            return Clip(kept, outlined=True)
    return Clip(choose_ranges(part.text, tokens - MARKER_TOKENS, terms, item.count))


def fit(
    thread: Thread, group: range, tokens: int, terms: Sequence[str], read_tool: str
) -> dict[int, Clips]:
    """Shorten the largest parts, until the group without its reasoning is within `tokens`.

    If it cannot be, the group is as short as it gets.
    """
    whole = size(thread, group, {}, read_tool)
    if whole <= tokens:
        return {}
    texts: dict[tuple[int, int], int] = {}
    media: dict[tuple[int, int], int] = {}
    for position in group:
        item = thread[position]
        for index, part in enumerate(item.clippable if item.message else ()):
            if part.kind == "media":
                media[position, index] = item.part_tokens(part)
            elif item.count(part.text) > MARKER_TOKENS:
                texts[position, index] = item.count(part.text)
    room = tokens - max(0, whole - sum(texts.values()) - sum(media.values()))
    for_text = min(sum(texts.values()), int(room * (1 - _MEDIA_SHARE)))
    dropped = []
    for place, cost in reversed(media.items()):
        if cost > room - for_text:
            dropped.append(place)
        room -= MARKER_TOKENS if place in dropped else cost
    cap = level(list(texts.values()), room)
    while True:
        clips: dict[int, Clips] = {}
        for position, index in dropped:
            clips.setdefault(position, {})[index] = Clip()
        for (position, index), cost in texts.items():
            if cost > cap:
                clip = excerpt_of(thread[position], index, cap, terms)
                clips.setdefault(position, {})[index] = clip
        if cap == 0 or size(thread, group, clips, read_tool) <= tokens:
            return clips
        cap = int(cap * _SHRINK)  # escapes or a long id made the excerpts cost more than their text
