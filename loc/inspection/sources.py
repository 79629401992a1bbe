"""The stored texts that a thread's requests were made from, as they are now."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, partial

from library_of_context.actors.session.project_brief import brief_text
from library_of_context.inspection import elsewhere, reading
from library_of_context.inspection.values import Block, Form, Kind, Pool, ShownPassage, Source
from library_of_context.model.books import Book
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import NotFoundError
from library_of_context.model.events import Event, record_id
from library_of_context.model.refs import OtherEvent, Ref, SourceKind
from library_of_context.model.thread_state import spread
from library_of_context.model.times import date_of
from library_of_context.model.users import Note
from library_of_context.model.values import ThreadKey
from library_of_context.paging.frames import day_of, location_of, short_name
from library_of_context.paging.view import Loaded
from library_of_context.store.store import Store
from library_of_context.store.values import Seen, ThreadChanges
from library_of_context.text.excerpts import quoted

_CHARS_A_TOKEN = 4  # for an event that a hook stored, and that no request has counted
_NOT_RECALLED = Form("absent", "was not recalled")
_NOT_A_NOTE = Form("absent", "was not among the user's notes")


class Sources:
    """`loaded` has all that the renderer may ask for."""

    def __init__(
        self, store: Store, key: ThreadKey, outside: Sequence[int], times: Sequence[float]
    ) -> None:
        """`outside` holds keys of books and of other threads' events, which never coincide.

        `times` are those of the requests.
        """
        thread = store.changes(key, Seen()) or ThreadChanges()
        if not thread.length:
            raise NotFoundError(
                f"There is no thread {key.session_id!r} in {key.collection!r}. "
                "`threads` lists them."
            )
        headers = store.headers(key, 1, thread.length)
        self.all = {e.sequence: e for e in store.events(key, list(range(1, thread.length + 1)))}
        self.system = store.system_texts(key)
        self.user_id = user_id = thread.user_id
        self.notes = store.notes(key.collection, user_id).notes if user_id else ()
        user = CorpusKey.of_user(key.collection, user_id or "")
        self.brief = cache(partial(brief_text, store, user, thread.state.brief))  # by budget
        books = store.books(key.collection, outside, time.time())
        others = store.user_events(key.collection, outside)
        self._by_key: dict[int, Book | OtherEvent] = {b.key: b for b in books}
        self._by_key |= {other.key: other for other in others}
        kinds = SourceKind.BOOK, SourceKind.OTHER_THREAD
        self.loaded = Loaded(
            headers, self.all, {(kind, k): self._by_key.get(k) for k in outside for kind in kinds}
        )

        self._session_id, self._times = key.session_id, times
        self.text, self.form = Pool[str](), Pool[Form]()
        self._calls: dict[str, str] = {}
        rewound = set(spread(thread.state.abandoned))
        self.listed = [self._event(e, rewound=e.sequence in rewound) for e in self.all.values()]
        self._outside: dict[int | Note, int] = {}

    def gone(self, what: str) -> Block:
        return Block("gone", what, self.text(""))

    def _event(self, event: Event, *, rewound: bool) -> Source:
        texts, call_ids = reading.of_event(event)
        self._calls |= reading.calls_among(texts)
        blocks = [Block("own", label, self.text(text)) for label, text in texts]
        about = [event.role, date_of(event.day), f"id {event.event_id}", *["rewound"] * rewound]
        return Source(
            name=f"Event {event.sequence}",
            about=" · ".join(about),
            id=event.event_id,
            blocks=(self.gone("This event was erased."),) if event.forgotten else tuple(blocks),
            since=0,
            forms=[],
            erased=event.forgotten,
            tokens=len(event.content) // _CHARS_A_TOKEN if event.tokens is None else event.tokens,
            answers=self._calls.get(call_ids[0], "") if call_ids and event.role == "tool" else "",
            other_ids=(record_id(self._session_id, event.sequence), *call_ids),
        )

    def _add(self, name: str, about: str, id_: str, text: str, since: int, form: Form) -> int:
        blocks = (Block("own", "", self.text(text)),)
        self.listed.append(Source(name, about, id_, blocks, since, [(0, self.form(form))]))
        return len(self.listed) - 1

    def add_outside(self, found: Book | OtherEvent, form: Form) -> int:
        if isinstance(found, OtherEvent):
            event, session_id = found.event, found.thread.session_id
            name = f"Event {event.sequence} of another chat, {quoted(session_id)}"
            about = f"{event.role} · {date_of(event.day)} · id {found.id}"
            stored_at = event.created_at
        else:
            page = f", {label}" if (label := location_of(found).label) else ""
            name = f"Book {quoted(short_name(found.source))}{page}"
            about, stored_at = f"{date_of(day_of(found))} · id {found.id}", found.updated_at
        since = bisect_left(self._times, stored_at)
        return self._add(name, about, found.id, elsewhere.text_of(found), since, form)

    def _listed_at(self, found: Book | OtherEvent, request: int) -> int:
        if found.key not in self._outside:
            self._outside[found.key] = self.add_outside(found, _NOT_RECALLED)
        source = self.listed[index := self._outside[found.key]]
        source.since = min(source.since, request)  # a moved thread has a later time of storing
        return index

    def note(self, note: Note, request: int) -> ShownPassage:
        if note not in self._outside:
            name, about = f"Note {quoted(note.key)}", "a note about the user"
            self._outside[note] = self._add(name, about, note.key, note.text, request, _NOT_A_NOTE)
        reason = self.text("A user's notes are in every request of theirs.")
        return ShownPassage(self._outside[note], self.text(note.text), reason, kind="notes")

    def is_gone(self, ref: Ref) -> bool:
        if ref.kind == SourceKind.EVENT:
            return self.all[ref.key].forgotten
        return ref.key not in self._by_key

    def passage(
        self, ref: Ref, reason: str, request: int, since: int | None = None, kind: Kind = "recalled"
    ) -> ShownPassage:
        """`request` is the first that is known to name it."""
        source, text = None, ""
        if ref.kind == SourceKind.EVENT:
            source, text = ref.key - 1, self.all[ref.key].content
        elif found := self._by_key.get(ref.key):
            source, text = self._listed_at(found, request), elsewhere.text_of(found)
        shown = "" if self.is_gone(ref) else text[ref.start : ref.end]
        return ShownPassage(source, self.text(shown), self.text(reason), since, kind)
