"""Turn a layout into the request itself, and count it. `inspect` rebuilds old requests here too.

The head is the system text with protected text. The body is the layout's spans in order, with
the index card in the last gap, and recalled text inside the user messages that it was laid for.
The notes on the user, and then their earlier messages, open the first user message that the model
reads. Nothing of ours goes ahead of a provider's compaction block that opens the request.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import Any

import msgspec
from msgspec.structs import replace
from propcache.api import cached_property

from library_of_context.model.counting import REPLY_OVERHEAD
from library_of_context.model.events import Event
from library_of_context.model.plain import Json
from library_of_context.model.values import INSTRUCTION_ROLES, Citation
from library_of_context.paging import markers
from library_of_context.paging.chooser import quoted_text
from library_of_context.paging.frames import Frame
from library_of_context.paging.items import Item, groups_back, leading, turn_opening
from library_of_context.paging.layout import HEAD, LEAD_IN, MEMORY, Clips, Layout
from library_of_context.paging.shortening import shaped
from library_of_context.paging.view import View


@dataclass(frozen=True)
class Fixed:
    """What every request holds whole, besides the conversation."""

    system: Any = None
    tools: list[Json] = field(default_factory=list)
    protected: Sequence[Event] = ()
    notes: str = ""  # about the user; sent at the start of the first user message


class Line(msgspec.Struct, frozen=True, gc=False):
    message: Json
    position: int | None  # None for a message that we made up
    tokens: int = 0
    verbatim: bool = False  # it is known to say just what its event does
    repaired: bool = False  # it closes a call, or is a result that had no call


@dataclass
class Rendering:
    system: Any = None
    head: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)
    card: str = ""
    checksums: dict[int, int] = field(default_factory=dict)  # see `Layout.checksums`
    frames: dict[int, Frame] = field(default_factory=dict)  # by position, in order
    spending: dict[str, int] = field(default_factory=dict)
    outside_tokens: int = 0  # of the caller's system text and tools, which are in no event

    @property
    def lines(self) -> list[Line]:
        return self.head + self.body

    @property
    def tokens(self) -> int:
        return sum(self.spending.values())

    @property
    def citations(self) -> list[Citation]:
        return [citation for frame in self.frames.values() for citation in frame.citations]


def _as_given(item: Item, position: int) -> Line:
    return Line(item.given, position, item.tokens, item.verbatim)


def _checksum(value: Any) -> int:
    return zlib.crc32(msgspec.json.encode(value))


class Renderer:
    def __init__(self, thread: View, fixed: Fixed) -> None:
        self._thread, self._dialect, self._count = thread, thread.dialect, thread.count
        self._fixed = fixed
        self._protected = {event.sequence for event in fixed.protected}
        self.first = leading(thread)

    @cached_property
    def _tool_tokens(self) -> int:
        return self._dialect.tool_tokens(self._fixed.tools, self._count)

    @cached_property
    def _outside_tokens(self) -> int:
        return self._tool_tokens + self._dialect.system_tokens(self._fixed.system, self._count)

    def without_conversation(self) -> Rendering:
        out = Rendering()
        self._add_head(out)
        self._add_notes(out)
        return out

    def __call__(self, layout: Layout, card: str) -> Rendering:
        out, clips = Rendering(card=card, outside_tokens=self._outside_tokens), layout.clips
        shown_to = self.first
        for run, has_card in self._runs(layout, card):
            if lines := self._run(run, layout, clips, out.checksums):
                gap = range(shown_to, run.start)
                if has_card and not gap:  # it stands ahead of the gap that it tells of
                    gap = range(layout.runs[-2].stop, layout.start)
                self._add_gap(out, gap, lines[0], layout.read_tool, card * has_card)
                out.body += self._bridged(lines)
                shown_to = run.stop
        self._correct_citations(out, layout)
        self._add_head(out)
        for line in out.body:
            out.spending["index_card" if line.position is None else "recent"] += line.tokens
        self._add_quotes(out, layout)
        out.frames = {at: f for at, f in self._thread.frames(layout.recalled).items() if f.text}
        for position in sorted(out.frames, reverse=True):  # each goes ahead of what is there
            self._add_frame(out, position)
        self._add_notes(out)
        return out

    def _runs(self, layout: Layout, card: str) -> Iterator[tuple[range, bool]]:
        """Each run of events, and whether the card stands before it.

        The card is a user message, so it cannot come after a step that must open the model's turn.
        """
        card_at = layout.start if card and layout.start > self.first else -1
        if layout.reasoning_from < card_at and turn_opening(self._thread, layout.reasoning_from):
            card_at = layout.reasoning_from
        for run in layout.runs:
            if run.start < card_at < run.stop:
                yield range(run.start, card_at), False
                run = range(card_at, run.stop)
            yield run, run.start == card_at

    def _line(self, message: Json, position: int | None = None) -> Line:
        return Line(message, position, self._dialect.tokens(message, self._count))

    def _run(
        self, run: range, layout: Layout, clips: dict[int, Clips], checksums: dict[int, int]
    ) -> list[Line]:
        items = self._thread.at(run)
        if all(item.ordinary for item in items) and clips.keys().isdisjoint(run):  # as in a chat
            return list(map(_as_given, items, run))
        groups = reversed(list(groups_back(self._thread, run)))
        return [line for group in groups for line in self._group(group, layout, clips, checksums)]

    def _group(
        self, group: range, layout: Layout, clips: dict[int, Clips], checksums: dict[int, int]
    ) -> Iterator[Line]:
        thread, first = self._thread, self._thread[group.start]
        if len(group) == 1 and first.ordinary and group.start not in clips:
            yield _as_given(first, group.start)
            return
        reasoning = group.start >= layout.reasoning_from
        messages = shaped(thread, group, clips, layout.read_tool, reasoning=reasoning)
        sent: list[tuple[int | None, Json]] = []
        for position, message in zip(group, messages, strict=True):
            item, event = thread[position], thread[position].event
            if position in clips or item.erased or item.message is not item.given:
                named = layout.read_tool if position in clips else ""
                checksums[position] = _checksum((clips.get(position), named, item.erased))
            in_head = event.role in INSTRUCTION_ROLES and event.sequence in self._protected
            if message and not in_head:
                sent.append((position, message))
        calls = sorted(call for p in group for call in thread[p].calls)
        repaired: set[int | None] = set()
        if calls != sorted(call for p in group for call in thread[p].results):
            apart = {call for p in layout.positions() for call in thread[p].carried_state.opens}
            paired = self._dialect.pair([message for _, message in sent], apart)
            if [message for _, message in paired] != [message for _, message in sent]:
                repaired = {sent[i][0] for i, m in paired if i is not None and m is not sent[i][1]}
                sent = [(None if index is None else sent[index][0], m) for index, m in paired]
                checksums[group[-1]] = checksums.get(group[-1], 0) + 1
        for place, message in sent:
            if place in layout.unseen:
                yield Line(message, place)
            elif place is not None and message is thread[place].message:
                yield Line(message, place, thread[place].tokens)
            else:
                yield replace(self._line(message, place), repaired=place in repaired)

    def _bridged(self, lines: list[Line]) -> Iterator[Line]:
        yield lines[0]
        for before, line in pairwise(lines):
            if self._are_new_neighbours(before, line):
                between = self._dialect.bridge(before.message, line.message, markers.NO_REPLY)
                yield from map(self._line, between)
            yield line

    def _are_new_neighbours(self, before: Line, line: Line) -> bool:
        """Closing a call or leaving out an empty message makes them, as a gap does."""
        if before.position is None or line.position is None or before.repaired or line.repaired:
            return True
        if line.position == before.position + 1:
            return False
        skipped = map(self._thread.role, range(before.position + 1, line.position))
        return line.position < before.position or any(r not in INSTRUCTION_ROLES for r in skipped)

    def _add_gap(
        self, out: Rendering, gap: range, following: Line, read_tool: str, card: str
    ) -> None:
        """Add what stands for the paged-out events ahead of a line.

        Two turns of one side get a turn of the other between them, or the model would take an
        old question for an unanswered one. Between two steps, nothing is needed.
        """
        dialect, body, added = self._dialect, out.body, len(out.body)
        text = markers.BEGINNING
        if gap:
            text = markers.gap(len(gap), self._thread[gap[-1]].event.event_id, read_tool)

        def add(message: Json) -> None:
            before = body[-1].message if body else None
            body.extend(map(self._line, dialect.bridge(before, message, text)))

        def is_assistant(line: Line) -> bool:
            return dialect.read(line.message)[0] == "assistant"

        made: list[Json] = []
        if gap and card:
            made.append(dialect.message("user", card))
        after_assistant = not made and (not body or is_assistant(body[-1]))
        if gap and after_assistant == is_assistant(following):
            made.append(dialect.message("user" if after_assistant else "assistant", text))
        if body or not dialect.compacts(following.message):
            for message in made:
                add(message)
                body.append(self._line(message))
            add(following.message)
        if gap or len(body) > added:
            said = [line.message for line in body[added:]]
            out.checksums[LEAD_IN] = _checksum(
                (out.checksums.get(LEAD_IN), gap.start, gap.stop, said)
            )

    def _correct_citations(self, out: Rendering, layout: Layout) -> None:
        thread, body = self._thread, out.body
        # Only an event that is not ordinary can cite, and no line of one is marked as verbatim.
        changeable = (line.position for line in body if not line.verbatim)
        if not any(position is not None and thread[position].cites for position in changeable):
            return
        sent, clips = set(layout.positions()), layout.clips
        lost = (p for p in count(self.first) if p not in sent or p in clips or thread[p].erased)
        first_lost = next(lost)
        intact = next(
            (i for i, ln in enumerate(body) if (ln.position or 0) >= first_lost), len(body)
        )
        valid = self._dialect.with_valid_citations([line.message for line in body], intact)
        for at, message in enumerate(valid):
            if message is not body[at].message and (position := body[at].position) is not None:
                body[at] = self._line(message, position)
                # Reasoning later in the same message is signed over these citations too.
                place = position - thread[position].reasons
                out.checksums[place] = _checksum((message, out.checksums.get(place)))

    def _add_head(self, out: Rendering) -> None:
        thread, dialect, system = self._thread, self._dialect, self._fixed.system
        own = [(p, message) for p in range(self.first) if (message := thread[p].message)]

        def place(extra: str) -> int:
            out.system, messages = dialect.head(system, [message for _, message in own], extra)
            places = [None] * len(messages) + [position for position, _ in own]
            out.head = list(map(self._line, messages, places[len(places) - len(messages) :]))
            apart = dialect.system_tokens(out.system, self._count)
            return REPLY_OVERHEAD + apart + sum(line.tokens for line in out.head)

        out.spending = {"system": place(""), "tools": self._tool_tokens}
        out.spending |= dict.fromkeys(("protected", "index_card", "recalled", "recent"), 0)
        if texts := self._protected_texts(out.body):
            out.spending["protected"] = place("\n\n".join(texts)) - out.spending["system"]
            out.checksums[HEAD] = _checksum(texts)

    def _protected_texts(self, body: Sequence[Line]) -> list[str]:
        """Those that the request does not hold already, as a message or in its system text."""
        if not self._protected:
            return []
        thread = self._thread
        sent = {thread[line.position].event.sequence for line in body if line.position is not None}
        texts = [
            event.content if event.role in INSTRUCTION_ROLES else f"[{event.role}] {event.content}"
            for event in self._fixed.protected
            if event.sequence not in sent
        ]
        given = self._dialect.system_texts(self._fixed.system)  # may be our last one, handed back
        given += [thread[position].event.content for position in range(self.first)]
        return [t for t in texts if not any(f"\n{t}\n" in f"\n{block}\n" for block in given)]

    def _add_notes(self, out: Rendering) -> None:
        if notes := self._fixed.notes:
            self._attach_at_start(out, "protected", notes)
            out.checksums[HEAD] = _checksum((out.checksums.get(HEAD), notes))

    def _add_quotes(self, out: Rendering, layout: Layout) -> None:
        """They follow a result's own output, as a message of ours would end the model's turn."""
        for at, line in enumerate(out.body if layout.quotes else ()):
            if line.position is None or line.position not in layout.quotes:
                continue
            quotes = quoted_text(self._thread, layout.quotes[line.position])
            outputs = [
                part for part in self._dialect.read(line.message)[1] if part.kind == "output"
            ]
            if quotes and self._thread.role(line.position) == "user":
                text = markers.paged_in(quotes, layout.read_tool)
                self._attach(out, at, "index_card", text)
                out.checksums[line.position] = _checksum((text, out.checksums.get(line.position)))
            elif quotes and outputs:
                text = f"{outputs[-1].text}\n\n{markers.paged_in(quotes, layout.read_tool)}"
                message = self._dialect.rewritten(line.message, outputs[-1], text)
                out.body[at] = self._line(message, line.position)
                out.spending["index_card"] += out.body[at].tokens - line.tokens
                out.checksums[line.position] = _checksum((text, out.checksums.get(line.position)))

    def _attach(self, out: Rendering, at: int, purpose: str, text: str) -> None:
        """Put text ahead of a line's own words."""
        old = out.body[at]
        out.body[at] = self._line(self._dialect.attach(old.message, before=text), old.position)
        out.spending[purpose] += out.body[at].tokens - old.tokens

    def _attach_at_start(self, out: Rendering, purpose: str, text: str) -> None:
        """In the first user message that the model reads, or else in one of its own."""
        body = out.body

        def role(at: int) -> str:
            return self._dialect.read(body[at].message)[0]

        places, start = range(len(body)), 0
        summary = next((i for i in reversed(places) if self._dialect.compacts(body[i].message)), -1)
        if summary >= 0:  # straight after it and its results, where later turns cannot move it
            start = summary + (role(summary) != "user")
            start = next((at for at in places[start:] if role(at) != "tool"), len(body))
            places = places[start : start + 1]
            out.checksums[LEAD_IN] = _checksum((out.checksums.get(LEAD_IN), body[summary].position))
        if (at := next((at for at in places if role(at) == "user"), None)) is None:
            body.insert(start, new := self._line(self._dialect.message("user", text)))
            out.spending[purpose] += new.tokens
        else:
            self._attach(out, at, purpose, text)

    def _add_frame(self, out: Rendering, position: int) -> None:
        text = out.frames[position].text
        at = next((i for i, line in enumerate(out.body) if line.position == position), None)
        if at is None:
            self._attach_at_start(out, "recalled", text)
        else:
            self._attach(out, at, "recalled", text)
        place = LEAD_IN if at is None and position != MEMORY else position
        out.checksums[place] = _checksum((text, out.checksums.get(place)))
