"""The actor that stores, fetches and deletes one collection's books. Searches never wait for it."""

import hashlib
import time
import uuid
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.base import Actor, unhandled
from library_of_context.actors.services import Services
from library_of_context.model.books import Book, Shelf, visible
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import AccessError, InputError, NotFoundError
from library_of_context.model.events import sequence_in
from library_of_context.model.plain import encode
from library_of_context.model.users import check_user
from library_of_context.model.values import ContextRecord, ContextScope, Document, Page, ThreadKey
from library_of_context.store.lookup import caller_of, lookup
from library_of_context.store.retrying import retrying
from library_of_context.store.values import Seen, ThreadChanges
from library_of_context.store.writes import (
    ChangeThread,
    DeleteBooks,
    DeleteExpired,
    ShelveBooks,
    ShelveInThread,
)
from library_of_context.text.chapters import Section, chapters, markup_of
from library_of_context.tokenizers import counter

_ID_CHARS = 24  # of a hash in hex: 96 bits do not collide. Stored ids depend on it.
_MOST_CHAPTERS = 50_000  # of one document, which is stored in one transaction
_TOO_MANY_CHAPTERS = (
    f"That would make over {_MOST_CHAPTERS:,} chunks. Use larger ones, or less overlap."
)
_Chunked = ops.ShelveDocument | ops.ShelveSections


def _derived_id(*values: object) -> str:
    """The same values give the same id, so that repeating an operation stores nothing twice."""
    return hashlib.sha256(encode(values)).hexdigest()[:_ID_CHARS]


class Documents(Actor):
    def __init__(self, services: Services, collection: str) -> None:
        super().__init__()
        self._services, self._collection = services, collection

    def handle(self, op: ops.Op[Any]) -> Any:
        if isinstance(op, ops.Looking) and op.session_id:
            self._thread(op.session_id, op)
        match op:
            case ops.Shelve():
                book = self._book(op, op.book_id or uuid.uuid4().hex, op.text)
                life = op.shelf_life_seconds
                book = replace(book, expires_at=life and book.created_at + life)
                return self._shelve_for(op, ShelveBooks(self._collection, (book,)))[0]
            case ops.ShelveDocument():
                # Only a table's markup counts here. Stored ids depend on how other text is split.
                is_table = markup_of(op.source) == "csv"
                return self._shelve_chapters(op, [Section(op.text, "csv" if is_table else None)])
            case ops.ShelveSections():
                return self._shelve_chapters(op, op.sections)
            case ops.GetBook():
                found = self._lookup(op.book_id, op.shelves)
                return found and found.record(counter())
            case ops.ReadBook():
                if (found := self._lookup(op.book_id, op.shelves)) is None:
                    raise NotFoundError(
                        "No such book is visible. Give its `session_id` or `team_ids`."
                    )
                return Page.of(found.id, found.text, op.offset, op.max_chars)
            case ops.DeleteBook():
                return bool(self._erase(DeleteBooks(self._collection, (op.book_id,), op.shelves)))
            case ops.ListDocuments():
                return self._documents(op.shelves)
            case ops.DeleteDocument():
                return self._delete_document(op)
            case ops.FindCaller():
                return caller_of(self._services.store, self._collection, op.call_id, op.argument)
            case ops.Promote():
                return retrying(partial(self._promote, op))
            case ops.Purge():
                return len(self._erase(DeleteExpired(time.time())))
        raise unhandled(op)

    def _book(self, op: ops.Shelve | _Chunked, book_id: str, text: str) -> Book:
        now = time.time()
        return Book(
            collection=self._collection,
            id=book_id,
            shelf=op.shelf,
            text=text,
            source=op.source,
            metadata=op.catalog or {},
            importance=op.importance,
            tokens=counter()(text),
            created_at=now,
            updated_at=now,
        )

    def _shelve_chapters(self, op: _Chunked, sections: Sequence[Section]) -> list[ContextRecord]:
        replaces = (op.shelf, op.source) if op.replace_edition else None
        books = tuple(self._chapters(op, sections))
        return self._shelve_for(op, ShelveBooks(self._collection, books, replaces))

    def _chapters(self, op: _Chunked, sections: Sequence[Section]) -> Iterable[Book]:
        count, size, overlap = counter(), op.chapter_tokens, op.overlap_tokens
        if sum(count(section.text) for section in sections) > _MOST_CHAPTERS * (size - overlap):
            raise InputError(_TOO_MANY_CHAPTERS)
        edition = self._collection, op.source, op.shelf, size, overlap
        for index, (text, place) in enumerate(chapters(sections, size, overlap, count)):
            if index == _MOST_CHAPTERS:  # short pages and repeated headers add to the estimate
                raise InputError(_TOO_MANY_CHAPTERS)
            book = self._book(op, _derived_id(edition, index, text), text)
            place = {"chunk_index": index, "source": op.source, **place}
            yield replace(book, metadata=book.metadata | place)

    def _documents(self, shelves: Sequence[Shelf]) -> list[Document]:
        found = self._services.store.sources(self._collection, shelves)
        documents = (each for each in found if not each.source.startswith("thread:"))  # not events
        return [Document(each.source, each.chunks, each.updated_at) for each in documents]

    def _delete_document(self, op: ops.DeleteDocument) -> bool:
        ids = tuple(
            book.id
            for shelf in op.shelves
            for book in self._services.store.books_of_source(self._collection, shelf, op.source)
        )
        return bool(ids and self._erase(DeleteBooks(self._collection, ids, op.shelves)))

    def _thread(
        self, session_id: str, op: ops.Shelving[Any] | ops.Looking[Any] | ops.Promote
    ) -> ThreadChanges:
        """OtherUserError if it is not for this operation's user."""
        key = ThreadKey(self._collection, session_id)
        thread = self._services.store.changes(key, Seen()) or ThreadChanges()
        check_user(thread.user_id, op.user_id, needs_no_user=op.as_operator)
        return thread

    def _shelve_for(self, op: ops.Shelving[Any], write: ShelveBooks) -> list[ContextRecord]:
        if (session_id := op.owner_session_id) is None:
            return self._shelve(write)

        def attempt() -> list[ContextRecord]:
            key, thread = ThreadKey(self._collection, session_id), self._thread(session_id, op)
            if op.user_id is None:
                return self._shelve(write)
            binding = ChangeThread(key, thread.version, user_id=op.user_id)
            return self._shelve(ShelveInThread(binding, write))

        return retrying(attempt)

    def _shelve(self, write: ShelveBooks | ShelveInThread) -> list[ContextRecord]:
        shelved = self._services.writer.commit(write)
        self._services.indexing.nudge()
        if shelved.replaced:
            self._services.eraser.uncache(shelved.replaced)
        return [book.record(counter()) for book in shelved.stored]

    def _erase(self, write: DeleteBooks | DeleteExpired) -> list[Book]:
        gone = self._services.writer.commit(write)
        if isinstance(write, DeleteExpired):
            self._services.writer.compact()
        self._services.eraser.uncache(gone)
        self._services.eraser.finish()
        return gone

    def _lookup(self, book_id: str, shelves: Sequence[Shelf]) -> Book | None:
        return lookup(self._services.store, self._collection, book_id, shelves)

    def _promote(self, op: ops.Promote) -> ContextRecord:
        store = self._services.store
        known = store.book(self._collection, op.book_id)
        shelves = visible([ContextScope.THREAD], op.source_session_id, ())
        if op.source_session_id:
            self._thread(op.source_session_id, op)
        if known and known.shelf.scope == ContextScope.PERSONAL:
            raise AccessError("A user's own document cannot be promoted. Shelve the file itself.")
        if known is None:  # the id may be an event's
            corpus = CorpusKey(self._collection, "history", op.source_session_id or "")
        else:
            corpus = CorpusKey.of_shelf(self._collection, known.shelf)
            if known.shelf.scope != ContextScope.THREAD:
                shelves += (known.shelf,)
        (cursor,) = store.cursors([corpus])  # before the source, so that no erasure comes between
        if (source := self._lookup(op.book_id, shelves)) is None:
            if (known and known.shelf not in shelves) or sequence_in(op.book_id):
                raise AccessError("A thread's book needs its owner as `source_session_id`.")
            raise NotFoundError(f"The collection has no book {op.book_id!r}.")
        target = Shelf.of(op.target_scope, None, op.target_team_id)
        name = op.promoted_book_id or _derived_id(source.id, target)
        copy = source.promoted(name, target, time.time())
        write = ShelveBooks(self._collection, (copy,), copied_from=(corpus, cursor.erasures))
        return self._shelve(write)[0]
