"""Restore all of an export but its events: books, notes, records of requests and tombstones."""

import math
import zlib
from functools import partial
from operator import itemgetter

import msgspec
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.base import unhandled
from library_of_context.actors.services import Services
from library_of_context.actors.users.notes import Notebook
from library_of_context.model.errors import InputError
from library_of_context.model.refs import Place, SourceKind
from library_of_context.model.values import ThreadKey
from library_of_context.paging.records import Request, decode_request, encode_request
from library_of_context.store import lineage
from library_of_context.store.request_keys import checksum_of, identity_of, rekeyed
from library_of_context.store.retrying import retrying
from library_of_context.store.values import Seen, ThreadChanges
from library_of_context.store.writes import (
    ChangeThread,
    ChangeTombstones,
    RecordCharge,
    RecordRequest,
    RestoreRecords,
    ShelveBooks,
)


def _decoded(record: bytes) -> Request:
    try:
        return decode_request(record)
    except (zlib.error, msgspec.MsgspecError, ValueError, TypeError, LookupError):
        raise InputError("The export holds a damaged record of a request. Export again.") from None


class Restorer:
    def __init__(self, services: Services, collection: str) -> None:
        self._services, self._store, self._collection = services, services.store, collection

    def restore(self, op: ops.Restoring) -> ops.Imported:
        match op:
            case ops.RestoreBooks():
                return self._books(op)
            case ops.RestoreNotes():
                return self._notes(op)
            case ops.RestoreRequests():
                return self._requests(op)
            case ops.RestoreTombstones():
                self._services.writer.commit(ChangeTombstones(self._collection, op.tombstones))
                return ops.Imported()
        raise unhandled(op)

    def _unbury(self, marks: list[int]) -> None:
        self._services.writer.commit(ChangeTombstones(self._collection, removed=(*marks,)))

    def _books(self, op: ops.RestoreBooks) -> ops.Imported:
        books = tuple(replace(book, collection=self._collection) for book in op.books)
        if op.erased_too:
            self._unbury(
                [m for b in books for m in (*lineage.erased_by(b), lineage.of_release_2(b))]
            )
        write = ShelveBooks(self._collection, books, only_new=True)
        new = len(stored := self._services.writer.commit(write).stored)
        for session_id in {book.session_id for book in stored}:
            if session_id and (user_id := (op.users or {}).get(session_id)):
                retrying(partial(self._bind, ThreadKey(self._collection, session_id), user_id))
        self._services.indexing.nudge()
        now = self._store.books_with_ids(self._collection, [book.id for book in books])
        blocked = sum(book.id not in now for book in books)
        same = sum(b.id in now and identity_of(now[b.id]) == identity_of(b) for b in books)
        return ops.Imported(new, same - new, blocked, len(books) - same - blocked)

    def _bind(self, key: ThreadKey, user_id: str) -> None:
        """A thread that has only books is its user's too."""
        thread = self._store.changes(key, Seen()) or ThreadChanges()
        if not (thread.user_id or thread.length):
            self._services.writer.commit(ChangeThread(key, thread.version, user_id=user_id))

    def _notes(self, op: ops.RestoreNotes) -> ops.Imported:
        user = lineage.of_user(op.user_id)
        marks = {note.key: lineage.of_note(op.user_id, note.key) for note in op.notes}
        if op.erased_too:
            self._unbury([user, *marks.values()])
        erased = self._store.erased_since(self._collection, [user, *marks.values()])
        wanted = [
            note
            for note in op.notes
            if note.updated_at > max(erased.get(m, -math.inf) for m in (user, marks[note.key]))
        ]
        notebook = Notebook(self._store, self._services.writer, self._collection, op.user_id)
        new = notebook.restore(wanted)
        now = {note.key: note.text for note in notebook.read()}
        same = sum(now.get(note.key) == note.text for note in op.notes)
        conflicts = sum(now.get(note.key) != note.text for note in wanted)
        return ops.Imported(new, same - new, len(op.notes) - same - conflicts, conflicts)

    def _places(self, given: ops.Requests, user_id: str | None) -> dict[int, Place]:
        """Where the texts that the records name are here, if they are the same texts."""
        store, places = self._store, dict[int, Place]()
        books = store.books_with_ids(self._collection, [name for name, _ in given.books.values()])
        for old, (name, identity) in given.books.items():
            if name in books and identity_of(books[name]) == identity:
                places[old] = SourceKind.BOOK, books[name].key
        for old, (session_id, event_id, fingerprint) in given.events.items():
            key = ThreadKey(self._collection, session_id)
            same = [
                e.sequence
                for e in store.events_by_id(key, [event_id])
                if e.fingerprint == fingerprint
            ]
            if same and (thread := store.changes(key, Seen())) and thread.user_id == user_id:
                for new in store.user_keys(key, same):
                    places[old] = SourceKind.OTHER_THREAD, new
        return places

    def _requests(self, op: ops.RestoreRequests) -> ops.Imported:
        key, given = ThreadKey(self._collection, op.session_id), op.requests
        thread = self._store.changes(key, Seen())
        checksum = checksum_of(self._store.headers(key, 1, given.length))
        if not thread or (checksum, thread.user_id) != (given.checksum, op.user_id):
            return ops.Imported(conflicts=len(given.records))
        last = decode_request(thread.last_request).at if thread.last_request else -math.inf
        new = [request for request in map(_decoded, given.records) if request.at > last]
        places = self._places(given, op.user_id) if new else {}
        last_use = {code: index for index, request in enumerate(new) for code in request.system}
        writes = (
            RecordRequest(
                key,
                thread.erasures,
                0,
                encode_request(rekeyed(request, places)),
                {
                    c: given.system[c]
                    for c in request.system
                    if c in given.system and last_use[c] == index
                },
            )
            for index, request in enumerate(new)
        )
        known = {charge for _, charge in self._store.charges(key)}
        charges = [(after, RecordCharge(key, c)) for after, c in given.charges if c not in known]
        placed: list[tuple[int, RecordRequest | RecordCharge]]
        placed = [*enumerate(writes, len(given.records) - len(new) + 1), *charges]
        in_order = (write for _, write in sorted(placed, key=itemgetter(0)))
        self._services.writer.commit(RestoreRecords((*in_order,)))
        return ops.Imported(len(new), len(given.records) - len(new))
