"""What a person needs to know a thread again: its opening words, and where it was held."""

from typing import NamedTuple

from library_of_context.dialects.said import said_in
from library_of_context.model.thread_state import ThreadState, within
from library_of_context.model.users import title_of
from library_of_context.model.values import ThreadKey
from library_of_context.store.store import Store
from library_of_context.store.values import Seen

_OPENING_EVENTS = 16  # a host puts a few messages of its own ahead of the user's first


class Titled(NamedTuple):
    title: str
    state: ThreadState


def titled(store: Store, key: ThreadKey) -> Titled:
    """The title is what the user first typed, without what their host wrapped around it."""
    state = thread.state if (thread := store.changes(key, Seen())) else ThreadState()
    for sequence, header in enumerate(store.headers(key, 1, _OPENING_EVENTS), 1):
        if header.role == "user" and not (header.forgotten or within(state.abandoned, sequence)):
            for event in store.events(key, [sequence]):
                if said := said_in(event).text:
                    return Titled(title_of(said), state)
    return Titled("", state)
