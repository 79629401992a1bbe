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
from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.dialects import DIALECTS, TEXT
from library_of_context.dialects.messages import (
    echoes_the_store,
    emptied,
    native_event,
    read_message,
)
from library_of_context.hosts.wrappers import is_from_host
from library_of_context.model.books import Book, Shelf
from library_of_context.model.events import Event, id_fingerprint
from library_of_context.model.parts import Part, fingerprint
from library_of_context.model.thread_state import ranges
from library_of_context.model.times import moment
from library_of_context.model.values import INSTRUCTION_ROLES, ContextScope
from library_of_context.ops.transfer import nth_id
from library_of_context.paging.records import Request
from library_of_context.store.store import Store
from library_of_context.text.redaction import redacted

_PROXY_SECONDS = 600  # a host runs one tool, or waits for one reply, for about this long at most
_EVENTS_A_TURN = 1000  # more than one turn of an agent has; a hook reports only on the last turn
_IDS_TRIED_TOGETHER = 64  # in one read of the store


def _barred(store: Store, history: History, ids: Sequence[str]) -> tuple[set[str], Multiset[int]]:
    """The ids that are stored or were forgotten, and the tombstones."""
    taken = {event.event_id for event in store.events_by_id(history.key, ids)}
    tombstones = Multiset(store.tombstones(history.key))
    return taken | {name for name in ids if id_fingerprint(name) in tombstones}, tombstones


def _shared_copy(history: History, event: Event) -> Book | None:
    """What was said, without the calls and results around it, and with no known credential."""
    parts = [Part("text", event.content)]
    if event.dialect and event.native:
        parts = DIALECTS[event.dialect].read(event.native)[1]
    texts = (part.text for part in parts if part.kind == "text")
    said = "\n".join(text for text in texts if not is_from_host(text))
    if event.role not in ("user", "assistant") or not said.strip():
        return None
    book = Book.of(history.key, event)
    return replace(
        book,
        id=f"shared-{book.id}",
        shelf=Shelf(ContextScope.PROJECT),
        text=redacted(said),
        metadata=book.metadata | ({"utc_offset": event.utc_offset} if event.utc_offset else {}),
        tokens=None,
    )


def _proxied(last: Request | None, entry: ops.Entry, now: float) -> bool:
    """Whether the proxy has this message, or is about to. The host may have left it since."""
    if not last or DIALECTS[last.dialect].name == TEXT.name:
        return False
    return moment(entry.occurred_at, now)[0] < last.at + _PROXY_SECONDS


def _said_to_the_proxy(history: History, entries: Sequence[ops.Entry]) -> list[int]:
    """The events to share in place of entries that the proxy stored in its own form."""
    if all(entry.event_id for entry in entries):  # only calls and results
        return []
    path = history.path if entries[0].occurred_at else history.path[-_EVENTS_A_TURN:]
    roles = ("assistant",) if entries[0].delegated else ("user", "assistant")
    return [s for s in path if history.headers[s - 1].role in roles]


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


def ingest(
    store: Store, history: History, fingerprints: Fingerprints, last: Request | None, op: ops.Ingest
) -> ops.Imported:
    now, parent = time.time(), history.last_turn()
    entries = [e for e in op.entries if not (op.proxied or (op.live and _proxied(last, e, now)))]
    shared = _said_to_the_proxy(history, op.entries) if len(entries) < len(op.entries) else []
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
        shareable = not (entry.abandoned or (entry.delegated and draft.role == "user"))
        if entry.event_id in barred or (entry.occurrence and nth <= len(held)):
            same = held[nth - 1 : nth] if nth > 0 else []
            shared += same if shareable else []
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
        drafts.append(replace(draft, event_id=entry.event_id or "", parent=parent))
        if entry.abandoned:
            aside.add(sequence)
        elif shareable:
            shared.append(sequence)
        parent = parent if entry.abandoned or draft.role in INSTRUCTION_ROLES else sequence
    new, state = history.numbered(without_erased_quotes(store, history, drafts)), history.state
    if aside - history.abandoned:
        path = ranges([s for s in (*history.path, *(e.sequence for e in new)) if s not in aside])
        abandoned = ranges(sorted(history.abandoned | aside))
        state = replace(
            state, path=path, through=len(history.headers) + len(new), abandoned=abandoned
        )
    history.stage(new, state)
    link_copies(history, copies)
    said = history.stored.events(shared).values() if op.share else ()
    books = (_shared_copy(history, event) for event in said if not event.forgotten)
    history.commit(shared=tuple(filter(None, books)))
    return ops.Imported(len(new), len(op.entries) - len(new) - blocked, blocked)
