"""Erase an event or a whole thread, with everything that was made from it."""

from collections import Counter as Multiset

from library_of_context.actors.session.history import History
from library_of_context.core.books import Book
from library_of_context.core.events import id_mark
from library_of_context.core.passages import gist
from library_of_context.store import books, events
from library_of_context.store.database import Db


def forget(history: History, event_id: str) -> bool:
    """The event keeps its place as an empty shell, so that calls and results still pair."""
    if (event := history.find(event_id)) is None:
        return False

    def change(db: Db) -> list[Book]:
        books.bury(db, copies := books.copies(db, history.key, event.sequence))
        if not event.forgotten:
            events.replace_with(db, history.id, event.erased())
        return copies

    history.services.erased(history.services.write(change), [gist(event.content)])
    return True


def forget_thread(history: History) -> bool:
    key, services = history.key, history.services
    gists: list[str] = []
    with services.readers() as db:
        marks = events.tombstones(db, key)
        marks += Multiset({print_ for print_, _ in history.aliases()})
        for event in events.every(db, history.id):
            marks.update((event.fingerprint, id_mark(event.event_id)))
            gists.append(gist(event.content))

    def change(db: Db) -> list[Book]:
        doomed = books.copies(db, key) + books.private_to(db, key)
        books.bury(db, doomed)
        events.delete_thread(db, history.id)
        events.add_tombstones(db, key, marks.items())
        return doomed

    services.erased(doomed := services.write(change), gists)
    return bool(history.facts or doomed)
