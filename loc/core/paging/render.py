"""Turn a layout into the request itself, and count it."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from library_of_context.core.counting import REPLY_FRAME, Counter
from library_of_context.core.dialects import TEXT
from library_of_context.core.events import Event
from library_of_context.core.frames import Piece, frame
from library_of_context.core.paging.card import Card
from library_of_context.core.paging.clipping import shaped
from library_of_context.core.paging.items import Thread, groups_back, leading
from library_of_context.core.paging.layout import HEAD, LEAD_IN, Layout
from library_of_context.core.plain import Json
from library_of_context.core.values import INSTRUCTION_ROLES

_NO_CARD = "[Earlier messages are paged out.]"
_NO_START = "[The conversation begins.]"
Cards = dict[tuple[int, int, int], Card]


class Line(msgspec.Struct, frozen=True):
    message: Json
    position: int | None  # None for a message that we made up
    tokens: int = 0


@dataclass
class Rendering:
    system: Any = None
    head: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)
    marks: dict[int, int] = field(default_factory=dict)
    pieces: dict[int, list[Piece]] = field(default_factory=dict)
    frames: dict[int, str] = field(default_factory=dict)
    spending: dict[str, int] = field(default_factory=dict)

    @property
    def lines(self) -> list[Line]:
        return self.head + self.body

    @property
    def tokens(self) -> int:
        return sum(self.spending.values())


def _checksum(value: Any) -> int:
    return zlib.crc32(msgspec.json.encode(value))


def system_blocks(system: Any) -> list[str]:
    return (
        [block["text"] for block in system] if isinstance(system, list) else [system] * bool(system)
    )


class Renderer:
    def __init__(
        self,
        thread: Thread,
        count: Counter,
        system: Any,
        tools: list[Json],
        protected: Sequence[Event],
        cards: Cards,
    ) -> None:
        """`cards` is a cache that may outlive the renderer."""
        self.thread, self.count, self.protected = thread, count, protected
        self.first = leading(thread)
        self._system, self._tools, self._cards = system, count.tools(tools), cards
        self._protected_sequences = {event.sequence for event in protected}

    @property
    def outside_tokens(self) -> int:
        """The caller's system text and tools, which are in no event."""
        return self._tools + sum(map(self.count, system_blocks(self._system)))

    def card(self, layout: Layout) -> Card:
        key = (
            layout.start,
            layout.cut_at,
            _checksum((layout.kept, [c for c in layout.clips.items() if c[0] < layout.cut_at])),
        )
        if key not in self._cards:
            self._cards.clear()
            self._cards[key] = Card(self.thread, layout, self.first)
        return self._cards[key]

    def is_protected(self, position: int) -> bool:
        return self.thread[position].event.sequence in self._protected_sequences

    def fixed(self) -> Rendering:
        """What every request holds, before any of the conversation."""
        out = Rendering()
        self._add_head(out, (), set())
        return out

    def __call__(self, layout: Layout) -> Rendering:
        thread, out = self.thread, Rendering()
        groups = [range(p, p + 1) for p in layout.kept]
        groups += reversed(list(groups_back(thread, layout.start)))
        for group in groups:
            item = thread[group.start]
            if len(group) == 1 and item.ordinary and group.start not in layout.clips:
                out.body.append(Line(item.given, group.start, item.tokens))
            else:
                out.body += self._lines(group, layout, out.marks)
        positions = (line.position for line in out.body if self.protected)
        self._add_head(
            out, layout.rules, {thread[p].event.sequence for p in positions if p is not None}
        )
        out.spending["recent"] = sum(line.tokens for line in out.body)
        self._add_card(out, layout)
        for position, refs in layout.desks.items():
            out = self.with_desk(out, position, thread.pieces(refs))
        return out

    def _lines(self, group: range, layout: Layout, marks: dict[int, int]) -> Iterator[Line]:
        thread = self.thread
        items = [thread[position] for position in group]
        messages = shaped(
            thread, group, layout.clips, reasoning=group.start >= layout.reasoning_from
        )
        lines = []
        for position, item, message in zip(group, items, messages, strict=True):
            if position in layout.clips or item.event.forgotten or item.message is not item.given:
                marks[position] = _checksum((layout.clips.get(position), item.event.forgotten))
            in_head = item.event.role in INSTRUCTION_ROLES and self.is_protected(position)
            if message and not in_head:
                lines.append(Line(message, position))
        calls = sorted(call for item in items for call in item.calls)
        if calls != sorted(call for item in items for call in item.results):
            paired = thread.dialect.pair([line.message for line in lines])
            lines = [
                Line(m, None if index is None else lines[index].position) for index, m in paired
            ]
            marks[group[-1]] = marks.get(group[-1], 0) + 1
        for line in lines:
            source = None if line.position is None else thread[line.position]
            unchanged = source and line.message is source.message
            tokens = source.tokens if source and unchanged else self.count.message(line.message)
            yield Line(line.message, line.position, tokens)

    def _add_head(self, out: Rendering, rules: Sequence[int], sent: set[int]) -> None:
        dialect = self.thread.dialect
        own = [(p, message) for p in range(self.first) if (message := self.thread[p].message)]

        def place(extra: str) -> int:
            out.system, messages = dialect.head(self._system, [m for _, m in own], extra)
            places = [None] * len(messages) + [position for position, _ in own]
            places = places[len(places) - len(messages) :]
            out.head = [
                Line(m, p, self.count.message(m)) for m, p in zip(messages, places, strict=True)
            ]
            apart = (
                self.count.message({"role": "system", "content": out.system}) if out.system else 0
            )
            return REPLY_FRAME + apart + sum(line.tokens for line in out.head)

        out.spending = {"system": place(""), "tools": self._tools, "protected": 0}
        events = [event for event in self.protected if event.sequence not in sent]
        texts = [
            event.content if event.role in INSTRUCTION_ROLES else f"[{event.role}] {event.content}"
            for event in (*events, *(self.thread[position].event for position in rules))
        ]
        if texts and dialect is not TEXT:  # a caller may hand our last system text back
            given = system_blocks(self._system) + [self.thread[p].event.content for p, _ in own]
            texts = [t for t in texts if not any(f"\n{t}\n" in f"\n{block}\n" for block in given)]
        if texts:
            out.spending["protected"] = place("\n\n".join(texts)) - out.spending["system"]
            out.marks[HEAD] = _checksum(texts)

    def _attach(self, out: Rendering, at: int, purpose: str, **text: str) -> None:
        old = out.body[at]
        message = self.thread.dialect.attach(old.message, **text)
        out.body[at] = Line(message, old.position, self.count.message(message))
        out.spending[purpose] += out.body[at].tokens - old.tokens

    def _lead_in(self, out: Rendering) -> int:
        if not out.body or out.body[0].position is not None:
            out.body.insert(0, Line({"role": "user", "content": ""}, None))
        return 0

    def _add_card(self, out: Rendering, layout: Layout) -> None:
        out.spending |= {"index_card": 0, "recalled": 0}
        cut = layout.start > self.first
        opens_with_user = bool(out.body) and out.body[0].message.get("role") == "user"
        text = self.card(layout).text(layout.card) if layout.card else ""
        if cut:
            out.marks[LEAD_IN] = _checksum((text, layout.start, layout.kept))
        if text and layout.kept and len(out.body) >= len(layout.kept):
            self._attach(out, len(layout.kept) - 1, "index_card", after=text)
        elif text and opens_with_user:
            self._attach(out, 0, "index_card", before=text)
        elif not opens_with_user and (cut or self.thread.dialect.binds_reasoning):
            text = text or (_NO_CARD if cut else _NO_START)
            self._attach(out, self._lead_in(out), "index_card", before=text)
            out.marks.setdefault(LEAD_IN, 0)

    def with_desk(self, base: Rendering, position: int, pieces: list[Piece]) -> Rendering:
        """A copy with recalled text ahead of the words of the message at `position`."""
        out = replace(base, body=[*base.body], marks={**base.marks}, spending={**base.spending})
        if text := frame(pieces):
            out.pieces, out.frames = (
                base.pieces | {position: pieces},
                base.frames | {position: text},
            )
            at = next((i for i, line in enumerate(out.body) if line.position == position), None)
            self._attach(out, self._lead_in(out) if at is None else at, "recalled", before=text)
            place = LEAD_IN if at is None else position
            out.marks[place] = _checksum((text, out.marks.get(place)))
        return out
