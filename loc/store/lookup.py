"""Look things up without searching: a book or an event by its id, and which shelves have books."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context.dialects import DIALECTS
from library_of_context.dialects.messages import echoes_the_store
from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.events import Event, digest_in, record_id, sequence_in
from library_of_context.model.refs import Place, Ref, Source, SourceKind, keys_of
from library_of_context.model.users import ThreadSummary
from library_of_context.model.values import ContextScope, ThreadKey
from library_of_context.store.store import Store
from library_of_context.store.values import Seen, ThreadChanges

_CLOCK_SKEW_SECONDS = 3600  # a thread that is further in the future was dated by a wrong clock
_MOST_MISDATED = 10_000  # threads
_MOST_THREADS = 128  # more than a host runs subagents at once
_RECENT_SECONDS = 86_400  # a call may wait long for the user's permission
_NEWEST_EVENTS = 3  # the reply, and whatever a hook has added since


def lookup(store: Store, collection: str, book_id: str, shelves: Sequence[Shelf]) -> Book | None:
    """A book, or an event by its record id, if it is on one of these shelves and not expired."""
    if (sequence := sequence_in(book_id)) is None:
        book = store.book(collection, book_id)
        if book is None or book.shelf not in shelves:
            return None
        return book if book.expires_at is None or book.expires_at > time.time() else None
    for scope, session_id in shelves:
        if scope == ContextScope.THREAD and record_id(session_id, sequence) == book_id:
            key = ThreadKey(collection, session_id)
            for event in store.events(key, [sequence]):
                return None if event.forgotten else Book.of(key, event)
    return None


def outside_sources(store: Store, collection: str, refs: Sequence[Ref]) -> dict[Place, Source]:
    """The books and the other threads' events that are still stored and have not expired."""
    found: dict[Place, Source] = {}
    if keys := keys_of(SourceKind.BOOK, refs):
        found |= {(SourceKind.BOOK, b.key): b for b in store.books(collection, keys, time.time())}
    if keys := keys_of(SourceKind.OTHER_THREAD, refs):
        found |= {(SourceKind.OTHER_THREAD, e.key): e for e in store.user_events(collection, keys)}
    return found


class Located(NamedTuple):
    key: ThreadKey
    thread: ThreadChanges
    event: Event


def by_record_id(store: Store, collection: str, name: str) -> Located | None:
    """Whoever's it is."""
    digest, sequence = digest_in(name), sequence_in(name)
    for session_id in store.sessions_with_digest(collection, digest) if digest else ():
        key = ThreadKey(collection, session_id)
        thread, found = store.changes(key, Seen()), store.events(key, [sequence or 0])
        if thread and found:
            return Located(key, thread, found[0])
    return None


def event_of_user(store: Store, collection: str, user_id: str, name: str) -> Event | None:
    """An event that the user's other threads may see, by its record id."""
    found = by_record_id(store, collection, name)
    if not found or found.thread.user_id != user_id or found.event.forgotten:
        return None
    return found.event if found.thread.state.shares(found.event.sequence) else None


def _last_real_activity(store: Store, collection: str, thread: ThreadSummary, now: float) -> float:
    newest = range(thread.event_count, max(0, thread.event_count - _NEWEST_EVENTS), -1)
    events = store.events(ThreadKey(collection, thread.session_id), [*newest])
    times = (min(event.occurred_at, event.created_at) for event in events)
    return max((at for at in times if at <= now), default=0)


def latest_threads(
    store: Store, collection: str, user_id: str | None, limit: int, before: tuple[float, str] | None
) -> list[ThreadSummary]:
    """One that a wrong clock has dated ahead goes by its newest event that is rightly dated."""
    now = time.time() + _CLOCK_SKEW_SECONDS
    found = store.threads(collection, user_id, limit, min(before or (now, ""), (now, "")))
    latest = store.threads(collection, user_id, 1, None)
    if latest and latest[0].updated_at >= now:
        every = store.threads(collection, user_id, _MOST_MISDATED, None)
        ahead = (thread for thread in every if thread.updated_at >= now)
        found += (
            replace(t, updated_at=_last_real_activity(store, collection, t, now)) for t in ahead
        )
    listed = (t for t in found if (t.updated_at, t.session_id) < (before or (math.inf, "")))
    return sorted(listed, key=lambda t: (t.updated_at, t.session_id), reverse=True)[:limit]


def stocked(store: Store, collection: str, shelves: Sequence[Shelf]) -> list[Shelf]:
    """Those of the shelves that have ever held a book."""
    cursors = store.cursors([CorpusKey.of_shelf(collection, shelf) for shelf in shelves])
    return [shelf for shelf, cursor in zip(shelves, cursors, strict=True) if cursor.last_key]


def caller_of(
    store: Store, collection: str, call_id: str | None, argument: str | None
) -> str | None:
    """The thread in which a model has just made this tool call."""
    for thread in store.threads(collection, None, _MOST_THREADS, None):
        if thread.updated_at < time.time() - _RECENT_SECONDS:
            break
        newest = range(max(0, thread.event_count - _NEWEST_EVENTS) + 1, thread.event_count + 1)
        for event in store.events(ThreadKey(collection, thread.session_id), list(newest)):
            if event.role == "assistant" and event.dialect and event.native:
                parts = DIALECTS[event.dialect].read(event.native)[1]
                calls = [part for part in parts if part.kind == "call"]
                ours = parts if any(echoes_the_store(call.name) for call in calls) else ()
                has_argument = any(p.kind == "argument" and p.text == argument for p in ours)
                if has_argument or (call_id and any(call.call_id == call_id for call in calls)):
                    return thread.session_id
    return None
