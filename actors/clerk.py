"""The actor that stores, fetches and deletes one collection's books. Searches never wait for it."""

import hashlib
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from library_of_context.actors.base import Actor, Message
from library_of_context.actors.services import Services
from library_of_context.actors.writer import Maintain
from library_of_context.core import ops
from library_of_context.core.books import Book, Shelf, visible
from library_of_context.core.chapters import chapters
from library_of_context.core.errors import AccessError, InputError, NotFoundError
from library_of_context.core.events import sequence_in
from library_of_context.core.plain import encode
from library_of_context.core.values import ContextRecord, ContextScope, Page
from library_of_context.search.tokenizers import counter
from library_of_context.store import books, upkeep
from library_of_context.store.database import Db

_MOST_CHAPTERS = 50_000


@dataclass(frozen=True)
class Errand(Message[Any]):
    op: ops.Op[Any]


class Clerk(Actor):
    def __init__(self, services: Services, collection: str) -> None:
        super().__init__()
        self._services, self._collection = services, collection

    def handle(self, message: Errand) -> Any:
        match op := message.op:
            case ops.Shelve():
                book = self._book(op, op.book_id or uuid.uuid4().hex, op.text)
                life = op.shelf_life_seconds
                return self._store([replace(book, expires_at=life and book.created_at + life)])[0]
            case ops.ShelveDocument():
                return self._store(list(self._chapters(op)), op if op.replace_edition else None)
            case ops.GetBook():
                found = self._lookup(op)
                return found and found.record(counter())
            case ops.ReadBook():
                if (found := self._lookup(op)) is None:
                    raise NotFoundError(
                        "No such book is visible. Give its `session_id` or `team_ids`."
                    )
                return Page.of(found.id, found.text, op.offset, op.max_chars)
            case ops.DeleteBook():
                return self._delete(op)
            case ops.Promote():
                return self._promote(op)
            case ops.RestoreBooks():
                return self._services.write(lambda db: self._restore(db, op.books))
            case ops.Purge():
                return self._purge()
        raise TypeError(type(op))

    def _book(self, op: ops.Shelve | ops.ShelveDocument, book_id: str, text: str) -> Book:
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

    def _chapters(self, op: ops.ShelveDocument) -> Iterable[Book]:
        if counter()(op.text) > _MOST_CHAPTERS * (op.chapter_tokens - op.overlap_tokens):
            raise InputError(
                f"That would make over {_MOST_CHAPTERS:,} chunks. Use larger ones, or less overlap."
            )
        edition = self._collection, op.source, op.shelf, op.chapter_tokens, op.overlap_tokens
        for index, text in enumerate(
            chapters(op.text, op.chapter_tokens, op.overlap_tokens, counter())
        ):
            book = self._book(
                op, hashlib.sha256(encode((edition, index, text))).hexdigest()[:24], text
            )
            yield replace(
                book, metadata={**book.metadata, "chunk_index": index, "source": op.source}
            )

    def _store(
        self, new: list[Book], edition: ops.ShelveDocument | None = None
    ) -> list[ContextRecord]:
        def change(db: Db) -> tuple[list[Book], list[Book]]:
            ids = {book.id for book in new}
            earlier = (
                books.of_source(db, self._collection, edition.shelf, edition.source)
                if edition
                else []
            )
            books.delete(db, gone := [book for book in earlier if book.id not in ids])
            stored = [books.put(db, book) for book in new]
            return [book for book, _ in stored], gone + [old for _, old in stored if old]

        stored, gone = self._services.write(change)
        self._services.removed(gone)
        return [book.record(counter()) for book in stored]

    def _lookup(self, op: ops.GetBook | ops.ReadBook) -> Book | None:
        with self._services.readers() as db:
            return books.lookup(db, self._collection, op.book_id, op.shelves, time.time())

    def _delete(self, op: ops.DeleteBook) -> bool:
        def change(db: Db) -> list[Book]:
            book = books.by_id(db, self._collection, op.book_id)
            books.bury(db, doomed := [book] if book and book.shelf in op.shelves else [])
            return doomed

        self._services.erased(doomed := self._services.write(change))
        return bool(doomed)

    def _promote(self, op: ops.Promote) -> ContextRecord:
        def change(db: Db) -> tuple[Book, Book | None]:
            now, known = time.time(), books.by_id(db, self._collection, op.book_id)
            shelves = visible([ContextScope.THREAD], op.source_session_id, ())
            shelves += (known.shelf,) if known and known.shelf.scope != ContextScope.THREAD else ()
            source = books.lookup(db, self._collection, op.book_id, shelves, now)
            if source is None:
                if (known and known.shelf not in shelves) or sequence_in(op.book_id):
                    raise AccessError("A thread's book needs its owner as `source_session_id`.")
                raise NotFoundError(f"The collection has no book {op.book_id!r}.")
            target, was = (
                Shelf.of(op.target_scope, None, op.target_team_id),
                source.record(lambda _: 0),
            )
            history = {
                "promoted_from_record_id": was.id,
                "promoted_from_scope": was.scope.value,
                "promoted_from_owner_session_id": was.owner_session_id,
                "promoted_from_team_id": was.team_id,
            }
            name = op.promoted_book_id or hashlib.sha256(encode((was.id, target))).hexdigest()[:24]
            copy = replace(
                source, id=name, shelf=target, metadata=source.metadata | history, updated_at=now
            )
            return books.put(db, copy)

        copy, old = self._services.write(change)
        self._services.removed([old] if old else [])
        return copy.record(counter())

    def _restore(self, db: Db, exported: list[Book]) -> int:
        return sum(books.put_if_new(db, replace(b, collection=self._collection)) for b in exported)

    def _purge(self) -> int:
        def change(db: Db) -> list[Book]:
            books.delete(db, doomed := books.expired(db, time.time()))
            return doomed

        doomed = self._services.write(change)
        self._services.writer.ask(Maintain(upkeep.compact))
        self._services.erased(doomed)
        return len(doomed)
