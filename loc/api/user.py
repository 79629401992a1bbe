"""A person, across all their threads of one collection."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.api import files
from library_of_context.api.awaiting import blocking, off_the_loop, perform
from library_of_context.model.users import Memory, Note
from library_of_context.model.values import ContextRecord, ContextScope, Document
from library_of_context.outputs import private_file

R = TypeVar("R")
_OWN = ContextScope.PERSONAL


class User:
    """From `LibraryOfContext.user`. Nothing is stored for it until something is written.

    Each call has an awaitable form whose name starts with `a`, such as `amemories`.
    """

    def __init__(self, runtime: Runtime, user_id: str, collection: str | None) -> None:
        self._runtime, self._user = runtime, {"user_id": user_id, "collection": collection}
        ops.parse(ops.ListNotes, self._user)

    async def _call(self, kind: type[ops.Op[R]], **fields: Any) -> R:
        return await perform(self._runtime, ops.parse(kind, self._user | fields))

    async def aremember(
        self, text: str, *, key: str | None = None, protected_token_budget: int | None = None
    ) -> Note:
        """Keep a note in every prompt of this user. A key that is in use replaces that note.

        All of their notes must fit in the budget, which is a default governor's unless given.
        """
        return await self._call(
            ops.Remember, text=text, key=key, protected_token_budget=protected_token_budget
        )

    remember = blocking(aremember)

    async def anotes(self) -> list[Note]:
        return await self._call(ops.ListNotes)

    notes = blocking(anotes)

    async def aforget_note(self, key: str) -> bool:
        """Erase a note for good. False if there is none with that key."""
        return await self._call(ops.ForgetNote, key=key)

    forget_note = blocking(aforget_note)

    async def amemories(
        self,
        *,
        limit: int = 50,
        before: Memory | Mapping[str, Any] | str | None = None,
        hidden: bool = False,
    ) -> list[Memory]:
        """Their messages that their other chats may be shown, or the hidden ones, newest first.

        `before` is the last item of the previous page, or its id.
        """
        return await self._call(ops.ListMemories, limit=limit, before=before, hidden=hidden)

    memories = blocking(amemories)

    async def asearch(self, subject: str, *, max_results: int = 8) -> list[Memory]:
        """Find messages and replies that their other chats may be shown, best first."""
        return await self._call(ops.SearchMemories, subject=subject, max_results=max_results)

    search = blocking(asearch)

    async def ahide(self, id: str) -> bool:
        """Keep a message and its reply in their own chat, and out of every other.

        NotFoundError for an id that is not this user's, here as in `unhide` and `erase`.
        """
        return await self._call(ops.HideMemory, id=id)

    hide = blocking(ahide)

    async def aunhide(self, id: str) -> bool:
        return await self._call(ops.UnhideMemory, id=id)

    unhide = blocking(aunhide)

    async def aerase(self, id: str) -> bool:
        """Erase a message and its reply for good."""
        return await self._call(ops.EraseMemory, id=id)

    erase = blocking(aerase)

    async def ashelve_file(
        self, path: str | os.PathLike[str], *, source: str | None = None
    ) -> list[ContextRecord]:
        """Store a file that all their chats see, and nobody else's, in place of its last edition.

        The source, which citations show, defaults to the absolute path.
        """
        return await files.shelve(self._runtime, Path(path), source, scope=_OWN, **self._user)

    shelve_file = blocking(ashelve_file)

    async def adocuments(self) -> list[Document]:
        return await self._call(ops.ListDocuments, scopes=[_OWN])

    documents = blocking(adocuments)

    async def adelete_document(self, source: str) -> bool:
        """Erase one of their documents for good. False if they have none with that source."""
        return await self._call(ops.DeleteDocument, source=source, scopes=[_OWN])

    delete_document = blocking(adelete_document)

    async def aexport(self, path: str | os.PathLike[str]) -> None:
        """Write their threads, notes and books as a file that `import` restores."""

        def write() -> None:
            with private_file(self._runtime.location, Path(path)) as file:
                file.write_bytes(self._runtime.call(ops.parse(ops.ExportUser, self._user)).encode())

        await off_the_loop(write)

    export = blocking(aexport)

    async def aforget(self) -> int:
        """Erase their threads, notes and documents, and what their threads own or promoted.

        Returns the number of threads.
        """
        return await self._call(ops.ForgetUser)

    forget = blocking(aforget)
