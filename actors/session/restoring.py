"""Restore a part of an exported thread.

Into an empty thread this is exact. Into another, it appends what that one lacks. What has been
erased here stays so, unless the caller asks for it on purpose.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.erased import without_erased_quotes
from library_of_context.actors.session.history import History
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.messages import read_message
from library_of_context.model.events import Event, id_fingerprint
from library_of_context.model.thread_state import ThreadState, ranges, spread, within
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.store import lineage
from library_of_context.store.store import Store


class _Sorted(NamedTuple):
    new: list[Event]
    revived: list[Event]
    here: dict[int, int]  # the sequence that each stored one has here, by the export's
    blocked: list[Event]
    conflicts: list[Event]


def _sorted(
    store: Store, history: History, op: ops.RestoreThread, erased: Mapping[int, float]
) -> _Sorted:
    offered = {event.event_id: event for event in op.events}
    stored = {event.event_id: event for event in history.stored.find_all([*offered])}
    # What was said elsewhere since then waits too. Restored alone, it would come before the rest.
    began_before = op.began_at <= max(erased.values(), default=-math.inf)
    # Earlier releases left no time of an erasure, but only the ids.
    untimed = {} if erased or op.erased_too else store.tombstones(history.key)
    found = _Sorted([], [], {}, [], [])
    for name, event in offered.items():
        if (old := stored.get(name)) is None:
            is_erased = began_before or id_fingerprint(name) in untimed
            (found.blocked if is_erased else found.new).append(event)
        elif old.fingerprint != event.fingerprint:
            found.conflicts.append(event)
        else:
            found.here[event.sequence] = old.sequence
            if old.forgotten and not event.forgotten:
                whole = replace(event, sequence=old.sequence, parent=old.parent)
                (found.revived if op.erased_too else found.blocked).append(whole)
    return found


def _is_on_its_path(state: ThreadState, sequence: int) -> bool:
    return sequence > state.through or within(state.path, sequence)


def _placed(history: History, new: Sequence[Event], state: ThreadState) -> list[Event]:
    """With their sequences here. If those differ from the export's, their parents do too."""
    numbered, parent = history.numbered(new), history.last_turn()
    if all(here.sequence == there.sequence for here, there in zip(numbered, new, strict=True)):
        return numbered
    for index, event in enumerate(numbered):
        numbered[index] = replace(event, parent=parent)
        if event.role not in INSTRUCTION_ROLES and _is_on_its_path(state, new[index].sequence):
            parent = event.sequence
    return numbered


def _merged(
    ours: ThreadState,
    theirs: ThreadState,
    here: Mapping[int, int],
    known: int,
    length: int,
    *,
    hides_known: bool,
) -> ThreadState:
    """What either has rewound or hidden stays so.

    This thread had `known` events before. Only with `hides_known` can `theirs` hide those.
    """
    abandoned = {new for old, new in here.items() if within(theirs.abandoned, old)}
    hidden = {new for old, new in here.items() if within(theirs.hidden, old)}
    if not hides_known:
        hidden = {new for new in hidden if new > known}
    off_path = {
        new for old, new in here.items() if new > known and not _is_on_its_path(theirs, old)
    }
    if left := (abandoned - set(spread(ours.abandoned))) | off_path:
        path = ranges(s for s in spread(ours.runs(length)) if s not in left)
        every = ranges(sorted(abandoned.union(spread(ours.abandoned))))
        ours = replace(ours, path=path, through=length, abandoned=every)
    all_hidden = ranges(sorted(hidden.union(spread(ours.hidden))))
    return replace(ours, hidden=all_hidden, private=ours.private or theirs.private)


def _fits(state: ThreadState, length: int) -> bool:
    runs = state.path + state.abandoned + state.hidden
    return 0 <= state.through <= length and all(0 < s <= length for run in runs for s in run)


def restore(store: Store, history: History, op: ops.RestoreThread) -> ops.Imported:
    marks = [] if op.erased_too else lineage.thread_erased_by(op.session_id, op.user_id)
    erased = store.erased_since(history.key.collection, marks)
    found, known = _sorted(store, history, op, erased), len(history.headers)
    for index, event in enumerate(found.new + found.revived):
        if event.dialect and event.native:
            read_message(DIALECTS[event.dialect], event.native, index)
    whole = found.new if op.erased_too else without_erased_quotes(store, history, found.new)
    emptied = sum(a.forgotten != b.forgotten for a, b in zip(whole, found.new, strict=True))
    new = _placed(history, whole, op.state)
    here = found.here | {old.sequence: e.sequence for old, e in zip(whole, new, strict=True)}
    length = known + len(new)

    # Sequences mean the same here only if the export's last event is this thread's last.
    is_same = op.is_last and (here.get(length) == length or not (op.events or length or erased))
    is_exact = is_same and (bool(new) or not length) and _fits(op.state, length)
    if is_exact:  # what was rewound or hidden here since an earlier import is added to it
        same = {s: s for s in spread(history.state.abandoned + history.state.hidden)}
        state = _merged(op.state, history.state, same, length, length, hides_known=True)
        state = replace(state, hidden_at=max(op.state.hidden_at, history.state.hidden_at))
    elif here:  # an older export must not hide again what the user has restored since
        is_current = op.state.hidden_at >= history.state.hidden_at
        state = _merged(history.state, op.state, here, known, length, hides_known=is_current)
    else:
        state = history.state
    history.stage(new, state, op.aliases if is_exact else ())
    history.commit(
        binds=is_exact,
        revived=tuple(found.revived),
        clears_tombstones=op.erased_too and op.is_last,
        tombstones=op.tombstones,
    )
    restored = len(new) - emptied + len(found.revived)
    blocked, conflicts = len(found.blocked) + emptied, len(found.conflicts)
    return ops.Imported(
        restored, len(op.events) - restored - blocked - conflicts, blocked, conflicts
    )
