"""What a cut policy is given, and the layout that it fills in.

A policy gets a `Situation`, and builds a `Draft` from groups. A group is a range of positions that
is sent or paged out as one: a turn, or a call with its results. Every policy begins with
`take_state_and_user_turn`, which takes, in this order: the state that is required, the user's turn,
the step that a model needs its turn to begin with, the task, and any other state that has room.
Each leaves a reserve for those after it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from propcache.api import cached_property

from library_of_context.dialects.media import over_limits
from library_of_context.dialects.state import Kept, Ledger
from library_of_context.paging import shortening
from library_of_context.paging.items import (
    Thread,
    group_at,
    groups_back,
    leading,
    needs_reasoning_from,
    newest_user_turn,
    turn_opening,
)
from library_of_context.paging.layout import Clip, Clips, Layout, spans_of

# Shares of the room.
_RESERVE = 0.25  # the user's turn, the task and the newest step can each count on this much
_OVERSIZED = 0.7  # for a message that cannot fit whole; the rest is for recall and for appending
_NEEDED_STATE, _OTHER_STATE = 0.5, 0.2  # for state that is kept only while there is room
_UNSEEN = 0.5  # a larger result for the provider's own code is not charged, or nothing would fit
_OLDER_MEDIA = 0.5  # of the provider's limit, and not of the room
_OPENING_STEP = 0.05  # for the calls and results of a step that is kept for its reasoning
_REASONING = 0.25  # the newest step keeps its reasoning up to this size, where it is allowed to


@dataclass(frozen=True)
class Situation:
    """All that a cut depends on."""

    thread: Thread
    room: int  # tokens that the system text, tools and protected text leave
    ledger: Ledger  # which items carry state
    recent: int | None = None  # `recent_token_budget`, if the caller gave one
    for_recall: int = 0  # tokens of the room to leave free
    terms: Sequence[str] = ()  # of the subject; excerpts keep the lines that have them
    read_tool: str = ""  # the tool that reads an event back
    has_tools: bool = False
    is_last: bool = False  # nothing will be appended to this request, so it may fill the room
    protected: Set[int] = frozenset()  # sequences of events that are paid for already
    media_limits: Mapping[str, int] = field(default_factory=dict)  # see `Item.media_load`
    drops_reasoning: bool = False  # even what the model's family wants kept
    sent_before: Sequence[int] = ()  # the positions that the last request held

    @cached_property
    def first(self) -> int:
        """The first position after the transcript's system prompt."""
        return leading(self.thread)

    @cached_property
    def user_turn(self) -> int:
        """The position of the user's newest message, or -1."""
        return newest_user_turn(self.thread)

    @cached_property
    def newest(self) -> range:
        """The newest group: a step in a tool loop, and otherwise the user's turn."""
        return next(self.groups_back(), range(self.first, self.first))

    @cached_property
    def reasoning_from(self) -> int:
        """The position from which a step that is sent must keep its reasoning."""
        return len(self.thread) if self.drops_reasoning else needs_reasoning_from(self.thread)

    def groups_back(self) -> Iterator[range]:
        return groups_back(self.thread, range(self.first, len(self.thread)))

    def group_at(self, position: int) -> range:
        return group_at(self.thread, position, self.first)


class Draft:
    """The groups that a policy has taken so far, and about how many tokens they need.

    The pager counts the finished request, and asks again with less room if it is too large.
    """

    def __init__(self, situation: Situation) -> None:
        self._situation, self._thread, self._ledger = situation, situation.thread, situation.ledger
        self.held: dict[int, Clips] = {}
        self.tokens = 0
        self._dropped: list[int] = []
        self._unseen = {
            p for p in self._ledger.unseen if self._thread[p].tokens > _UNSEEN * situation.room
        }

    @property
    def free(self) -> int:
        return self._situation.room - self.tokens

    def size(self, group: range, clips: Mapping[int, Clips] | None = None) -> int:
        if self._is_protected(group):
            return 0
        clips = self._allowed(group, clips)
        tokens = self._size(group, clips, reasoning=group.start >= self._situation.reasoning_from)
        return tokens - sum(self._thread[p].tokens for p in group if p in self._unseen)

    def _size(self, group: range, clips: Mapping[int, Clips], *, reasoning: bool) -> int:
        read_tool = self._situation.read_tool
        return shortening.size(self._thread, group, clips, read_tool, reasoning=reasoning)

    def _reasoning_tokens(self, group: range) -> int:
        if not any(self._thread[position].reasons for position in group):
            return 0
        return self._size(group, {}, reasoning=True) - self._size(group, {}, reasoning=False)

    def _is_protected(self, group: range) -> bool:
        protected = self._situation.protected
        return bool(protected) and any(self._thread[p].event.sequence in protected for p in group)

    def _allowed(self, group: range, clips: Mapping[int, Clips] | None) -> dict[int, Clips]:
        """A call that is still open, and a result that code will parse, are never shortened."""
        whole = self._ledger.whole
        return {p: clips.get(p, {}) if clips and p not in whole else {} for p in group}

    def clips_to_fit(self, group: range, tokens: float) -> dict[int, Clips]:
        if self._is_protected(group):
            return {}
        if group.start >= self._situation.reasoning_from:
            tokens -= self._reasoning_tokens(group)
        terms, read_tool = self._situation.terms, self._situation.read_tool
        return shortening.fit(self._thread, group, int(tokens), terms, read_tool)

    def take(self, group: range, clips: Mapping[int, Clips] | None = None) -> None:
        """Add a group, or change its clips. Groups that are tied to it come along as stubs."""
        if group and group.start in self.held:
            self.tokens -= self.size(group, self.held)
        self.held |= self._allowed(group, clips)
        self.tokens += self.size(group, clips)
        for position in sorted({tied for p in group for tied in self._ledger.tied(p)}):
            if position not in self.held:
                self.take_within(self._situation.group_at(position), 0)

    def set_aside(self, tokens: int) -> int:
        """Count tokens for something that is in no group, such as a marker or the card."""
        self.tokens += (tokens := max(0, tokens))
        return tokens

    def take_within(self, group: range, tokens: float) -> None:
        self.take(group, self.clips_to_fit(group, tokens))

    @property
    def spare(self) -> int:
        """The free tokens, less a reserve for the newest group until that is taken."""
        newest = self._situation.newest
        if newest.start in self.held:
            return self.free
        return self.free - min(self.size(newest), int(_RESERVE * self._situation.room))

    def take_state_and_user_turn(self) -> None:
        """Every policy begins with these. They are shortened only if they cannot fit."""
        situation = self._situation
        in_force = [kept for kept in self._ledger.in_force if kept.position >= situation.first]
        if not situation.has_tools:  # a chat's opening words are just its oldest turn
            in_force = [
                kept
                for kept in in_force
                if kept.reason != "task" or self._thread[kept.position].carried_state.states
            ]
        tasks = [kept.position for kept in in_force if kept.required and kept.reason == "task"]
        reserve = int(_RESERVE * situation.room)
        asking = situation.group_at(situation.user_turn) if situation.user_turn >= 0 else range(0)

        for kept in in_force:
            if kept.required and kept.reason != "task":
                self._take_required(kept.position, self.spare - min(self.size(asking), reserve))
        for_tasks = sum(self._thread[p].tokens for p in tasks if p not in (*self.held, *asking))
        if asking:
            room = self.free if asking == situation.newest else self.spare
            self.take_shortened_if_over(asking, room - min(for_tasks, reserve))
        if opening := turn_opening(self._thread, situation.reasoning_from):
            self._take_opening(opening)
        for position in tasks:
            self._take_required(position, self.spare)
        self._take_optional([kept for kept in in_force if not kept.required])

    def take_shortened_if_over(self, group: range, tokens: int) -> None:
        self.take_within(group, tokens if self.size(group) <= tokens else _OVERSIZED * tokens)

    def _take_opening(self, step: range) -> None:
        """It is there for its reasoning, so the rest of it gets little room."""
        if step != self._situation.newest:
            rest = min(_OPENING_STEP * self._situation.room, self.spare)
            self.take_within(step, self._reasoning_tokens(step) + rest)

    def _around(self, position: int) -> tuple[range, dict[int, Clips]]:
        """A state item's group, with the outputs and arguments of its other messages as stubs."""
        group = self._situation.group_at(position)
        clips = self.clips_to_fit(group, 0) if len(group) > 1 else {}
        others = (
            p for p in clips if p != position and self._thread.role(p) in ("assistant", "tool")
        )
        return group, {p: clips[p] for p in others}

    def _take_required(self, position: int, tokens: int) -> None:
        group, clips = self._around(position)
        if group.start in self.held or group == self._situation.newest:
            return
        if self.size(group, clips) <= tokens:
            self.take(group, clips)
        else:
            self.take_within(group, _OVERSIZED * tokens)

    def _take_optional(self, in_force: Sequence[Kept]) -> None:
        start = self.tokens
        for kept in in_force:
            group, clips = self._around(kept.position)
            if group.start in self.held or group == self._situation.newest:
                continue
            share = _NEEDED_STATE if kept.reason in ("open call", "loaded tools") else _OTHER_STATE
            allowed = min(self.spare, share * self._situation.room - (self.tokens - start))
            if self.size(group, clips) <= allowed:
                self.take(group, clips)
            else:
                self._dropped.append(kept.position)

    def layout(self) -> Layout:
        self._limit_media()
        length = len(self._thread)
        return Layout(
            spans=spans_of(self.held),
            length=length,
            cut_at=length,
            reasoning_from=self._reasoning_from(),
            unseen=tuple(sorted(self._unseen.intersection(self.held))),
            dropped=tuple(sorted(set(self._dropped) - self.held.keys())),
            read_tool=self._situation.read_tool,
        )

    def _reasoning_from(self) -> int:
        situation = self._situation
        if self._thread.dialect.kept_reasoning != "newest" or situation.drops_reasoning:
            return situation.reasoning_from
        room = min(self.free, _REASONING * situation.room)
        fits = self._reasoning_tokens(situation.newest) <= room
        return situation.newest.start if fits else len(self._thread)

    def _limit_media(self) -> None:
        """Keep the newest, up to half of the provider's limit, so that more can be appended."""
        limits, sent = self._situation.media_limits, Counter[str]()
        for position in sorted(self.held, reverse=True) if limits else ():
            share = 1 if position in self._situation.newest else _OLDER_MEDIA
            item = self._thread[position]
            for index, part in reversed(item.media):
                if index in self.held[position]:
                    continue
                load = item.media_load(part)
                if load.keys() & over_limits(sent + Counter(load), limits, share):
                    self.held[position] = self.held[position] | {index: Clip()}
                else:
                    sent.update(load)
