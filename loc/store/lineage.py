"""What a stored text was made from, so that one rule can erase it with its source.

A promoted book is made from another book. A result of our own tools is made from what it quotes,
and a call of them that wrote a note or a book holds that text again. Each names its sources by
*marks*, which are hashes. The same marks, with the time, are the tombstones of what was erased.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from library_of_context.dialects import DIALECTS
from library_of_context.model.books import Book, Shelf
from library_of_context.model.events import Event, digest_in, id_fingerprint, session_digest
from library_of_context.model.plain import Json
from library_of_context.model.users import key_for
from library_of_context.model.values import ContextScope
from library_of_context.transcript.quotes import quoted_ids


def of_id(name: str) -> int:
    """A book's id, or an event's record id."""
    return id_fingerprint("id", name)


def of_event(session_id: str, event_id: str) -> int:
    return id_fingerprint("event", session_id, event_id)


def of_thread(digest: str) -> int:
    return id_fingerprint("thread", digest)


def of_open_turn(digest: str) -> int:
    """Of a thread that was erased while a model was answering it."""
    return id_fingerprint("open turn", digest)


def of_document(shelf: Shelf, source: str) -> int:
    """It stays the same from one edition to the next, as the ids of its chunks do not."""
    return id_fingerprint("document", *shelf, source)


def of_text(text: str) -> int:
    return id_fingerprint("text", text)


def of_note(user_id: str, key: str) -> int:
    return id_fingerprint("note", user_id, key)


def of_user(user_id: str) -> int:
    return id_fingerprint("user", user_id)


def of_release_2(book: Book) -> int:
    """The tombstone that release 2.0.0 left of a book. It has no time."""
    return id_fingerprint(book.id, book.text)


def documents_of(book: Book) -> list[int]:
    """Its document's mark, if it is a chunk of one."""
    return [of_document(book.shelf, book.source)] if "chunk_index" in book.metadata else []


def sources_of(book: Book) -> list[int]:
    about = book.metadata
    if not isinstance(original := about.get("promoted_from_record_id"), str):
        return []
    with suppress(ValueError, TypeError):  # a caller may have put anything in its metadata
        owner = about.get("promoted_from_owner_session_id") or about.get("promoted_from_team_id")
        shelf = Shelf(ContextScope(about.get("promoted_from_scope", "")), str(owner or ""))
        return [of_id(original), *[of_document(shelf, book.source)] * ("chunk_index" in about)]
    return []


def erased_by(book: Book) -> list[int]:
    """The marks whose erasure took this book, if it had been stored by then."""
    thread = [of_thread(session_digest(book.session_id))] if book.session_id else []
    return [of_id(book.id), *documents_of(book), *sources_of(book), *thread]


def thread_erased_by(session_id: str, user_id: str | None) -> list[int]:
    """The marks whose erasure takes a whole thread."""
    thread = of_thread(session_digest(session_id))
    return [thread] if user_id is None else [thread, of_user(user_id)]


class Cited(NamedTuple):
    """The sources that an event names."""

    ids: set[str]  # of its own thread's events, of other events or of books, in any mix
    notes: set[tuple[str, str]]  # each a user and a key
    written: set[int]  # the marks of the books and documents that it shelved

    def marks(self, session_id: str) -> Iterator[int]:
        for name in self.ids:
            digest = digest_in(name)
            yield from (of_id(name), of_thread(digest) if digest else of_event(session_id, name))
        yield from (of_note(*note) for note in self.notes)
        yield from self.written


def _calls(event: Event) -> Iterator[tuple[str, Json]]:
    if event.role != "assistant" or not event.dialect or not event.native:
        return
    calls: list[tuple[str, Json]] = []
    for part in DIALECTS[event.dialect].read(event.native)[1]:
        if part.kind == "call":
            calls.append((part.name, {}))
        elif part.kind == "argument" and calls:
            calls[-1][1][part.name] = part.text
    yield from (call for call in calls if "text" in call[1])


def cited_by(event: Event, user_id: str | None) -> Cited | None:
    """`user_id` is that of its thread. Hosts put a prefix on the names of MCP tools."""
    cited = Cited(quoted_ids(event), set(), set())
    for name, given in _calls(event):
        user = given.get("user_id") if name.endswith("library_remember") else None
        if user := user_id if name == "remember" else user:
            key = given.get("key")
            cited.notes.add((user, key if key and key != "null" else key_for(given["text"])))
        elif name.endswith("library_shelve"):
            cited.written.add(of_text(given["text"]))
        elif name.endswith("library_shelve_document"):
            with suppress(ValueError):
                scope = ContextScope(given.get("scope", ContextScope.PROJECT))
                shelf = Shelf(scope, given.get("owner_session_id") or given.get("team_id") or "")
                if scope == ContextScope.PERSONAL:
                    shelf = Shelf.of_user(given.get("user_id", ""))
                cited.written.add(of_document(shelf, given.get("source", "")))
    return cited if any(cited) and not event.forgotten else None
