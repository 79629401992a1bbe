"""Find the thread in which a model has just made a tool call."""

import time

from library_of_context.core.dialects import DIALECTS
from library_of_context.core.values import ThreadKey
from library_of_context.store.store import Store

_MOST_THREADS = 128  # more than a host runs subagents at once
_RECENT_SECONDS = 86_400  # a call may wait long for the user's permission
_NEWEST_EVENTS = 3  # the reply, and whatever a hook has added since


def caller_of(store: Store, collection: str, call_id: str) -> str | None:
    for thread in store.threads(collection, None, _MOST_THREADS, None):
        if thread.updated_at < time.time() - _RECENT_SECONDS:
            break
        newest = range(max(0, thread.event_count - _NEWEST_EVENTS) + 1, thread.event_count + 1)
        for event in store.events(ThreadKey(collection, thread.session_id), list(newest)):
            if event.role == "assistant" and event.dialect and event.native:
                parts = DIALECTS[event.dialect].read(event.native)[1]
                if any(part.kind == "call" and part.call_id == call_id for part in parts):
                    return thread.session_id
    return None
