"""Shorten the largest parts of a group until it fits."""

from collections.abc import Sequence

from library_of_context.core.dialects import Dialect
from library_of_context.core.excerpts import Spans, choose_spans, excerpt, quoted
from library_of_context.core.media import media_tokens
from library_of_context.core.paging.items import Item, Thread
from library_of_context.core.paging.layout import Clips
from library_of_context.core.parts import value_at
from library_of_context.core.plain import Json

_WORTH_CLIPPING = 30  # tokens; the marker alone takes about 20
_MEDIA_SHARE = 0.85  # media cannot be shortened, only left out, so it is served first


def clipped(item: Item, clip: dict[int, Spans] | None, dialect: Dialect) -> Json | None:
    message = item.message
    if message is None or not clip or item.event.forgotten:
        return message
    for index, spans in clip.items():
        if index >= len(item.clippable):
            continue
        part, name = item.clippable[index], item.event.event_id
        if part.kind == "media":
            text = f"[{part.name} left out of id {quoted(name)}: too large for the budget]"
        else:
            text = excerpt(part.text, spans, name)
        message = dialect.rewritten(message, part, text)
    return message


def shaped(thread: Thread, group: range, clips: Clips, *, reasoning: bool) -> list[Json | None]:
    """The group's messages as they will be sent, one for each position."""
    dialect = thread.dialect
    items = [thread[position] for position in group]
    messages = [clipped(item, clips.get(p), dialect) for p, item in zip(group, items, strict=True)]
    if not any(item.reasons for item in items):
        return messages
    replies = [item for item in items if item.event.role == "assistant"]
    broken = dialect.itemised and (replies[-1].reasons or any(i.event.forgotten for i in replies))
    if reasoning and not broken:
        return messages
    bare = iter(dialect.without_reasoning([message for message in messages if message]))
    return [message and next(bare) for message in messages]


def size(thread: Thread, group: range, clips: Clips, *, reasoning: bool = False) -> int:
    total = 0
    for position, message in zip(
        group, shaped(thread, group, clips, reasoning=reasoning), strict=True
    ):
        item = thread[position]
        total += (
            item.tokens
            if message is item.message
            else (message and item.count.message(message)) or 0
        )
    return total


def _level(sizes: Sequence[int], room: int) -> int:
    """The highest cap under which the sizes add up to `room` at most."""
    for taken, value in enumerate(sorted(sizes)):
        cap = room // (len(sizes) - taken)
        if value > cap:
            return max(0, cap)
        room -= value
    return max(sizes, default=0)


def fit(thread: Thread, group: range, tokens: int, terms: Sequence[str]) -> Clips:
    """Clips that bring the group, without its reasoning, as near to `tokens` as they can."""
    whole = size(thread, group, {})
    if whole <= tokens:
        return {}
    texts: dict[tuple[int, int], int] = {}
    media: dict[tuple[int, int], int] = {}
    for position in group:
        item = thread[position]
        for index, part in enumerate(item.clippable if item.message else ()):
            if part.kind == "media":
                media[position, index] = media_tokens(value_at(item.message, part.path))
            elif item.count(part.text) > _WORTH_CLIPPING:
                texts[position, index] = item.count(part.text)
    room = tokens - max(0, whole - sum(texts.values()) - sum(media.values()))
    for_text = min(sum(texts.values()), int(room * (1 - _MEDIA_SHARE)))
    dropped = []
    for place, cost in reversed(media.items()):
        if cost > room - for_text:
            dropped.append(place)
        room -= _WORTH_CLIPPING if place in dropped else cost
    cap = _level(list(texts.values()), room)
    while True:
        clips: Clips = {}
        for position, index in dropped:
            clips.setdefault(position, {})[index] = ()
        for (position, index), cost in texts.items():
            if cost > cap:
                item = thread[position]
                spans = choose_spans(
                    item.clippable[index].text, item.event.event_id, cap, terms, item.count
                )
                clips.setdefault(position, {})[index] = spans
        if cap == 0 or size(thread, group, clips) <= tokens:
            return clips
        cap = cap * 7 // 8  # JSON escapes made the excerpts dearer than their text
