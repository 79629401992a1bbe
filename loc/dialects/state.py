"""Which messages of a thread still bear on the next request, however old they are.

A dialect gives each message a `CarriedState`: the state that it sets, and the calls that it leaves
open. Each piece of state has a topic, and a later message on the same topic supersedes it. A
`Ledger` reads them in order and says what is in force. The pager keeps those messages
in their places.

An item of a type that we do not know may be a setting or a task, so it is not paged out as chat.
It may also come at every step, so it is not required either: unknown items are kept while a share
of the budget lasts, first the newest of each type, and the account names any that had to go.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from library_of_context.hosts import HOSTS
from library_of_context.model.parts import Part, digest
from library_of_context.model.values import INSTRUCTION_ROLES, Role

# In the order in which they get room.
Reason = Literal[
    "tools",
    "settings",
    "compaction",
    "environment",
    "task",
    "open call",
    "loaded tools",
    "instructions",
    "unknown item",
]
_ORDER: tuple[Reason, ...] = get_args(Reason)
_ALWAYS_REQUIRED = ("tools", "settings", "compaction", "environment")
_ENVIRONMENT = re.compile("|".join(e for h in HOSTS.values() for e in h.environment_headings), re.M)


class State(NamedTuple):
    reason: Reason
    topic: str
    kind: str = ""  # of an unknown item
    lapses: bool = False  # at the next message from the client


class CarriedState(NamedTuple):
    role: Role
    states: Sequence[State] = ()
    # These hold ids of calls.
    mentions: Sequence[str] = ()  # made, answered, or named as a caller
    opens: Sequence[str] = ()  # may be answered after other turns
    closes: Sequence[str] = ()  # answered for good
    by_code: Sequence[str] = ()  # made by a program that the provider runs, not by the model


class Kept(NamedTuple):
    position: int
    reason: Reason
    required: bool  # if not, it is kept while there is room


def said_states(role: Role, parts: Sequence[Part]) -> list[State]:
    """The state that a message sets by its words alone."""
    texts = [part.text for part in parts if part.kind == "text" and part.text]
    if role == "assistant" or not texts:
        return []
    states = [State("instructions", digest(texts))] if role in INSTRUCTION_ROLES else []
    if any(map(_ENVIRONMENT.search, texts)):
        states.append(State("environment", "environment"))
    return states


class Ledger:
    """`carried` is the whole thread, or what was in force before and every message since."""

    def __init__(self, carried: Iterable[tuple[int, CarriedState]]) -> None:
        self._carried = dict(carried)
        # The calls that may be answered some turns later, and so are not paired within a step.
        self.apart = frozenset(call for one in self._carried.values() for call in one.opens)
        self._mentions: dict[str, set[int]] = defaultdict(set)
        unanswered: set[str] = set()
        by_code: set[str] = set()
        last_from_client = -1
        for position, one in self._carried.items():
            for call in self.apart.intersection(one.mentions):
                self._mentions[call].add(position)
            unanswered = unanswered.union(one.opens).difference(one.closes)
            by_code.update(one.by_code)
            if one.role in ("user", "tool"):
                last_from_client = position
        self._open = {position for call in unanswered for position in self._mentions[call]}
        answers = {p: one.closes for p, one in self._carried.items() if one.closes}
        # Results that only a program reads, and never the model.
        self.unseen = {p for p, calls in answers.items() if by_code.issuperset(calls)}
        # Never shortened: open calls, and results that a program parses.
        self.whole = self._open | {p for p, calls in answers.items() if by_code.intersection(calls)}
        self.lapsed = {
            position
            for position, one in self._carried.items()
            if position < last_from_client and any(state.lapses for state in one.states)
        }
        self.in_force = self._in_force()

    def tied(self, position: int) -> set[int]:
        """The other messages that must be sent if this one is."""
        found, waiting = {position}, [position]
        while waiting:
            carried_state = self._carried.get(waiting.pop())
            for call in self.apart.intersection(carried_state.mentions if carried_state else ()):
                waiting += self._mentions[call] - found
                found |= self._mentions[call]
        return found - {position}

    def _in_force(self) -> list[Kept]:
        newest: dict[str, tuple[int, State]] = {}
        for position, carried_state in self._carried.items():
            for state in carried_state.states:
                if not (state.lapses and position in self.lapsed):
                    newest[state.topic] = position, state
        tasks = sorted(position for position, state in newest.values() if state.reason == "task")
        first_and_last_task = tasks[:1] + tasks[-1:]
        latest_of_kind = {state.kind: position for position, state in sorted(newest.values())}
        claims = self._opening() + [Kept(position, "open call", False) for position in self._open]
        repeated = set()
        for position, state in newest.values():
            is_task = state.reason == "task" and position in first_and_last_task
            claims.append(Kept(position, state.reason, is_task or state.reason in _ALWAYS_REQUIRED))
            if state.kind and latest_of_kind[state.kind] != position:
                repeated.add(position)

        def rank(kept: Kept) -> tuple[bool, int, bool, int]:
            order = _ORDER.index(kept.reason)
            return not kept.required, order, kept.position in repeated, -kept.position

        best: dict[int, Kept] = {}
        for kept in sorted(claims, key=rank):
            best.setdefault(kept.position, kept)
        return list(best.values())

    def _opening(self) -> list[Kept]:
        """All that is said before the model's first turn sets up the work."""
        opening = []
        for index, (position, carried_state) in enumerate(self._carried.items()):
            is_turn = carried_state.role in ("assistant", "tool")
            if position != index or (
                is_turn and (carried_state.mentions or not carried_state.states)
            ):
                break
            if not is_turn and position not in self.lapsed:
                reason: Reason = "task" if carried_state.role == "user" else "instructions"
                opening.append(Kept(position, reason, True))
        return opening
