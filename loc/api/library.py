"""The library: one open database, its books, and the way to its threads."""

import os
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.actors.system import RAM_BYTES, Options
from library_of_context.api import files
from library_of_context.api.awaiting import blocking, perform
from library_of_context.api.desk import ReadingDesk
from library_of_context.api.governor import LibraryContextGovernor
from library_of_context.api.user import User
from library_of_context.embedding import embedders
from library_of_context.model.errors import EmbedderError, InputError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.model.plain import Json
from library_of_context.model.users import ThreadSummary
from library_of_context.model.values import (
    ContextRecord,
    ContextScope,
    Document,
    SearchHit,
    check_id,
)
from library_of_context.store.locations import chosen

R = TypeVar("R")
Scope = ContextScope | str
_OPENED_THREADS = 10_000  # whose users are kept in mind: far more than await their first write


class LibraryOfContext:
    """One open database. Threads may share it, it survives a fork, and other processes may
    have the same database open.

    It is the SQLite file at `sqlite_path`, by default data/library-of-context.sqlite, or the
    PostgreSQL database at `database_url`.

    Each call that reads or writes has an awaitable form whose name starts with `a`.
    """

    def __init__(
        self,
        sqlite_path: str | os.PathLike[str] | None = None,
        *,
        database_url: str | None = None,
        namespace: str = "default",
        redis_url: str | None = None,
        embedder: embedders.Embedder | str | None = None,
        runtime_settings: RuntimeSettings | None = None,
        ram_bytes: int = RAM_BYTES,
    ) -> None:
        check_id("namespace", namespace)
        if not isinstance(ram_bytes, int) or ram_bytes < 0:
            raise InputError("`ram_bytes` must be a whole number of bytes, 0 or more.")
        if not isinstance(runtime_settings, RuntimeSettings | None):
            raise InputError("`runtime_settings` must be a RuntimeSettings.")
        settings = runtime_settings or RuntimeSettings()
        options = Options(namespace, embedders.choice(embedder), redis_url, settings, ram_bytes)
        self._runtime = Runtime(chosen(sqlite_path, database_url), options)
        # A book that is shelved for such a thread makes it that user's, as a message would.
        self._opened_for: OrderedDict[tuple[str, str], str | None] = OrderedDict()
        # The runtime's own threads keep it alive, so this runs only on close or at exit.
        self._close = weakref.finalize(self._runtime, self._runtime.close)
        try:
            self._runtime.check_embedder()
        except EmbedderError as error:
            warnings.warn(str(error), stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> bool:
        """Finish waiting calls and close the database. False if it was closed already."""
        return bool(self._close())

    async def _call(self, kind: type[ops.Op[R]], **fields: Any) -> R:
        """The library's own calls are the operator's, and may name any user's thread."""
        return await perform(self._runtime, ops.parse(kind, fields | {"as_operator": True}))

    def _user_of(self, collection: str | None, session_id: str | None) -> str | None:
        """For whom this thread was last opened here."""
        if not isinstance(collection, str | None) or not isinstance(session_id, str):
            return None  # the operation will say what is wrong
        return self._opened_for.get((collection or self._runtime.namespace, session_id))

    def open_context_governor(
        self,
        session_id: str,
        *,
        collection: str | None = None,
        user_id: str | None = None,
        private: bool = False,
        model: str | None = None,
        token_budget: int | None = None,
        recent_token_budget: int | None = None,
        protected_token_budget: int | None = None,
        max_books: int | None = None,
        memory_token_budget: int | None = None,
        team_ids: Sequence[str] = (),
        tokenizer: str | Callable[[str], int] | None = None,
    ) -> LibraryContextGovernor:
        """`model` gives the window, the tokenizer and the prices, and a `token_budget` caps it.

        With neither, a prompt may take 12,000 tokens. Its protected text may take a sixth.
        A `private` thread draws on its user's memory, and no other thread draws on it.
        """
        governor = LibraryContextGovernor(
            self._runtime,
            tokenizer,
            session_id=session_id,
            collection=collection,
            user_id=user_id,
            private=private,
            model=model,
            token_budget=token_budget,
            recent_token_budget=recent_token_budget,
            protected_token_budget=protected_token_budget,
            max_books=max_books,
            memory_token_budget=memory_token_budget,
            team_ids=team_ids,
        )
        key = collection or self._runtime.namespace, session_id
        self._opened_for.pop(key, None)
        self._opened_for[key] = user_id
        if len(self._opened_for) > _OPENED_THREADS:
            self._opened_for.popitem(last=False)
        return governor

    def user(self, user_id: str, *, collection: str | None = None) -> User:
        return User(self._runtime, user_id, collection)

    async def athreads(
        self,
        *,
        user_id: str | None = None,
        limit: int = 50,
        before: ThreadSummary | Mapping[str, Any] | None = None,
        collection: str | None = None,
    ) -> list[ThreadSummary]:
        """The newest activity first. `before` is the last item of the previous page."""
        return await self._call(
            ops.ListThreads, user_id=user_id, limit=limit, before=before, collection=collection
        )

    threads = blocking(athreads)

    def open_reading_desk(self, *, user_id: str | None = None) -> ReadingDesk:
        """A desk for a user's threads needs their `user_id`."""
        self._runtime.check_open()
        return ReadingDesk(self._runtime, user_id)

    async def ashelve(
        self,
        text: str,
        *,
        book_id: str | None = None,
        collection: str | None = None,
        catalog: Mapping[str, Any] | None = None,
        source: str = "manual",
        importance: float = 0.5,
        shelf_life_seconds: float | None = None,
        scope: Scope = "project",
        owner_session_id: str | None = None,
        team_id: str | None = None,
        user_id: str | None = None,
    ) -> ContextRecord:
        """Store one book. An id that is in use replaces that book."""
        return await self._call(
            ops.Shelve,
            text=text,
            book_id=book_id,
            collection=collection,
            catalog=catalog,
            source=source,
            importance=importance,
            shelf_life_seconds=shelf_life_seconds,
            scope=scope,
            owner_session_id=owner_session_id,
            team_id=team_id,
            user_id=user_id or self._user_of(collection, owner_session_id),
        )

    shelve = blocking(ashelve)

    async def ashelve_document(
        self,
        text: str,
        *,
        source: str,
        collection: str | None = None,
        catalog: Mapping[str, Any] | None = None,
        importance: float = 0.5,
        chapter_tokens: int = 450,
        overlap_tokens: int = 60,
        replace_edition: bool = False,
        scope: Scope = "project",
        owner_session_id: str | None = None,
        team_id: str | None = None,
        user_id: str | None = None,
    ) -> list[ContextRecord]:
        """Store a long text as overlapping books. It returns once they are stored."""
        return await self._call(
            ops.ShelveDocument,
            text=text,
            source=source,
            collection=collection,
            catalog=catalog,
            importance=importance,
            chapter_tokens=chapter_tokens,
            overlap_tokens=overlap_tokens,
            replace_edition=replace_edition,
            scope=scope,
            owner_session_id=owner_session_id,
            team_id=team_id,
            user_id=user_id or self._user_of(collection, owner_session_id),
        )

    shelve_document = blocking(ashelve_document)

    async def ashelve_file(
        self,
        path: str | os.PathLike[str],
        *,
        source: str | None = None,
        collection: str | None = None,
        catalog: Mapping[str, Any] | None = None,
        importance: float = 0.5,
        chapter_tokens: int = 450,
        overlap_tokens: int = 60,
        scope: Scope = "project",
        owner_session_id: str | None = None,
        team_id: str | None = None,
        user_id: str | None = None,
    ) -> list[ContextRecord]:
        """Store a document, a spreadsheet, slides or text in place of its earlier edition.

        The source defaults to the absolute path. ValueError for a file that gives no text, and a
        warning for what was left out or may be misread.
        """
        return await files.shelve(
            self._runtime,
            Path(path),
            source,
            as_operator=True,
            collection=collection,
            catalog=catalog,
            importance=importance,
            chapter_tokens=chapter_tokens,
            overlap_tokens=overlap_tokens,
            scope=scope,
            owner_session_id=owner_session_id,
            team_id=team_id,
            user_id=user_id or self._user_of(collection, owner_session_id),
        )

    shelve_file = blocking(ashelve_file)

    async def adocuments(
        self,
        *,
        collection: str | None = None,
        session_id: str | None = None,
        team_ids: Sequence[str] = (),
    ) -> list[Document]:
        """The sources of the project's books, and of the named thread's and teams'."""
        return await self._call(
            ops.ListDocuments, collection=collection, session_id=session_id, team_ids=team_ids
        )

    documents = blocking(adocuments)

    async def adelete_document(
        self,
        source: str,
        *,
        collection: str | None = None,
        session_id: str | None = None,
        team_ids: Sequence[str] = (),
    ) -> bool:
        """Erase a source's books for good. False if none is visible."""
        return await self._call(
            ops.DeleteDocument,
            source=source,
            collection=collection,
            session_id=session_id,
            team_ids=team_ids,
        )

    delete_document = blocking(adelete_document)

    async def aconsult(
        self,
        subject: str,
        *,
        max_books: int = 8,
        collection: str | None = None,
        catalog_filters: Mapping[str, Any] | None = None,
        minimum_relevance: float = 0.0,
        team_ids: Sequence[str] = (),
    ) -> list[SearchHit]:
        """Search the project's books and those of the listed teams, best first."""
        return await self._call(
            ops.Consult,
            subject=subject,
            max_books=max_books,
            collection=collection,
            catalog_filters=catalog_filters,
            minimum_relevance=minimum_relevance,
            team_ids=team_ids,
        )

    consult = blocking(aconsult)

    async def apromote_book(
        self,
        book_id: str,
        *,
        target_scope: Scope,
        collection: str | None = None,
        source_session_id: str | None = None,
        promoted_book_id: str | None = None,
        target_team_id: str | None = None,
    ) -> ContextRecord:
        """Copy a book, or an event by its `record_id`, to the project or a team."""
        return await self._call(
            ops.Promote,
            book_id=book_id,
            target_scope=target_scope,
            collection=collection,
            source_session_id=source_session_id,
            promoted_book_id=promoted_book_id,
            target_team_id=target_team_id,
        )

    promote_book = blocking(apromote_book)

    async def aget(
        self,
        record_id: str,
        *,
        namespace: str | None = None,
        scopes: Sequence[Scope] | None = None,
        session_id: str | None = None,
        team_ids: Sequence[str] = (),
    ) -> ContextRecord | None:
        return await self._call(
            ops.GetBook,
            book_id=record_id,
            collection=namespace,
            scopes=scopes,
            session_id=session_id,
            team_ids=team_ids,
        )

    get = blocking(aget)

    async def adelete(
        self,
        record_id: str,
        *,
        namespace: str | None = None,
        scopes: Sequence[Scope] | None = None,
        session_id: str | None = None,
        team_ids: Sequence[str] = (),
    ) -> bool:
        """Erase a book for good. False if it is absent or not visible."""
        return await self._call(
            ops.DeleteBook,
            book_id=record_id,
            collection=namespace,
            scopes=scopes,
            session_id=session_id,
            team_ids=team_ids,
        )

    delete = blocking(adelete)

    async def aforget_thread(self, session_id: str, *, collection: str | None = None) -> bool:
        """Erase a thread for good, with its private books and all copies of its events."""
        return await self._call(ops.ForgetThread, session_id=session_id, collection=collection)

    forget_thread = blocking(aforget_thread)

    async def aforget_collection(self, name: str) -> int:
        """Erase a collection's threads, users and books for good, and count the threads."""
        return await self._call(ops.ForgetCollection, name=name)

    forget_collection = blocking(aforget_collection)

    async def aforget_idle(self, days: float, *, collection: str | None = None) -> int:
        """Erase the threads in which nothing has occurred for that long, and count them."""
        return await self._call(ops.ForgetIdle, days=days, collection=collection)

    forget_idle = blocking(aforget_idle)

    async def aforget_older_than(
        self, days: float, *, user_id: str | None = None, collection: str | None = None
    ) -> int:
        """Erase the events that are older than that, of everyone or of one user, and count them."""
        return await self._call(ops.ForgetOlder, days=days, user_id=user_id, collection=collection)

    forget_older_than = blocking(aforget_older_than)

    async def astats(self, *, namespace: str | None = None) -> Json:
        return await self._call(ops.Stats, collection=namespace)

    stats = blocking(astats)

    async def areembed(self) -> None:
        """Make the `embedder` that this library was opened with the database's own.

        Every text is then embedded again in the background, and is found by its words meanwhile.
        """
        await self._call(ops.Reembed)

    reembed = blocking(areembed)

    async def apurge_expired(self) -> int:
        """Erase the expired books of every collection, and count them."""
        return await self._call(ops.Purge)

    purge_expired = blocking(apurge_expired)
