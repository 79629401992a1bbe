"""The conversation as it now stands: page through it, rewind it, and find a turn on it."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session import recording
from library_of_context.actors.session.history import History
from library_of_context.model.errors import InputError, NotFoundError
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState, ranges
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.transcript.alignment import parent_after


def page(history: History, limit: int, before: int | None) -> list[Event]:
    path: Sequence[int] = history.path
    if before is not None:
        path = path[: path.index(before)] if before in path else [s for s in path if s < before]
    found = history.stored.events(path[-limit:])
    return [found[sequence] for sequence in path[-limit:]]


def state_with(
    history: History, path: Iterable[int], abandoned: Iterable[int], *, new: int = 0
) -> ThreadState:
    """The state with that path, and those events abandoned too, once `new` events are staged."""
    return replace(
        history.state,
        path=ranges(path),
        through=len(history.headers) + new,
        abandoned=ranges(sorted(history.abandoned.union(abandoned))),
    )


def _rewound_to(history: History, sequence: int) -> ThreadState:
    """The state in which that event, and all after it, have left the branch."""
    path, length = history.path, len(history.headers)
    kept = path[: path.index(sequence)] if sequence in path else [s for s in path if s < sequence]
    return state_with(history, kept, {*path, *range(sequence, length + 1)}.difference(kept))


def _rewind_to(history: History, sequence: int) -> int:
    before = len(history.abandoned)
    history.stage(state=_rewound_to(history, sequence))
    history.commit(released=tuple(s for s in history.protected if s in history.abandoned))
    return len(history.abandoned) - before


def rewind(history: History, event_id: str) -> int:
    """Returns how many events left. A second call for the same event takes no more."""
    if (event := history.stored.find(event_id)) is None:
        raise NotFoundError(f"The thread has no event {event_id!r}. `events` lists them.")
    return 0 if event.sequence in history.abandoned else _rewind_to(history, event.sequence)


class _Turn(NamedTuple):
    """Where a user's message stands on the path. It looks from the end, where most are."""

    start: int
    end: int  # the place of the next user's message, or the path's length
    pieces: list[int]  # the sequences of its interrupted replies

    @classmethod
    def of(cls, history: History, question: Event) -> "_Turn | None":
        path, end = history.path, len(history.path)
        for place in reversed(range(len(path))):
            if path[place] == question.sequence:
                answers = history.stored.events(path[place + 1 : end]).values()
                pieces = [a.sequence for a in answers if a.metadata.get("interrupted") is True]
                return cls(place, end, pieces)
            if history.headers[path[place] - 1].role == "user":
                end = place
        return None


def stage_answer(history: History, draft: Event, question: Event, *, replaces: bool) -> Event:
    """Put it at the end of that message's turn. It `replaces` the turn's interrupted replies."""
    path: Sequence[int] = history.path
    turn = _Turn.of(history, question) or _Turn(0, len(path), [])
    pieces = turn.pieces if replaces else []
    if turn.end == len(path) and not pieces:
        return recording.stage(history, draft)
    before = [sequence for sequence in path[: turn.end] if sequence not in pieces]
    (event,) = history.numbered([replace(draft, parent=parent_after(before, history.headers))])
    moved = [*before, event.sequence, *path[turn.end :]]
    history.stage([event], state_with(history, moved, pieces, new=1))
    return event


def stage_retry(history: History, retried: Event) -> None:
    """An unanswered message that is sent again ends the path, without its interrupted replies."""
    if retried.sequence in history.abandoned:
        raise InputError(f"The event {retried.event_id!r} was rewound. Give the message a new id.")
    if (turn := _Turn.of(history, retried)) is None:
        return
    path = history.path
    own = [sequence for sequence in path[turn.start : turn.end] if sequence not in turn.pieces]
    is_answered = any(history.headers[s - 1].role not in INSTRUCTION_ROLES for s in own[1:])
    if not is_answered and (turn.pieces or turn.end < len(path)):
        moved = [*path[: turn.start], *path[turn.end :], *own]
        history.stage(state=state_with(history, moved, turn.pieces))


def stage_regeneration(history: History, question_id: str) -> None:
    """Another turn may have begun since `find_turn`."""
    if (question := history.stored.find(question_id)) is None:
        raise NotFoundError("The turn to regenerate has just been erased.")
    stage_retry(history, question)


def find_turn(history: History, op: ops.FindTurn) -> ops.Turn:
    """Each reply that a turn has had keeps its own id. At most one of them is on the branch."""
    names = (f"{op.turn_id}:assistant" + (f":{n}" if n > 1 else "") for n in count(1))
    reply = None
    while stored := history.stored.find(free_id := next(names)):
        reply = reply if stored.sequence in history.abandoned else stored
    asked = history.stored.find(f"{op.turn_id}:user")
    if not op.again:
        if (latest := reply or asked) and latest.forgotten:
            raise InputError(f"The turn {op.turn_id!r} was erased. Give the message a new id.")
        return ops.Turn(reply.content if reply else None, free_id)
    if asked is None or asked.forgotten or not (turn := _Turn.of(history, asked)):
        raise NotFoundError(f"The conversation has no turn {op.turn_id!r} to regenerate.")
    after = history.path[turn.start + 1 :]
    if reply and reply.sequence in after[: turn.end - turn.start - 1]:
        _rewind_to(history, reply.sequence)
    elif after:
        _rewind_to(history, after[0])
    return ops.Turn(None, free_id)
