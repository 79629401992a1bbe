"""The stored texts that a thread's requests were made from, as they are now."""

import time
from collections.abc import Sequence

from library_of_context.core.books import Book
from library_of_context.core.errors import NotFoundError
from library_of_context.core.events import Event
from library_of_context.core.excerpts import quoted
from library_of_context.core.frames import Ref, day_of, page_of, short_name
from library_of_context.core.thread_state import spread
from library_of_context.core.times import date_of
from library_of_context.core.users import Note
from library_of_context.core.values import ThreadKey
from library_of_context.inspection import reading
from library_of_context.inspection.values import Block, Form, Pool, ShownPassage, Source
from library_of_context.store.protocol import Store
from library_of_context.store.values import Seen, ThreadChanges

_NOT_RECALLED = Form("absent", "was not recalled")
_NOT_A_NOTE = Form("absent", "was not among the user's notes")


class Sources:
    """It is also the `Stored` from which the renderer reads."""

    def __init__(self, store: Store, key: ThreadKey, book_keys: Sequence[int]) -> None:
        thread = store.changes(key, Seen()) or ThreadChanges()
        if not thread.length:
            raise NotFoundError(
                f"There is no thread {key.session_id!r} in {key.collection!r}. "
                "`threads` lists them."
            )
        self.facts = store.facts(key, 1, thread.length)
        self.all = {e.sequence: e for e in store.events(key, list(range(1, thread.length + 1)))}
        self.system = store.system_texts(key)
        user_id = thread.user_id
        self.notes = store.notes(key.collection, user_id).notes if user_id else ()
        self._books = {b.key: b for b in store.books(key.collection, book_keys, time.time())}

        self.text, self.form = Pool[str](), Pool[Form]()
        rewound = set(spread(thread.state.abandoned))
        self.listed = [self._event(e, rewound=e.sequence in rewound) for e in self.all.values()]
        self._outside: dict[int | Note, int] = {}

    def events(self, sequences: Sequence[int]) -> dict[int, Event]:
        return self.all

    def books(self, keys: Sequence[int]) -> dict[int, Book]:
        return self._books

    def gone(self, what: str) -> Block:
        return Block("gone", what, self.text(""))

    def _event(self, event: Event, *, rewound: bool) -> Source:
        blocks = [Block("own", label, self.text(text)) for label, text in reading.of_event(event)]
        about = [event.role, date_of(event.day), f"id {event.event_id}", *["rewound"] * rewound]
        return Source(
            name=f"Event {event.sequence}",
            about=" · ".join(about),
            id=event.event_id,
            blocks=(self.gone("This event was erased."),) if event.forgotten else tuple(blocks),
            since=0,
            forms=[],
            erased=event.forgotten,
        )

    def _add(self, name: str, about: str, id_: str, text: str, since: int, form: Form) -> int:
        blocks = (Block("own", "", self.text(text)),)
        self.listed.append(Source(name, about, id_, blocks, since, [(0, self.form(form))]))
        return len(self.listed) - 1

    def _book(self, book: Book, request: int) -> int:
        if book.key not in self._outside:
            about = f"{date_of(day_of(book))} · id {book.id}"
            if book.origin and book.is_event:
                name = f"Event {book.origin[1]} of another chat, {quoted(book.origin[0])}"
                about = f"{book.metadata['role']} · {about}"
            else:
                page = f", page {number}" if (number := page_of(book)) else ""
                name = f"Book {quoted(short_name(book.source))}{page}"
            index = self._add(name, about, book.id, book.text, request, _NOT_RECALLED)
            self._outside[book.key] = index
        source = self.listed[index := self._outside[book.key]]
        source.since = min(source.since, request)
        return index

    def note(self, note: Note, request: int) -> ShownPassage:
        if note not in self._outside:
            name, about = f"Note {quoted(note.key)}", "a note about the user"
            self._outside[note] = self._add(name, about, note.key, note.text, request, _NOT_A_NOTE)
        reason = self.text("A user's notes are in every request of theirs.")
        return ShownPassage(self._outside[note], self.text(note.text), reason)

    def is_gone(self, ref: Ref) -> bool:
        return ref.key not in self._books if ref.is_book else self.all[ref.key].forgotten

    def passage(
        self, ref: Ref, reason: str, request: int, since: int | None = None
    ) -> ShownPassage:
        """`request` is the first that is known to name it."""
        source, text = None, ""
        if not ref.is_book:
            source, text = ref.key - 1, self.all[ref.key].content
        elif book := self._books.get(ref.key):
            source, text = self._book(book, request), book.text
        shown = "" if self.is_gone(ref) else text[ref.start : ref.end]
        return ShownPassage(source, self.text(shown), self.text(reason), since)
