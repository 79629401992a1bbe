"""The one pager behind `prepare` and `govern`.

A request extends the last one for as long as that fits, so that the provider's cache and its
signed reasoning stay good. When it no longer fits, a policy cuts: the agent's if tools have been
used lately, and otherwise the chat's. A new turn then gets its recalled text, which also stays
until the next cut.

`_Pager.page` reads from the top: `_extended` or `_cut`, then `_with_recall` for a new turn or
`_with_files_back` for an agent's step, and last `_with_valid_reasoning`. `_policy` chooses the cut
policy.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from zlib import crc32

from msgspec.structs import replace
from propcache.api import cached_property

from library_of_context.dialects.state import Ledger
from library_of_context.model.budgets import DEFAULT_MEMORY_BUDGET, MIN_ROOM, Budgets
from library_of_context.model.errors import BudgetError
from library_of_context.model.events import Event
from library_of_context.model.plain import encode
from library_of_context.model.tags import MEMORY_OPENING
from library_of_context.paging import agent, chat, markers
from library_of_context.paging.card import card_text
from library_of_context.paging.draft import Situation
from library_of_context.paging.frames import Passage
from library_of_context.paging.items import newest_user_turn, sent_positions
from library_of_context.paging.layout import MEMORY, Layout
from library_of_context.paging.packing import Packed, pack, trimmed
from library_of_context.paging.recalling import Currency, Search, step_subject, unshown
from library_of_context.paging.render import Fixed, Renderer, Rendering
from library_of_context.paging.survey import SCANNED_EVENTS, Survey
from library_of_context.paging.view import View
from library_of_context.text.words import terms

_STEPS_WITHIN = 40  # events; a thread with a tool result among its newest is an agent's
_ATTEMPTS = 6  # at a cut, each with less room than the last, before the smallest request is tried
_JOIN_TOKENS = 6  # for the break between recalled text and the user's words
_NEGLIGIBLE_TOKENS = 3  # an empty part takes this much for its frame, and an error leaves it out
# The most of the room that the user's earlier messages take: in a new chat, and beside a long one.
_MEMORY_AT_FIRST, _MEMORY_AFTER_CUT = 0.85, 0.55
_RECALL_FIRST = 1800  # tokens of a turn's recall that go before those messages, if room is short
_ENOUGH_RECALL = 0.75  # of what a turn wants; with less room than this, it is worth a cut


@dataclass(frozen=True)
class Settings:
    """All that one request is built from, besides the thread."""

    budgets: Budgets
    fixed: Fixed = field(default_factory=Fixed)
    scale: float = 1.0  # the provider's tokens for each of ours
    focus: str | None = None
    team_ids: Sequence[str] = ()  # whose books may be recalled
    fill: bool = False  # nothing will follow, as when a host asks for a summary: use all the room


@dataclass
class Paged:
    layout: Layout
    rendering: Rendering
    cut: str | None = None  # why, if this request was cut
    subject: str = ""
    recall_room: int | None = None  # None if nothing was recalled anew
    chosen: list[Passage] = field(default_factory=list)
    remembered: list[Passage] = field(default_factory=list)  # of the user's, if chosen anew
    missed: list[Passage] = field(default_factory=list)
    outside_tokens: int = 0  # of the caller's system text and tools


def page(
    thread: View,
    settings: Settings,
    previous: Layout,
    search: Search,
    card: str | None = None,
) -> Paged:
    """The next request. `card` is the text of the card in `previous`, if the caller has kept it."""
    return _Pager(thread, settings, previous, search).page(card)


def check_room(thread: View, settings: Settings) -> None:
    """Raise BudgetError if the settings leave too little room for any message."""
    _room_left(Renderer(thread, settings.fixed), settings)


def _room_left(render: Renderer, settings: Settings) -> int:
    fixed = render.without_conversation()
    room = int(settings.budgets.total / settings.scale) - fixed.tokens
    if room <= MIN_ROOM:
        raise _too_large(fixed, settings, {"the least for any message": MIN_ROOM + 1})
    return room


def _too_large(rendering: Rendering, settings: Settings, more: dict[str, int]) -> BudgetError:
    names = {"system": "system text", "tools": "tool definitions", "protected": "protected text"}
    sizes = {label: rendering.spending[name] for name, label in names.items()} | more
    sizes["the safety margin"] = round(sum(sizes.values()) * (settings.scale - 1))
    listed = ", ".join(
        f"{label} {tokens}" for label, tokens in sizes.items() if tokens > _NEGLIGIBLE_TOKENS
    )
    total, budget = sum(sizes.values()), settings.budgets.total
    return BudgetError(
        f"The request needs {total} tokens ({listed}), which is {max(1, total - budget)} over the "
        f"budget of {budget}. Raise `token_budget`, or shorten or release some of these."
    )


class _Pager:
    def __init__(self, thread: View, settings: Settings, previous: Layout, search: Search) -> None:
        self._thread, self._settings = thread, settings
        self._previous, self._search = previous, search
        self._render = Renderer(thread, settings.fixed)
        budgets = settings.budgets
        self._limit = int(budgets.total / settings.scale)
        self._room = _room_left(self._render, settings)
        self._recent = budgets.recent_token_budget
        self._user_turn = newest_user_turn(thread)
        newest_first = range(len(thread) - 1, -1, -1)
        last_result = next(
            (p for p in newest_first[:_STEPS_WITHIN] if thread.role(p) == "tool"), -1
        )
        self._has_steps, self._looping = last_result >= 0, last_result > self._user_turn
        named = thread.dialect.name, thread.count.name, budgets.total, self._recent
        shared = settings.team_ids, budgets.memory_token_budget
        self._settings_hash = 1 + crc32(encode((*named, *shared)))  # 0 stands for none

    def _base(self) -> tuple[Layout, bool]:
        """The layout to extend, and whether to recall anew: not for each step of a tool loop."""
        base, length = self._previous, len(self._thread)
        if base.settings_hash != self._settings_hash:
            # Start afresh. Reasoning that was dropped once is not sent again.
            reasoning_from = length if base.reasoning_from else 0
            base = Layout(length=self._render.first, reasoning_from=reasoning_from)
        is_new_turn = self._user_turn >= base.length
        recalls_anew = bool(self._settings.focus) or is_new_turn or not self._looping
        if recalls_anew:
            earlier = {at: refs for at, refs in base.recalled.items() if at != self._user_turn}
            base = replace(base, recalled=earlier)
        if self._settings.fill and base.cut_at:
            base = Layout(length=self._render.first, reasoning_from=length)
        return base, recalls_anew

    def page(self, card: str | None) -> Paged:
        base, recalls_anew = self._base()
        paged = self._extended(base, card)
        if isinstance(paged, str):  # the reason for a cut
            paged = self._cut(paged, self._memory_kept())
            paged = self._with_recall(paged, from_thread=recalls_anew)
        elif recalls_anew or self._chooses_memory(paged):
            paged = self._with_recall(paged, from_thread=recalls_anew)
        elif base.length < len(self._thread):
            paged = self._with_files_back(paged)
        paged.subject, paged.outside_tokens = self._subject, self._render.outside_tokens
        return self._with_valid_reasoning(paged)

    @cached_property
    def _subject(self) -> str:
        asked = self._thread[self._user_turn].event.content if self._user_turn >= 0 else ""
        return self._settings.focus or (
            step_subject(self._thread, asked) if self._looping else asked
        )

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._thread, range(self._render.first, len(self._thread)))

    def _read_tool(self, sent: Iterable[int]) -> str:
        """The read-back tool, among the request's tools or those that its items declare."""
        thread = self._thread
        names = [n for tool in self._settings.fixed.tools for n in thread.dialect.tool_names(tool)]
        states = (state for p in thread.native(sent) for state in thread[p].carried_state.states)
        names += (s.topic.split()[-1] for s in states if s.reason in ("tools", "loaded tools"))
        return markers.read_tool_among(names)

    def _extended(self, base: Layout, card: str | None) -> Paged | str:
        """The last request and what is new since; or why that will not do."""
        thread, fresh = self._thread, 0
        full = "the budget was full"
        if self._recent is not None and self._policy is chat.cut:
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
        return Paged(layout, rendering)

    def _has_too_much_media(self, layout: Layout) -> bool:
        limits, clips = self._thread.dialect.media_limits, layout.clips
        positions = list(layout.positions()) if limits else []
        sent = Counter(
            part.medium
            for position, item in zip(positions, self._thread.at(positions), strict=True)
            for index, part in item.media
            if index not in clips.get(position, ())
        )
        return any(sent[medium] > limit for medium, limit in limits.items())

    def _outgrows_window(self, layout: Layout, rendering: Rendering) -> bool:
        """`recent_token_budget` limits the turns before the current one."""
        if self._recent is None or rendering.spending["recent"] <= self._recent:
            return False
        if self._policy is not chat.cut:
            return False
        # What a cut would keep anyway is no reason for one.
        kept = chat.cut(self._situation(self._room))
        return sum(1 for _ in kept.positions()) < sum(1 for _ in layout.positions())

    @cached_property
    def _policy(self) -> Callable[[Situation], Layout]:
        """A caller who sets `recent_token_budget` gets a chat's window, while its turn fits."""
        if self._settings.fill:  # a summary needs the user's words from all of the thread
            return agent.cut
        if not self._has_steps:
            return chat.cut
        if self._recent is None:
            return agent.cut
        free = self._room
        for position in reversed(range(max(0, self._user_turn), len(self._thread))):
            if (free := free - self._thread[position].tokens) < 0:
                return agent.cut
        return chat.cut

    @cached_property
    def _ledger(self) -> Ledger:
        """What was in force at the last cut is in the last layout, so the rest need not be read."""
        thread, previous = self._thread, self._previous
        since = previous.length if previous.settings_hash == self._settings_hash else 0
        if self._has_steps:
            since = min(since, max(0, len(thread) - SCANNED_EVENTS))
        known = thread.native(sent_positions(thread, previous), range(since, len(thread)))
        return Ledger((position, thread[position].carried_state) for position in known)

    def _situation(self, room: int, for_recall: int = 0) -> Situation:
        fixed = self._settings.fixed
        return Situation(
            self._thread,
            room,
            self._ledger,
            recent=self._recent,
            for_recall=for_recall,
            terms=terms(self._subject),
            read_tool=self._read_tool(kept.position for kept in self._ledger.in_force),
            has_tools=bool(fixed.tools) or any(k.reason == "tools" for k in self._ledger.in_force),
            is_last=self._settings.fill,
            protected={event.sequence for event in fixed.protected},
        )

    def _cut(self, reason: str, for_recall: int = 0) -> Paged:
        """A policy counts in parts, which do not quite add up. The finished request decides."""
        room = self._room
        for attempt in range(_ATTEMPTS + 1):
            layout = self._policy(self._situation(room if attempt < _ATTEMPTS else 0, for_recall))
            rendering = self._render(layout, card_text(self._thread, layout))
            if (excess := rendering.tokens - self._limit) <= 0:
                return Paged(layout, rendering, reason)
            room = max(0, room - excess * 2**attempt)
        needed = rendering.spending["recent"] + rendering.spending["index_card"]
        what = "the current request, what carries state and the newest step, at their shortest,"
        raise _too_large(rendering, self._settings, {what: needed})

    def _chooses_memory(self, paged: Paged) -> bool:
        """The user's earlier messages are chosen for a new layout, and then stay put."""
        return paged.cut is not None or paged.layout.settings_hash != self._settings_hash

    def _memory_room(self, *, at_a_cut: bool) -> int:
        given = self._settings.budgets.memory_token_budget
        share = _MEMORY_AFTER_CUT if at_a_cut else _MEMORY_AT_FIRST
        return min(int(share * self._room), DEFAULT_MEMORY_BUDGET if given is None else given)

    def _memory_kept(self) -> int:
        """About what the user's earlier messages will take after a cut, by what they take now."""
        refs = self._previous.recalled.get(MEMORY, ())
        before = self._thread.count(self._thread.frames({MEMORY: refs})[MEMORY].text) if refs else 0
        return min(before, self._memory_room(at_a_cut=True))

    def _memory(self, paged: Paged) -> Packed:
        room = self._memory_room(at_a_cut=paged.cut is not None)
        if not room or not self._chooses_memory(paged):
            return Packed([], [], 0)
        # An agent's policy keeps the user's words of this thread as their own turns.
        is_agent = self._policy is agent.cut
        hidden = set(self._thread.path) if is_agent else {e.sequence for e in self._shown(paged)}
        found = self._search.memory(self._subject, hidden, room)
        return pack(found, room, self._thread.count, opening=MEMORY_OPENING)

    def _with_recall(self, paged: Paged, *, from_thread: bool) -> Paged:
        """Recall for the user's turn, and cut if the turn needs much more room than is free."""
        if self._policy is agent.cut and not self._settings.focus:
            offer = agent.recall_room(self._room, looping=not from_thread)
        else:
            offer = max(self._free(paged), chat.recall_room(self._room, self._recent))
        count, most = self._thread.count, self._settings.budgets.max_books
        found, memory = list(self._offered(paged, offer, from_thread)), self._memory(paged)
        wanted = pack(self._new(paged, found), offer, count, most).tokens
        kept = memory.tokens if self._chooses_memory(paged) else self._memory_kept()
        needed = min(offer, max(wanted, memory.tokens))
        if from_thread and self._free(paged) < _ENOUGH_RECALL * needed:
            both = min(max(offer, kept), wanted + kept) + _JOIN_TOKENS
            cut = self._cut(paged.cut or "to make room for recall", both)
            gained = min(self._free(cut), max(_RECALL_FIRST, self._free(cut) - kept))
            if max(gained, memory.tokens and self._free(cut)) > self._free(paged):
                paged, offer = cut, min(offer, self._free(cut))
                found, memory = list(self._offered(paged, offer, from_thread)), self._memory(paged)
        if memory.chosen:
            texts = [{passage.words for passage in memory.chosen}]
            rest = unshown(found, self._thread, paged.layout, texts)
            first = min(pack(self._new(paged, rest), offer, count, most).tokens, _RECALL_FIRST)
            room = self._free(paged) - first - _JOIN_TOKENS
            chosen = pack(memory.chosen, room, count, opening=MEMORY_OPENING).chosen
            chosen.sort(key=lambda passage: -passage.scores.total)
            paged, paged.remembered = self._with_frame(paged, MEMORY, chosen)
        paged.recall_room = min(offer, self._free(paged))
        chosen, paged.missed, _ = pack(self._new(paged, found), paged.recall_room, count, most)
        paged, paged.chosen = self._with_frame(paged, self._user_turn, chosen)
        return paged

    def _with_files_back(self, paged: Paged) -> Paged:
        quotes = agent.page_in(self._thread, paged.layout, self._room, self._free(paged))
        if quotes:
            last = len(self._thread) - 1
            layout = replace(paged.layout, quotes=paged.layout.quotes | {last: quotes})
            rendering = self._render(layout, paged.rendering.card)
            if rendering.tokens <= self._limit:
                return Paged(layout, rendering)
        return paged

    def _free(self, paged: Paged) -> int:
        return max(0, self._limit - paged.rendering.tokens - _JOIN_TOKENS)

    def _with_frame(
        self, paged: Paged, place: int, chosen: list[Passage]
    ) -> tuple[Paged, list[Passage]]:
        """With as many of the passages as fit, which it also returns."""
        while chosen:
            markers = len(paged.rendering.citations)
            self._thread.new_frame(place, chosen, markers)
            recalled = paged.layout.recalled | {place: tuple(passage.ref for passage in chosen)}
            layout = replace(paged.layout, recalled=recalled)
            rendering = self._render(layout, paged.rendering.card)
            if rendering.tokens <= self._limit:
                paged.layout, paged.rendering = layout, rendering
                break
            chosen = trimmed(chosen, rendering.tokens - self._limit, self._thread.count)
        return paged, chosen

    def _shown(self, paged: Paged) -> list[Event]:
        """The events that the request holds whole."""
        thread, clips = self._thread, paged.layout.clips
        sent = sent_positions(thread, paged.layout)
        unclipped = [p for p in sent if p not in clips or p == self._user_turn]
        return [*(item.event for item in thread.at(unclipped)), *self._settings.fixed.protected]

    def _offered(self, paged: Paged, tokens: int, from_thread: bool) -> Iterator[Passage]:
        """What recall offers, less what is out of date."""
        hidden = {event.sequence for event in self._shown(paged)}
        if not from_thread:  # the policy has just chosen among the thread's own steps
            hidden.update(self._thread.path)
        found = self._search.passages(self._subject, hidden, tokens)
        return filter(Currency(self._survey), found)

    def _new(self, paged: Paged, passages: Iterable[Passage]) -> Iterator[Passage]:
        """Those that the request does not show already."""
        texts = [made.texts for made in paged.rendering.frames.values()]
        texts.append({(event.name, event.content.strip()) for event in self._shown(paged)})
        return unshown(passages, self._thread, paged.layout, texts)

    def _with_valid_reasoning(self, paged: Paged) -> Paged:
        """Drop signed reasoning if anything of ours before it differs from when it was signed."""
        thread, layout = self._thread, paged.layout
        checksums, before = paged.rendering.checksums, self._previous.checksums
        if thread.dialect.binds_reasoning and checksums != before:
            changed = min(
                p for p in checksums.keys() | before.keys() if checksums.get(p) != before.get(p)
            )
            since = max(changed + 1, layout.reasoning_from)
            if any(thread[p].reasons for p in layout.positions() if p >= since):
                layout = replace(layout, reasoning_from=len(thread))
                paged.rendering = self._render(layout, paged.rendering.card)
        paged.layout = replace(
            layout, settings_hash=self._settings_hash, checksums=paged.rendering.checksums
        )
        return paged
