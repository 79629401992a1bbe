"""Share a request's free room between a turn's recall and the user's earlier messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context.model.budgets import DEFAULT_MEMORY_BUDGET
from library_of_context.model.events import Event
from library_of_context.model.refs import Ref
from library_of_context.model.tags import MEMORY_OPENING
from library_of_context.paging import agent, chat
from library_of_context.paging.frames import Passage
from library_of_context.paging.items import LOOK_AROUND
from library_of_context.paging.layout import MEMORY
from library_of_context.paging.packing import Packed, pack
from library_of_context.paging.planner import JOIN_TOKENS, Paged, Planner
from library_of_context.paging.showable import StillTrue, unshown

# The most of the room that the user's earlier messages take: in a new chat, and beside a long one.
_MEMORY_AT_FIRST, _MEMORY_AFTER_CUT = 0.85, 0.55
_RECALL_FIRST = 1800  # tokens of a turn's recall that go before those messages, if room is short
_ENOUGH_RECALL = 0.75  # of what a turn wants; with less room than this, it is worth a cut


class Wanted(NamedTuple):
    """What a request has room for. Events that it shows already go by their sequences."""

    subject: str
    tokens: int  # of passages that bear on the subject
    shown: frozenset[int]
    recalled: frozenset[Ref]  # for earlier turns, and still in the request
    memory_tokens: int  # of the user's earlier messages; 0 if those stay as they are
    shown_to_memory: frozenset[int]


class Found(NamedTuple):
    """What was found for a `Wanted`, best first."""

    passages: Sequence[Passage] = ()
    memory: Sequence[Passage] = ()


class Recalling:
    def __init__(self, planner: Planner, *, from_thread: bool) -> None:
        """Without `from_thread`, the policy has just chosen among the thread's own steps."""
        self._planner, self._thread, self._from_thread = planner, planner.thread, from_thread
        self._budgets = planner.settings.budgets

    def chooses_memory(self, paged: Paged) -> bool:
        """The user's earlier messages are chosen for a new layout, and then stay put."""
        return paged.cut is not None or paged.layout.settings_hash != self._planner.settings_hash

    def _memory_room(self, *, at_a_cut: bool) -> int:
        given = self._budgets.memory_token_budget
        share = _MEMORY_AFTER_CUT if at_a_cut else _MEMORY_AT_FIRST
        most = DEFAULT_MEMORY_BUDGET if given is None else given
        return min(int(share * self._planner.room), most)

    def memory_kept(self) -> int:
        """About what the user's earlier messages will take after a cut, by what they take now."""
        refs = self._planner.previous.recalled.get(MEMORY, ())
        before = self._thread.count(self._thread.frames({MEMORY: refs})[MEMORY].text) if refs else 0
        return min(before, self._memory_room(at_a_cut=True))

    def wanted(self, paged: Paged, tokens: int | None = None) -> Wanted:
        planner, is_agent = self._planner, self._planner.policy is agent.cut
        if tokens is None and is_agent and not planner.settings.focus:
            acts = self._from_thread and bool(paged.layout.card) and not planner.survey.is_coding
            tokens = agent.recall_room(planner.room, looping=not self._from_thread, acts=acts)
        elif tokens is None:
            tokens = max(planner.free(paged), chat.recall_room(planner.room, planner.recent))
        shown = frozenset(event.sequence for event in planner.shown(paged))
        hidden = shown if self._from_thread else shown.union(self._thread.path)
        recalled = frozenset().union(*paged.layout.recalled.values())
        if not self.chooses_memory(paged):
            return Wanted(planner.subject, tokens, hidden, recalled, 0, shown)
        # An agent's policy keeps the user's words of this thread as their own turns.
        theirs = frozenset(self._thread.path) if is_agent else shown
        room = self._memory_room(at_a_cut=paged.cut is not None)
        return Wanted(planner.subject, tokens, hidden, recalled, room, theirs)

    def roomier(self, paged: Paged, wanted: Wanted, found: Found) -> Paged | None:
        """A cut, if the turn needs much more room than is free and a cut would give it."""
        free, memory = self._planner.free, self._memory(wanted, found).tokens
        recalled = self._packed(paged, self._still_true(found), wanted.tokens).tokens
        needed = min(wanted.tokens, max(recalled, memory))
        if not self._from_thread or free(paged) >= _ENOUGH_RECALL * needed:
            return None
        kept = memory if self.chooses_memory(paged) else self.memory_kept()
        both = min(max(wanted.tokens, kept), recalled + kept) + JOIN_TOKENS
        cut = self._planner.cut(paged.cut or "to make room for recall", both)
        gained = min(free(cut), max(_RECALL_FIRST, free(cut) - kept))
        return cut if max(gained, memory and free(cut)) > free(paged) else None

    def filled(self, paged: Paged, wanted: Wanted, found: Found) -> Paged:
        planner, passages = self._planner, self._still_true(found)
        if memory := self._memory(wanted, found).chosen:
            texts = [{passage.words for passage in memory}]
            rest = unshown(passages, self._thread, paged.layout, texts)
            first = min(self._packed(paged, rest, wanted.tokens).tokens, _RECALL_FIRST)
            room = planner.free(paged) - first - JOIN_TOKENS
            memory = pack(memory, room, self._thread.count, opening=MEMORY_OPENING).chosen
            memory.sort(key=lambda passage: -passage.scores.total)
            paged, memory = planner.with_frame(paged, MEMORY, memory)
        room = min(wanted.tokens, planner.free(paged))
        chosen, missed, _ = self._packed(paged, passages, room)
        paged, chosen = planner.with_frame(paged, planner.user_turn, chosen)
        return replace(paged, recall_room=room, chosen=chosen, remembered=memory, missed=missed)

    def _memory(self, wanted: Wanted, found: Found) -> Packed:
        return pack(found.memory, wanted.memory_tokens, self._thread.count, opening=MEMORY_OPENING)

    def _still_true(self, found: Found) -> list[Passage]:
        events = (p.source for p in found.passages if isinstance(p.source, Event))
        steps = (self._thread.position(event) for event in events if event.role == "tool")
        self._thread.require((p for p in steps if p is not None), around=LOOK_AROUND)
        return list(filter(StillTrue(self._planner.survey), found.passages))

    def _packed(self, paged: Paged, passages: Iterable[Passage], tokens: int) -> Packed:
        new = self._new(paged, passages)
        return pack(new, tokens, self._thread.count, self._budgets.max_books)

    def _new(self, paged: Paged, passages: Iterable[Passage]) -> Iterator[Passage]:
        """Those that the request does not show already."""
        texts = [made.texts for made in paged.rendering.frames.values()]
        texts.append({(event.name, event.content.strip()) for event in self._planner.shown(paged)})
        return unshown(passages, self._thread, paged.layout, texts)
