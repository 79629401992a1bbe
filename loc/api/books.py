"""The library's calls on books and documents."""

import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.api import files
from library_of_context.api.awaiting import blocking, perform
from library_of_context.model.values import ContextRecord, ContextScope, Document, SearchHit

R = TypeVar("R")
Scope = ContextScope | str
_OPENED_THREADS = 10_000  # whose users are kept in mind: far more than await their first write


class Books:
    """The base class of `LibraryOfContext`, which adds the calls on threads and users."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._opened_for: OrderedDict[tuple[str, str], str | None] = OrderedDict()

    async def _call(self, kind: type[ops.Op[R]], **fields: Any) -> R:
        """The library's own calls are the operator's, and may name any user's thread."""
        return await perform(self._runtime, ops.parse(kind, fields | {"as_operator": True}))

    def _note_user(self, collection: str | None, session_id: str, user_id: str | None) -> None:
        """A book that is shelved for this thread will make it that user's, as a message would."""
        key = collection or self._runtime.namespace, session_id
        self._opened_for.pop(key, None)
        self._opened_for[key] = user_id
        if len(self._opened_for) > _OPENED_THREADS:
            self._opened_for.popitem(last=False)

    def _user_of(self, collection: str | None, session_id: str | None) -> str | None:
        """For whom this thread was last opened here."""
        if not isinstance(collection, str | None) or not isinstance(session_id, str):
            return None  # the operation will say what is wrong
        return self._opened_for.get((collection or self._runtime.namespace, session_id))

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

    async def apurge_expired(self) -> int:
        """Erase the expired books of every collection, and count them."""
        return await self._call(ops.Purge)

    purge_expired = blocking(apurge_expired)
