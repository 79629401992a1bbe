"""Take in history that was recorded elsewhere: by a host, or in a file.

`ingest` must store each message once, though hooks, the proxy and any number of imports may all
offer it. An entry with an id is known by that id. Any other is known by its fingerprint and its
occurrence: a file's third "yes" is new only if the thread holds fewer than three. What was
forgotten counts as held, so it does not come back.
"""

import time
from collections import Counter as Multiset
from collections.abc import Sequence

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.session.erased import link_copies, without_erased_quotes
from library_of_context.actors.session.exchanges import FROM_AN_AGENT
from library_of_context.actors.session.history import History
from library_of_context.actors.session.loaded import LoadedThread
from library_of_context.dialects import DIALECTS, TEXT
from library_of_context.dialects.messages import (
    echoes_the_store,
    emptied,
    native_event,
    read_message,
)
from library_of_context.model.events import Event, id_fingerprint
from library_of_context.model.parts import fingerprint
from library_of_context.model.thread_state import ranges
from library_of_context.model.times import moment
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.ops.transfer import nth_id
from library_of_context.paging.records import Request
from library_of_context.store.store import Store

_PROXY_SECONDS = 600  # a host runs one tool, or waits for one reply, for about this long at most
_IDS_TRIED_TOGETHER = 64  # in one read of the store


def _barred(store: Store, history: History, ids: Sequence[str]) -> tuple[set[str], Multiset[int]]:
    """The ids that are stored or were forgotten, and the tombstones."""
    taken = {event.event_id for event in store.events_by_id(history.key, ids)}
    tombstones = Multiset(store.tombstones(history.key))
    return taken | {name for name in ids if id_fingerprint(name) in tombstones}, tombstones


def _proxied(last: Request | None, entry: ops.Entry, now: float) -> bool:
    """Whether the proxy has this message, or is about to. The host may have left it since."""
    if not last or DIALECTS[last.dialect].name == TEXT.name:
        return False
    return moment(entry.occurred_at, now)[0] < last.at + _PROXY_SECONDS


def _with_unused_ids(store: Store, history: History, entries: list[ops.Entry]) -> list[ops.Entry]:
    """Some providers number each reply's calls from zero. A call and its result then take the
    ids that import gives them, unless they only repeat the last pair.
    """
    if not entries or not (result_id := entries[-1].event_id):
        return entries

    def numbered(use: int) -> list[ops.Entry]:
        return [replace(e, event_id=nth_id(e.event_id or "", use)) for e in entries]

    uses = 0
    while uses % _IDS_TRIED_TOGETHER == 0:
        ids = [nth_id(result_id, uses + n + 1) for n in range(_IDS_TRIED_TOGETHER)]
        if not (taken := len(_barred(store, history, ids)[0])):
            break
        uses += taken
    if not uses:
        return entries
    last = store.events_by_id(history.key, [e.event_id or "" for e in numbered(uses)])
    said = {fingerprint(*DIALECTS[e.dialect].read(e.message)) for e in entries}
    return numbered(uses if said == {event.fingerprint for event in last} else uses + 1)


def ingest(store: Store, loaded: LoadedThread, op: ops.Ingest) -> ops.Imported:
    history, fingerprints, last = loaded.history, loaded.fingerprints, loaded.requests.last
    now, parent = time.time(), history.last_turn()
    entries = [e for e in op.entries if not (op.proxied or (op.live and _proxied(last, e, now)))]
    if op.from_hook:
        entries = _with_unused_ids(store, history, entries)
    ids = [name for entry in entries for name in (entry.event_id, *entry.same_as) if name]
    barred, tombstones = _barred(store, history, ids)
    named = {e.event_id: e.sequence for e in history.stored.find_all(ids)}
    entries = [e for e in entries if not (e.same_as and barred.issuperset(e.same_as))]
    parsed = [read_message(DIALECTS[e.dialect], e.message, i) for i, e in enumerate(entries)]
    echoing = {
        p.call_id
        for _, parts in parsed
        for p in parts
        if p.kind == "call" and echoes_the_store(p.name)
    }.union(*(entry.echo for entry in entries))
    drafts: list[Event] = []
    aside: set[int] = set()
    copies: list[tuple[int, int]] = []
    blocked = 0
    for entry in entries:
        draft = native_event(
            DIALECTS[entry.dialect], entry.message, moment(entry.occurred_at, now), echoing
        )
        sequence = len(history.headers) + len(drafts) + 1
        held = sorted(fingerprints.known.get(draft.fingerprint, ())) if entry.occurrence else []
        nth = (entry.occurrence or 0) - tombstones[draft.fingerprint]
        if entry.event_id in barred or (entry.occurrence and nth <= len(held)):
            same = held[nth - 1 : nth] if nth > 0 else []
            stored = same + ([named[entry.event_id]] if entry.event_id in named else [])
            is_erased = all(history.headers[s - 1].forgotten for s in stored)
            blocked += is_erased and entry.event_id not in {each.event_id for each in drafts}
            if entry.abandoned and op.live:  # it was stored before the user rewound it
                aside.update(stored)
            continue
        barred |= {entry.event_id} if entry.event_id else set()
        steps = store.events_by_id(history.key, entry.same_as) if entry.same_as else []
        copies += [(sequence, step.sequence) for step in steps]
        if any(step.forgotten for step in steps) or len(steps) < len(barred & {*entry.same_as}):
            draft = emptied(draft)
        elif entry.delegated and draft.role == "user":
            draft = replace(draft, metadata=dict(FROM_AN_AGENT))
        drafts.append(replace(draft, event_id=entry.event_id or "", parent=parent))
        if entry.abandoned:
            aside.add(sequence)
        parent = parent if entry.abandoned or draft.role in INSTRUCTION_ROLES else sequence
    new, state = history.numbered(without_erased_quotes(store, history, drafts)), history.state
    awaited = op.proxied and op.user_id is not None  # the proxy's first request will find it ready
    if new or history.headers or awaited:
        state = replace(state, private=state.private or op.private)
        state = loaded.recall.project.placed(state, op.origin, briefed=False)
    if aside - history.abandoned:
        path = ranges([s for s in (*history.path, *(e.sequence for e in new)) if s not in aside])
        abandoned = ranges(sorted(history.abandoned | aside))
        state = replace(
            state, path=path, through=len(history.headers) + len(new), abandoned=abandoned
        )
    history.stage(new, state)
    link_copies(history, copies)
    history.commit(binds=awaited)
    return ops.Imported(len(new), len(op.entries) - len(new) - blocked, blocked)
