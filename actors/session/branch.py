"""The conversation as it now stands: page through it, rewind it, and find a turn on it."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.history import History
from library_of_context.model.errors import InputError, NotFoundError
from library_of_context.model.events import Event
from library_of_context.model.thread_state import ThreadState, ranges


def page(history: History, limit: int, before: int | None) -> list[Event]:
    path: Sequence[int] = history.path
    if before is not None:
        path = path[: path.index(before)] if before in path else [s for s in path if s < before]
    found = history.stored.events(path[-limit:])
    return [found[sequence] for sequence in path[-limit:]]


def _rewound_to(history: History, sequence: int) -> ThreadState:
    """The state in which that event, and all after it, have left the branch."""
    path, length = history.path, len(history.headers)
    kept = path[: path.index(sequence)] if sequence in path else [s for s in path if s < sequence]
    left = {*path, *range(sequence, length + 1)}.difference(kept)
    abandoned = ranges(sorted(history.abandoned | left))
    return replace(history.state, path=ranges(kept), through=length, abandoned=abandoned)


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


def stage_retry(history: History, retried: Event) -> None:
    """When a turn is tried again, its interrupted replies leave the path."""
    if retried.sequence in history.abandoned:
        raise InputError(f"The event {retried.event_id!r} was rewound. Give the message a new id.")
    first = None
    for sequence in reversed(history.path):
        if sequence <= retried.sequence:
            break
        if history.stored.events([sequence])[sequence].metadata.get("interrupted") is not True:
            return
        first = sequence
    if first:
        history.stage(state=_rewound_to(history, first))


def find_turn(history: History, op: ops.FindTurn) -> ops.Turn:
    """Each reply that a turn has had keeps its own id. At most one of them is on the branch."""
    names = (f"{op.turn_id}:assistant" + (f":{n}" if n > 1 else "") for n in count(1))
    reply = None
    while stored := history.stored.find(free_id := next(names)):
        reply = reply if stored.sequence in history.abandoned else stored
    if not op.again:
        return ops.Turn(reply.content if reply else None, free_id)
    asked = history.stored.find(f"{op.turn_id}:user")
    if asked is None or asked.sequence in history.abandoned:
        raise NotFoundError(f"The conversation has no turn {op.turn_id!r} to regenerate.")
    if reply or asked.sequence < len(history.headers):
        _rewind_to(history, reply.sequence if reply else asked.sequence + 1)
    return ops.Turn(None, free_id)
