"""The library: one open database, and the way to its threads and users."""

import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.actors.system import RAM_BYTES, Options
from library_of_context.api.awaiting import blocking
from library_of_context.api.books import Books
from library_of_context.api.desk import ReadingDesk
from library_of_context.api.governor import LibraryContextGovernor
from library_of_context.api.user import User
from library_of_context.embedding import embedders
from library_of_context.model.errors import EmbedderError, InputError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.model.plain import Json
from library_of_context.model.users import ThreadSummary
from library_of_context.model.values import check_id
from library_of_context.store.locations import chosen


class LibraryOfContext(Books):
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
        super().__init__(Runtime(chosen(sqlite_path, database_url), options))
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
        self._note_user(collection, session_id, user_id)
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
