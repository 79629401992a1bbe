"""The one pager behind `prepare` and `govern`.

A request extends the last one for as long as that fits, so that the provider's cache and its
signed reasoning stay good. When it no longer fits, the pager cuts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from library_of_context.core.budgets import MIN_ROOM, Budgets
from library_of_context.core.dialects import TEXT
from library_of_context.core.errors import BudgetError
from library_of_context.core.frames import Candidate, pack, trimmed
from library_of_context.core.paging.cutting import STEP, Cutter
from library_of_context.core.paging.items import Recall, groups_back
from library_of_context.core.paging.layout import Layout
from library_of_context.core.paging.render import Renderer, Rendering
from library_of_context.core.parts import READABLE
from library_of_context.core.words import ends, terms

# Shares of the room. However large it is, none of them takes more than _MOST tokens.
_CARD, _CHAT_CARD, _STEP_DESK, _TURN_DESK, _MOST = 0.2, 0.06, 0.04, 0.17, 4000
_LEAST_CARD = 120  # tokens
_STEPS_WITHIN = 200  # events
# How far to shorten the newest step and the request, in the order tried.
_SQUEEZES = ((1, 1), (0.85, 1), (0.5, 1), (0.5, 0.8), (0.4, 0.5), (0.2, 0.25), (0, 0))


@dataclass
class Paged:
    layout: Layout
    rendering: Rendering
    cut: str | None = None
    desk_room: int | None = None  # None if no new desk was laid
    chosen: list[Candidate] = field(default_factory=list)
    missed: list[Candidate] = field(default_factory=list)


def check_room(fixed: Rendering, budget: int, scale: float) -> int:
    """The tokens left for the conversation."""
    room = int(budget / scale) - fixed.tokens
    if room <= MIN_ROOM:
        raise _too_large(fixed, budget, scale, {"the least for any message": MIN_ROOM + 1})
    return room


def _too_large(
    rendering: Rendering, budget: int, scale: float, more: dict[str, int]
) -> BudgetError:
    names = {"system": "system text", "tools": "tool definitions", "protected": "protected text"}
    sizes = {label: rendering.spending[name] for name, label in names.items()} | more
    sizes["the safety margin"] = round(sum(sizes.values()) * (scale - 1))
    listed = ", ".join(f"{label} {tokens}" for label, tokens in sizes.items() if tokens > 3)
    total = sum(sizes.values())
    return BudgetError(
        f"The request needs {total} tokens ({listed}), which is {max(1, total - budget)} over the "
        f"budget of {budget}. Raise `token_budget`, or shorten or release some of these."
    )


class Pager:
    def __init__(
        self,
        render: Renderer,
        recall: Recall,
        budgets: Budgets,
        *,
        scale: float,
        key: int,
        focus: str | None,
        has_tools: bool,
    ) -> None:
        self._render, self._recall, self._budgets = render, recall, budgets
        self._scale, self._key, self._focus, self._has_tools = scale, key, focus, has_tools
        self._thread = thread = render.thread
        self._plain = thread.dialect is TEXT
        self._limit = int(budgets.total / scale)
        self._room = check_room(render.fixed(), budgets.total, scale)
        asked = (p for p in range(len(thread) - 1, -1, -1) if thread.role(p) == "user")
        self.request = next((p for p in asked if thread[p].message), -1)
        self._looping = any(
            thread.role(p) == "tool" for p in range(len(thread) - 1, self.request, -1)
        )
        self._turn_room = max(budgets.recent, self._room // 2) if focus else self._room

    @cached_property
    def subject(self) -> str:
        """The focus, else the request; in a tool loop, also what the model last said and did."""
        if self._focus:
            return self._focus
        asked = self._thread[self.request].event.content if self.request >= 0 else ""
        if not self._looping or self._plain:
            return asked
        step = [self._thread[p] for p in next(groups_back(self._thread, self._render.first))]
        did = [
            p.text[:400]
            for i in step
            if i.event.role == "assistant"
            for p in i.parts
            if p.kind in READABLE
        ]
        return "\n".join([*did, ends(asked, 400)])

    @cached_property
    def _cutter(self) -> Cutter:
        return Cutter(self._render, self._budgets, self._room, self.request, terms(self.subject))

    def page(self, previous: Layout) -> Paged:
        base = previous
        if previous.key != self._key:
            stripped = previous.reasoning_from and len(self._thread)
            base = Layout(start=self._render.first, reasoning_from=stripped)
        new_desk = bool(self._focus) or self.request >= base.length
        if self._plain and (new_desk or not self._looping):  # its desk takes all the free room
            base, new_desk = replace(base, desks={}), True
        paged = self._extended(base)
        if paged and new_desk:
            paged = self._with_desk(paged)
            starved = not self._plain and any(not c.scores.weak for c in paged.missed)
            if starved and 2 * (paged.desk_room or 0) < self._share(_TURN_DESK):
                paged = self._with_desk(self._cut("to make room for recall"))
        elif not paged:
            recent = self._plain and not self._looping
            paged = self._with_desk(
                self._cut(f"the {'recent window' if recent else 'budget'} was full")
            )
        return self._sealed(paged, previous)

    def _extended(self, base: Layout) -> Paged | None:
        """The last request and what is new since, if that fits; if need be, as excerpts."""
        thread = self._thread
        limit = self._room
        if self._plain:
            in_turn = self.request >= 0 and base.start >= self.request
            limit = min(limit, self._turn_room if in_turn else self._budgets.recent)
        step, fresh = int(STEP * self._room), 0
        for position in range(len(thread) - 1, max(base.length, base.start) - 1, -1):
            fresh += min(thread[position].tokens, step) if not thread[position].reasons else 0
            if fresh > self._room + self._budgets.protected:
                return None
        layout = replace(base, length=len(thread))
        rendering = self._render(layout)
        if rendering.tokens > self._limit and self._looping and not self._plain:
            last = next(groups_back(thread, base.start))
            if last.start >= base.length or thread.role(last.start) == "assistant":
                layout = replace(layout, clips=layout.clips | self._cutter.fit(last, step))
                rendering = self._render(layout)
        fits = rendering.tokens <= self._limit and (
            not self._plain or rendering.spending["recent"] <= limit
        )
        return Paged(layout, rendering) if fits else None

    def _cut(self, reason: str) -> Paged:
        cutter = self._cutter
        for step_scale, request_scale in _SQUEEZES:
            layout = cutter.required(step_scale, request_scale)
            rendering = self._render(layout)
            if rendering.tokens <= self._limit:
                break
        else:
            needed = rendering.spending["recent"] + rendering.spending["index_card"]
            what = "the current request and newest step, shortened as far as they can be,"
            raise _too_large(rendering, self._budgets.total, self._scale, {what: needed})
        paged = Paged(layout, rendering, reason)

        def free() -> int:
            return self._limit - paged.rendering.tokens

        def adopt(**changes: object) -> None:
            layout = replace(paged.layout, **changes)
            if layout != paged.layout and (rendering := self._render(layout)).tokens <= self._limit:
                paged.layout, paged.rendering = layout, rendering

        # Plain chat has no steps to list, and its room is better spent on recall.
        latest = range(max(0, len(self._thread) - _STEPS_WITHIN), len(self._thread))
        has_steps = any(self._thread.role(position) == "tool" for position in latest)
        card = self._share(_CARD if has_steps else 0 if self._plain else _CHAT_CARD)
        reserved = card + self._share(_STEP_DESK)
        start, clips = cutter.window(
            layout, free() - card * (not self._plain), self._turn_room, reserved
        )
        adopt(start=start, clips=clips, kept=tuple(p for p in layout.kept if p < start))
        start = paged.layout.start
        if start == self._render.first:
            return paged
        if not self._plain:
            adopt(rules=cutter.rules(start, free() // 3))
        if self._has_tools:
            adopt(kept=tuple(sorted({*cutter.opening(start, free() // 2), *paged.layout.kept})))
        if card:
            room = min(max(card, _LEAST_CARD), free() - 16)
            adopt(card=self._render.card(paged.layout).sized(room, self._render.count))
        return paged

    def _share(self, share: float) -> int:
        return min(int(share * self._room), _MOST)

    def _with_desk(self, paged: Paged) -> Paged:
        count, layout = self._render.count, paged.layout
        room = self._limit - paged.rendering.tokens - 6
        if not self._plain:
            share = self._share(_STEP_DESK if self._looping else _TURN_DESK)
        else:  # in a loop, leave room for the next steps to append
            share = room // 2 if self._looping and not self._focus else room
        paged.desk_room = room = max(0, min(room, share))
        candidates = self._candidates(paged, share)
        chosen, paged.missed = pack(candidates, room, count, self._budgets.max_books)
        while chosen:
            pieces = [candidate.piece for candidate in chosen]
            rendering = self._render.with_desk(paged.rendering, self.request, pieces)
            if rendering.tokens <= self._limit:
                desks = layout.desks | {self.request: tuple(piece.ref for piece in pieces)}
                paged.layout = replace(layout, desks=desks)
                paged.rendering, paged.chosen = rendering, chosen
                break
            chosen = trimmed(chosen, rendering.tokens - self._limit, count)
        return paged

    def _candidates(self, paged: Paged, tokens: int) -> Iterator[Candidate]:
        """What recall offers, less what the request shows already."""
        thread, layout = self._thread, paged.layout
        sent = layout.sent(self._render.first, len(thread))
        whole = [thread[p].event for p in sent if p not in layout.clips or p == self.request]
        whole += self._render.protected
        texts = {event.content for event in whole}
        texts |= {piece.text for pieces in paged.rendering.pieces.values() for piece in pieces}
        excerpts = [
            part.text[start:end]
            for position, clip in layout.clips.items()
            for index, part in enumerate(thread[position].clippable)
            for start, end in clip.get(index, ())
        ]
        for candidate in self._recall(self.subject, {event.sequence for event in whole}, tokens):
            text = candidate.piece.text
            if text not in texts and not (excerpts and any(text.strip() in e for e in excerpts)):
                yield candidate

    def _sealed(self, paged: Paged, previous: Layout) -> Paged:
        """Drop signed reasoning if anything of ours before it differs from when it was signed."""
        thread, layout, marks = self._thread, paged.layout, paged.rendering.marks
        if thread.dialect.binds_reasoning and marks != previous.marks:
            changed = min(
                p
                for p in marks.keys() | previous.marks.keys()
                if marks.get(p) != previous.marks.get(p)
            )
            after = range(max(changed + 1, layout.start, layout.reasoning_from), len(thread))
            if any(thread[position].reasons for position in after):
                layout = replace(layout, reasoning_from=len(thread))
                paged.rendering = self._render(layout)
        paged.layout = replace(layout, key=self._key, marks=paged.rendering.marks)
        return paged
