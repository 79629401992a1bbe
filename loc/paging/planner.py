"""The layouts that one request could have: the last one extended, or a cut by one of the policies.

Each method gives a `Paged` that fits. `pager.py` calls them in order.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace
from propcache.api import cached_property

from library_of_context.dialects.media import over_limits
from library_of_context.dialects.state import Ledger
from library_of_context.model.events import Event
from library_of_context.model.parts import READABLE
from library_of_context.model.plain import encode
from library_of_context.paging import agent, chat, markers, thrift
from library_of_context.paging.card import card_text
from library_of_context.paging.draft import Situation
from library_of_context.paging.frames import Passage
from library_of_context.paging.items import (
    Thread,
    groups_back,
    leading,
    needs_reasoning_from,
    newest_user_turn,
    sent_positions,
)
from library_of_context.paging.layout import Layout
from library_of_context.paging.packing import trimmed
from library_of_context.paging.render import Renderer, Rendering
from library_of_context.paging.settings import Settings, media_limits, room_left, too_large
from library_of_context.paging.survey import SCANNED_EVENTS, Survey
from library_of_context.paging.view import View
from library_of_context.text.words import ends, terms

_STEPS_WITHIN = 40  # events; a thread with a tool result among its newest is an agent's
_ATTEMPTS = 6  # at a cut, each with less room than the last, before the smallest request is tried
JOIN_TOKENS = 6  # for the break between recalled text and the user's words
_SUBJECT_CHARS = 400  # of each text of a step


class Paged(Struct, frozen=True):
    """A request that fits."""

    layout: Layout
    rendering: Rendering
    cut: str | None = None  # why, if this request was cut
    recall_room: int | None = None  # None if nothing was recalled anew
    chosen: Sequence[Passage] = ()
    remembered: Sequence[Passage] = ()  # of the user's earlier messages, if chosen anew
    missed: Sequence[Passage] = ()


def _step_subject(thread: Thread, asked: str) -> str:
    """In a tool loop: what the model last said and did, and what the user asked."""
    step = next(groups_back(thread, range(leading(thread), len(thread))))
    did = [
        part.text[:_SUBJECT_CHARS]
        for position in step
        if thread.role(position) == "assistant"
        for part in thread[position].parts
        if part.kind in READABLE
    ]
    return "\n".join([*did, ends(asked, _SUBJECT_CHARS)])


class Planner:
    def __init__(self, thread: View, settings: Settings, previous: Layout) -> None:
        self.thread, self.settings = thread, settings
        self.previous = previous
        self._render = Renderer(thread, settings.fixed)
        budgets = settings.budgets
        self._limit = int(budgets.total / settings.scale)
        self._most_room = room_left(self._render, settings)
        self.room = thrift.working_room(self._most_room, settings)
        self._fixed_tokens = self._limit - self._most_room
        self._saving: str | None = None
        self.recent = budgets.recent_token_budget
        self._media_limits = media_limits(thread, settings)
        self.user_turn = newest_user_turn(thread)
        newest_first = range(len(thread) - 1, -1, -1)
        last_result = next(
            (p for p in newest_first[:_STEPS_WITHIN] if thread.role(p) == "tool"), -1
        )
        self._has_steps, self._looping = last_result >= 0, last_result > self.user_turn
        named = thread.dialect.key, thread.count.name, budgets.total, self.recent
        shared = settings.team_ids, budgets.memory_token_budget
        self.settings_hash = 1 + crc32(encode((*named, *shared)))  # 0 stands for none

    def base(self) -> tuple[Layout, bool]:
        """The layout to extend, and whether to recall anew: not for each step of a tool loop."""
        base = self.previous
        if base.settings_hash != self.settings_hash or self.settings.mend == "layout":
            base = self._afresh(drops_reasoning=base.reasoning_from > 0)
        is_new_turn = self.user_turn >= base.length
        recalls_anew = bool(self.settings.focus) or is_new_turn or not self._looping
        if recalls_anew:
            earlier = {at: refs for at, refs in base.recalled.items() if at != self.user_turn}
            base = replace(base, recalled=earlier)
        if self.settings.fill and base.cut_at:
            base = self._afresh(drops_reasoning=True)
        if self.settings.mend == "reasoning":
            base = replace(base, reasoning_from=len(self.thread))
        return base, recalls_anew

    def _afresh(self, *, drops_reasoning: bool) -> Layout:
        """Reasoning that was dropped once is not sent again, unless the model needs it."""
        reasoning_from = needs_reasoning_from(self.thread) if drops_reasoning else 0
        return Layout(length=self._render.first, reasoning_from=reasoning_from)

    @cached_property
    def subject(self) -> str:
        asked = self.thread[self.user_turn].event.content if self.user_turn >= 0 else ""
        return self.settings.focus or (
            _step_subject(self.thread, asked) if self._looping else asked
        )

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.thread, range(self._render.first, len(self.thread)))

    def _read_tool(self, sent: Iterable[int]) -> str:
        """The read-back tool, among the request's tools or those that its items declare."""
        thread = self.thread
        names = [n for tool in self.settings.fixed.tools for n in thread.dialect.tool_names(tool)]
        states = (state for p in thread.native(sent) for state in thread[p].carried_state.states)
        names += (s.topic.split()[-1] for s in states if s.reason in ("tools", "loaded tools"))
        return markers.read_tool_among(names)

    def extended(self, base: Layout, card: str | None) -> Paged | str:
        """The last request and what is new since; or why that will not do."""
        thread, fresh = self.thread, 0
        full = "the budget was full"
        if self.recent is not None and self.policy is chat.cut:
            full = "the recent window was full"
        for position in reversed(range(base.length, len(thread))):  # without loading a long history
            fresh += 0 if thread[position].reasons else thread[position].tokens
            if fresh > self._limit:
                return full
        layout = base.extended(len(thread))
        if layout.cut_at:  # before the first cut there are no markers
            layout = replace(layout, read_tool=self._read_tool(sent_positions(thread, layout)))
        if card is None or not layout.card or layout.read_tool != base.read_tool:
            card = card_text(thread, layout)
        rendering = self._render(layout, card)
        if rendering.tokens > self._limit or self._outgrows_window(layout, rendering):
            return full
        if self._has_too_much_media(layout):
            return "the provider takes no more images or files"
        # The first layout decides. No new result is shortened only to put off a cut for money.
        self._saving = self._saving or self._reason_to_save(base, rendering.tokens)
        return self._saving or Paged(layout, rendering)

    def _reason_to_save(self, base: Layout, tokens: int) -> str | None:
        """Why a request that fits is cut all the same."""
        if (economy := self.settings.economy) is None:
            return None
        if self.previous.cut_at and not base.cut_at:  # it brings back all that was paged out
            economy = economy._replace(is_cold=True)
        elif self.settings.fill:  # no later request could repay a cut
            return None
        conversation = tokens - self._fixed_tokens
        if (self.policy is chat.cut or self.settings.fill) and conversation <= self.room:
            return None

        newest = thrift.tokens_with_newest(self.thread, ())  # it is written either way

        def reason(kept: int) -> str | None:
            return economy.reason_to_cut(conversation - kept, max(0, kept - newest))

        if not reason(int(thrift.LEAST_KEPT * self.room)):  # a trial cut takes time
            return None
        return reason(self._plain_cut.rendering.tokens - self._fixed_tokens)

    @cached_property
    def _room_at_a_cut(self) -> int:
        """Only the budget may shorten the user's words, what carries state or the newest step."""
        if self.room == self._most_room:
            return self.room
        whole = [kept.position for kept in self._ledger.in_force]
        if self.policy is chat.cut:
            whole += range(max(0, self.user_turn - 1), self.user_turn + 1)
        else:
            whole += thrift.with_the_users_words(self.survey)
        needed = thrift.WHOLE_ONE_IN * thrift.tokens_with_newest(self.thread, whole)
        return min(self._most_room, max(self.room, needed))

    def _has_too_much_media(self, layout: Layout) -> bool:
        limits, clips, sent = self._media_limits, layout.clips, Counter[str]()
        positions = list(layout.positions()) if limits else []
        for position, item in zip(positions, self.thread.at(positions), strict=True):
            for index, part in item.media:
                if index not in clips.get(position, ()):
                    sent.update(item.media_load(part))
        return bool(over_limits(sent, limits))

    def _outgrows_window(self, layout: Layout, rendering: Rendering) -> bool:
        """`recent_token_budget` limits the turns before the current one."""
        if self.recent is None or rendering.spending["recent"] <= self.recent:
            return False
        if self.policy is not chat.cut:
            return False
        # What a cut would keep anyway is no reason for one.
        kept = chat.cut(self._situation(self.room))
        return sum(1 for _ in kept.positions()) < sum(1 for _ in layout.positions())

    @cached_property
    def policy(self) -> Callable[[Situation], Layout]:
        """A caller who sets `recent_token_budget` gets a chat's window, while its turn fits."""
        if self.settings.mend == "layout":  # the plainest: it has one gap, and no card
            return chat.cut
        if self.settings.fill:  # a summary needs the user's words from all of the thread
            return agent.cut
        if not self._has_steps:
            return chat.cut
        if self.recent is None:
            return agent.cut
        free = self.room
        for position in reversed(range(max(0, self.user_turn), len(self.thread))):
            if (free := free - self.thread[position].tokens) < 0:
                return agent.cut
        return chat.cut

    @cached_property
    def _ledger(self) -> Ledger:
        """What was in force at the last cut is in the last layout, so the rest need not be read."""
        thread, previous = self.thread, self.previous
        since = previous.length if previous.settings_hash == self.settings_hash else 0
        if self._has_steps:
            since = min(since, max(0, len(thread) - SCANNED_EVENTS))
        known = thread.native(sent_positions(thread, previous), range(since, len(thread)))
        thread.require(known)
        return Ledger((position, thread[position].carried_state) for position in known)

    def _situation(self, room: int, for_recall: int = 0) -> Situation:
        fixed = self.settings.fixed
        return Situation(
            self.thread,
            room,
            self._ledger,
            recent=self.recent,
            for_recall=for_recall,
            terms=terms(self.subject),
            read_tool=self._read_tool(kept.position for kept in self._ledger.in_force),
            has_tools=bool(fixed.tools) or any(k.reason == "tools" for k in self._ledger.in_force),
            is_last=self.settings.fill,
            media_limits=self._media_limits,
            drops_reasoning=self.settings.mend == "reasoning",
            protected={event.sequence for event in fixed.protected},
            sent_before=list(self.previous.positions()),
        )

    def cut(self, reason: str, for_recall: int = 0) -> Paged:
        return replace(self._cut(for_recall) if for_recall else self._plain_cut, cut=reason)

    @cached_property
    def _plain_cut(self) -> Paged:
        return self._cut(0)

    def _cut(self, for_recall: int) -> Paged:
        """A policy counts in parts, which do not quite add up. The finished request decides."""
        situation = self._situation(self._room_at_a_cut, for_recall)
        situations = [situation]
        if situation.reasoning_from < len(self.thread):  # better without it than no request at all
            situations.append(dataclasses.replace(situation, drops_reasoning=True))
        for situation in situations:
            for attempt in range(_ATTEMPTS + 1):
                layout = self.policy(situation)
                rendering = self._render(layout, card_text(self.thread, layout))
                if (excess := rendering.tokens - self._limit) <= 0:
                    return Paged(layout, rendering)
                room = situation.room - excess * 2**attempt if attempt + 1 < _ATTEMPTS else 0
                situation = dataclasses.replace(situation, room=max(0, room))
        needed = rendering.spending["recent"] + rendering.spending["index_card"]
        what = "the current request, what carries state and the newest step, at their shortest,"
        raise too_large(rendering, self.settings, {what: needed})

    def with_files_back(self, paged: Paged) -> Paged:
        quotes = agent.page_in(self.thread, paged.layout, self.room, self.free(paged))
        if quotes:
            last = len(self.thread) - 1
            layout = replace(paged.layout, quotes=paged.layout.quotes | {last: quotes})
            rendering = self._render(layout, paged.rendering.card)
            if rendering.tokens <= self._limit:
                return Paged(layout, rendering)
        return paged

    def free(self, paged: Paged) -> int:
        return max(0, min(self.room, self._limit - paged.rendering.tokens) - JOIN_TOKENS)

    def with_frame(
        self, paged: Paged, place: int, chosen: list[Passage]
    ) -> tuple[Paged, list[Passage]]:
        """With as many of the passages as fit, which it also returns."""
        while chosen:
            markers = len(paged.rendering.citations)
            self.thread.new_frame(place, chosen, markers)
            recalled = paged.layout.recalled | {place: tuple(passage.ref for passage in chosen)}
            layout = replace(paged.layout, recalled=recalled)
            rendering = self._render(layout, paged.rendering.card)
            if rendering.tokens <= self._limit:
                return replace(paged, layout=layout, rendering=rendering), chosen
            chosen = trimmed(chosen, rendering.tokens - self._limit, self.thread.count)
        return paged, chosen

    def shown(self, paged: Paged) -> list[Event]:
        """The events that the request holds whole."""
        thread, clips = self.thread, paged.layout.clips
        sent = sent_positions(thread, paged.layout)
        unclipped = [p for p in sent if p not in clips or p == self.user_turn]
        return [*(item.event for item in thread.at(unclipped)), *self.settings.fixed.protected]

    def with_valid_reasoning(self, paged: Paged) -> Paged:
        """Drop signed reasoning if anything of ours before it differs from when it was signed."""
        thread, layout, rendering = self.thread, paged.layout, paged.rendering
        checksums, before = rendering.checksums, self.previous.checksums
        if thread.dialect.kept_reasoning == "none" and checksums != before:
            changed = min(
                p for p in checksums.keys() | before.keys() if checksums.get(p) != before.get(p)
            )
            since = max(changed + 1, layout.reasoning_from)
            if any(thread[p].reasons for p in layout.positions() if p >= since):
                layout = replace(layout, reasoning_from=len(thread))
                rendering = self._render(layout, rendering.card)
        layout = replace(layout, settings_hash=self.settings_hash, checksums=rendering.checksums)
        return replace(paged, layout=layout, rendering=rendering)
