"""Look for a phrase in what a thread could draw on: its user's other chats, and its books."""

import time
from collections.abc import Iterator
from itertools import chain, islice

from library_of_context.inspection.finding import pattern_of
from library_of_context.inspection.values import Form
from library_of_context.model.books import Book, visible
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.refs import OtherEvent
from library_of_context.model.thread_state import ThreadState, within
from library_of_context.model.values import ContextScope, ThreadKey
from library_of_context.store.store import Store
from library_of_context.store.values import Seen

MOST_MATCHES = 10  # more would not explain more, and the search can stop there
_READ_TOGETHER = 1000  # events or books
_EVERY_THREAD = 2**31  # a limit that no user reaches
_NOT_OFFERED = "was not recalled: it was neither among the best matches nor a near miss"


def _why_not(state: ThreadState, sequence: int) -> str:
    if state.private:
        return "is in a private chat, which no other chat draws on"
    if within(state.abandoned, sequence):
        return "was rewound, edited or regenerated away"
    return _NOT_OFFERED if state.shares(sequence) else "is hidden from the user's other chats"


def _other_events(store: Store, key: ThreadKey, user_id: str) -> Iterator[tuple[OtherEvent, str]]:
    """Those of the latest chat first."""
    for thread in store.threads(key.collection, user_id, _EVERY_THREAD, None):
        other = ThreadKey(key.collection, thread.session_id)
        if other == key or not (changes := store.changes(other, Seen())):
            continue
        for first in range(1, changes.length + 1, _READ_TOGETHER):
            for event in store.events(other, list(range(first, first + _READ_TOGETHER))):
                if not event.forgotten:
                    yield OtherEvent(other, event, key=0), _why_not(changes.state, event.sequence)


def _books(store: Store, key: ThreadKey, user_id: str | None) -> Iterator[tuple[Book, str]]:
    """A request's record does not name its teams, so their books are left out."""
    for shelf in visible(ContextScope, key.session_id, (), user_id):
        keys = store.book_keys(CorpusKey.of_shelf(key.collection, shelf))
        for first in range(0, len(keys), _READ_TOGETHER):
            books = store.books(key.collection, keys[first : first + _READ_TOGETHER], time.time())
            yield from ((book, _NOT_OFFERED) for book in books)


def text_of(found: Book | OtherEvent) -> str:
    return found.text if isinstance(found, Book) else found.event.content


def matches(
    store: Store, key: ThreadKey, user_id: str | None, phrase: str
) -> list[tuple[Book | OtherEvent, Form]]:
    """Each with the reason why a request that does not name it lacks it."""
    pattern = pattern_of(phrase)
    every: Iterator[tuple[Book | OtherEvent, str]]
    every = chain(
        _other_events(store, key, user_id) if user_id else (), _books(store, key, user_id)
    )
    matching = (
        (found, Form("absent", why))
        for found, why in every
        if found.id == phrase.strip() or pattern.search(text_of(found))
    )
    return list(islice(matching, MOST_MATCHES))
