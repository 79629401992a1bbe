"""The actor for what spans threads: one user's notes and erasure, or a collection's erasures."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from library_of_context import ops
from library_of_context.actors.base import Actor, unhandled
from library_of_context.actors.sealing import seal_after
from library_of_context.actors.services import Services
from library_of_context.actors.users.memories import Memories
from library_of_context.actors.users.notes import Notebook
from library_of_context.actors.users.restoring import Restorer
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.times import DAY_SECONDS
from library_of_context.model.values import ThreadKey
from library_of_context.store import archive
from library_of_context.store.lookup import latest_threads
from library_of_context.store.retrying import retrying
from library_of_context.store.writes import EraseCollection, EraseUser
from library_of_context.tokenizers import counter

_LISTED_TOGETHER = 500  # threads; a collection may have millions, so they are read in pages


class Users(Actor):
    def __init__(self, services: Services, home: tuple[str, str | None]) -> None:
        """`home` is a collection, and a user or None."""
        super().__init__()
        self._store, self._writer, self._eraser = services.store, services.writer, services.eraser
        self._services = services
        self._collection, self._restorer = home[0], Restorer(services, home[0])

    def handle(self, op: ops.Op[Any]) -> Any:
        match op:
            case ops.ListThreads():
                before = (op.before.updated_at, op.before.session_id) if op.before else None
                return latest_threads(self._store, self._collection, op.user_id, op.limit, before)
            case ops.ForgetCollection():
                return self._forget_collection()
            case ops.ForgetIdle():
                return self._forget_idle(time.time() - op.days * DAY_SECONDS)
            case ops.ForgetOlder():
                return self._forget_older(time.time() - op.days * DAY_SECONDS, op.user_id)
            case ops.Restoring():
                return self._restorer.restore(op)
            case ops.UserOp():
                return self._for_a_user(op)
        raise unhandled(op)

    def _for_a_user(self, op: ops.UserOp[Any]) -> Any:
        notebook = Notebook(self._store, self._writer, self._collection, op.user_id)
        memories = Memories(self._services, self._collection, op.user_id)
        match op:
            case ops.ListMemories():
                return memories.page(op)
            case ops.SearchMemories():
                return memories.search(op)
            case ops.HideMemory() if notebook.has(op.id):
                notebook.hide(op.id)
                return True
            case ops.UnhideMemory() if notebook.has(op.id):
                notebook.unhide(op.id, op.protected_token_budget, counter())
                return True
            case ops.HideMemory() | ops.UnhideMemory():
                memories.set_hidden(op.id, is_hidden=isinstance(op, ops.HideMemory))
                return True
            case ops.EraseMemory():
                memories.erase(op.id)
                return True
            case ops.Remember():
                return notebook.remember(op.text, op.key, op.protected_token_budget, counter())
            case ops.ListNotes():
                return list(notebook.read())
            case ops.ForgetNote():
                found = notebook.forget(op.key)
                self._eraser.finish()
                return found
            case ops.IndexWords():
                user = CorpusKey.of_user(self._collection, op.user_id)
                return seal_after(self._store, self._writer, user, op.after)
            case ops.ExportUser():
                with closing(
                    self._store.export(self._collection, op.user_id, for_the_user=True)
                ) as lines:
                    return b"".join(archive.written(lines)).decode()
            case ops.ForgetUser():
                return self._forget_user(op.user_id)
        raise unhandled(op)

    def _threads(self, before: tuple[float, str] | None) -> Iterator[ThreadKey]:
        while page := self._store.threads(self._collection, None, _LISTED_TOGETHER, before):
            yield from (ThreadKey(self._collection, thread.session_id) for thread in page)
            before = page[-1].updated_at, page[-1].session_id

    def _forget_user(self, user_id: str) -> int:
        erased: set[ThreadKey] = set()

        def attempt() -> None:
            for name in self._store.sessions_of_user(CorpusKey.of_user(self._collection, user_id)):
                if self._eraser.erase_thread(key := ThreadKey(self._collection, name)):
                    erased.add(key)
            self._eraser.uncache(self._writer.commit(EraseUser(self._collection, user_id)))

        retrying(attempt)
        self._eraser.finish()
        return len(erased)

    def _forget_collection(self) -> int:
        with_events = sum(1 for _ in self._threads(None))

        def attempt() -> None:
            for session_id in self._store.sessions(self._collection):
                key = ThreadKey(self._collection, session_id)
                self._eraser.erase_thread(key)
            self._eraser.uncache(self._writer.commit(EraseCollection(self._collection)))

        retrying(attempt)
        self._eraser.finish()
        return with_events

    def _forget_idle(self, since: float) -> int:
        idle = self._threads((since, ""))
        erased = sum(self._eraser.erase_thread(key, unless_active_since=since) for key in idle)
        self._eraser.finish()
        return erased

    def _forget_older(self, at: float, user_id: str | None) -> int:
        sessions = self._store.sessions_older(self._collection, user_id, at)
        erased = sum(self._eraser.erase_older(ThreadKey(self._collection, s), at) for s in sessions)
        self._eraser.finish()
        return erased
