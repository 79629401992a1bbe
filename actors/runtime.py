"""The front door: it owns the database, admits operations, and routes each to its actor."""

import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from library_of_context.actors.base import Actor, Mailbox, Task, Worker, late, new_future, wait
from library_of_context.actors.clerk import Clerk, Errand
from library_of_context.actors.embedding import EmbedderPool
from library_of_context.actors.indexer import Indexer, Work
from library_of_context.actors.registry import Registry
from library_of_context.actors.scheduler import Scheduler, Tick
from library_of_context.actors.services import Services
from library_of_context.actors.session import Call, Session
from library_of_context.actors.watches import Watches
from library_of_context.actors.writer import Writer
from library_of_context.core import ops
from library_of_context.core.books import Shelf
from library_of_context.core.counting import Counter
from library_of_context.core.errors import BusyError, ClosedError, LibraryError
from library_of_context.core.limits import RuntimeSettings
from library_of_context.core.plain import Json
from library_of_context.core.values import ContextScope, ThreadKey
from library_of_context.search.cache import VectorCache
from library_of_context.search.embedders import Source
from library_of_context.store import upkeep
from library_of_context.store.database import Readers
from library_of_context.store.ownership import Ownership

R = TypeVar("R")
RAM_BYTES = 256 * 2**20
_CLOSE_SECONDS = 30
_EMBEDDER_CLOSE_SECONDS = 2  # it may be downloading, or hung, and holds nothing of ours


class Runtime:
    def __init__(
        self,
        ownership: Ownership,
        *,
        namespace: str,
        embedder: Source | None,
        cache: VectorCache,
        settings: RuntimeSettings,
        ram_bytes: int = RAM_BYTES,
        background: bool = True,
    ) -> None:
        """Takes over the ownership, also if it fails. With no `background`, nothing is embedded
        and no model is loaded until a search asks for it.
        """
        self.id, self.namespace, self.ownership = uuid.uuid4().hex, namespace, ownership
        self.settings, self._ram_bytes = settings, ram_bytes
        self._lock = threading.Lock()
        self._admitted: set[Future[Any]] = set()
        self._closed = False
        seconds = settings.request_timeout_seconds
        writer = Mailbox(partial(Writer, ownership.database), seconds)
        try:
            writer.start()
        except BaseException:
            ownership.release()
            raise
        readers = Readers(ownership.database)
        pool = EmbedderPool(embedder, cache, writer, settings)
        indexer = Mailbox(partial(Indexer, readers, writer, pool, settings), seconds)
        scheduler = Mailbox(partial(Scheduler, self._chores), seconds)
        shelves: Registry[str] = Registry(self._shelves_actor, settings)
        self._services = Services(
            settings, readers, writer, pool, indexer, scheduler, shelves, background
        )
        self._sessions: Registry[ThreadKey] = Registry(partial(Session, self._services), settings)
        self._clerks: Registry[str] = Registry(partial(Clerk, self._services), settings)
        self._counting = Mailbox(Worker, seconds)
        self._watches = Watches(lambda key, op: self._sessions.send(key, Call(op)))
        scheduler.start()
        if background:
            pool.load()
            indexer.send(Work())

    def _shelves_actor(self, collection: str) -> Actor:
        from library_of_context.actors.shelves import (
            Shelves,  # brings in NumPy, which a hook that only records can spare
        )

        return Shelves(self._services, collection)

    def submit(self, op: ops.Op[R], count: Counter | None = None) -> Future[R]:
        """Never blocks. The operation must come from `ops.parse`."""
        with self._lock:
            self.check_open()
            most = self.settings.max_waiting_requests
            if (
                len(self._admitted) >= most
                and sum(not f.done() for f in list(self._admitted)) >= most
            ):
                raise BusyError(f"{most} requests are waiting already. Try again in a moment.")
            self._services.scheduler.start()
            self._admitted.add(reply := self._route(op, count))
        reply.add_done_callback(self._admitted.discard)
        return reply

    def call(self, op: ops.Op[R], count: Counter | None = None) -> R:
        return wait(self.submit(op, count), self._deadline(op))

    async def acall(self, op: ops.Op[R], count: Counter | None = None) -> R:
        import asyncio

        try:
            async with asyncio.timeout(seconds := self._deadline(op)):
                return await asyncio.wrap_future(self.submit(op, count))
        except TimeoutError as error:
            raise error if isinstance(error, LibraryError) else late(seconds) from None

    def _deadline(self, op: ops.Op[Any]) -> float:
        return self.settings.request_timeout_seconds + float(getattr(op, "timeout_seconds", 0))

    def _route(self, op: ops.Op[Any], count: Counter | None) -> Future[Any]:
        collection = op.collection or self.namespace
        if isinstance(op, ops.ThreadOp):
            key = ThreadKey(collection, op.session_id)
            if isinstance(op, ops.LayOut | ops.ChangeSubject):
                reply = self._watches.lay_out(key, op)
                self._services.scheduler.send(Tick())
                return reply
            if isinstance(op, ops.StopWatch | ops.ForgetThread):
                stopped = self._watches.stop(key)
                if isinstance(op, ops.StopWatch):
                    return _ready(stopped)
            return self._sessions.send(key, Call(op, count))
        match op:
            case ops.Consult(session_id=str(session)) if (
                Shelf(ContextScope.THREAD, session) in op.shelves
            ):
                return self._sessions.send(ThreadKey(collection, session), Call(op))
            case ops.Consult():
                from library_of_context.actors.shelves import Consulting

                return self._services.shelves.send(collection, Consulting(op))
            case ops.ListWatches():
                return _ready(self._watches.status(collection))
            case ops.Settle():
                return self._services.indexed(None, op.timeout_seconds)
            case ops.Stats():
                return self._counting.send(Task(partial(self._stats, collection)))
        return self._clerks.send(collection, Errand(op))

    def _chores(self) -> float:
        services = self._services
        excess = self._cached_bytes() - self._ram_bytes
        for registry in self._sessions, services.shelves, self._clerks:
            excess = registry.sweep(excess)
        if services.background and not services.indexer.alive:
            with suppress(ClosedError):
                services.indexer.send(Work())
        return min(0.5, self.settings.thread_idle_ttl_seconds / 2, self._watches.run_due())

    def _cached_bytes(self) -> int:
        holders = self._sessions.mailboxes + self._services.shelves.mailboxes
        return sum(mailbox.cached_bytes for mailbox in holders)

    def health(self) -> Json:
        services, sessions = self._services, self._sessions.mailboxes
        others = [services.writer, services.indexer, services.scheduler, *services.pool.workers]
        others += self._clerks.mailboxes + services.shelves.mailboxes
        return {
            "id": self.id,
            "live_threads": len(sessions),
            "live_actors": sum(mailbox.alive for mailbox in sessions + others),
            "mailbox_depths": {
                "sessions": sum(mailbox.depth for mailbox in sessions),
                "writer": services.writer.depth,
                "embedders": sum(worker.depth for worker in services.pool.workers),
            },
            "cache_bytes": self._cached_bytes(),
            "cache_limit_bytes": self._ram_bytes,
        }

    def _stats(self, collection: str) -> Json:
        with self._services.readers() as db:
            counts = upkeep.counts(db, collection)
        return {
            "namespace": collection,
            "sqlite": {"path": str(self.ownership.database), **counts},
            "redis": self._services.pool.cache.status(),
            "embedder": self._services.pool.status(),
            "runtime": self.health(),
        }

    @property
    def closed(self) -> bool:
        return self._closed

    def check_open(self) -> None:
        if self._closed:
            raise ClosedError("The library is closed. Open it again.")

    def close(self) -> bool:
        """Finish what was admitted, then stop from the top down. False if closed before."""
        with self._lock:
            if self._closed:
                return False
            self._closed = True
        services = self._services
        try:
            _finish([services.scheduler, self._counting], _CLOSE_SECONDS)
            _finish(self._sessions.stop() + self._clerks.stop(), _CLOSE_SECONDS)
            _finish(services.shelves.stop(), _CLOSE_SECONDS)
            services.indexer.stop()
            services.pool.stop()
            _finish(services.pool.workers, _EMBEDDER_CLOSE_SECONDS)
            _finish([services.indexer], _CLOSE_SECONDS)
            services.readers.close()
            services.pool.cache.close()
            _finish([services.writer], _CLOSE_SECONDS)
        finally:
            self.ownership.release()
        return True


def _ready(result: R) -> Future[R]:
    future: Future[R] = new_future()
    future.set_result(result)
    return future


def _finish(mailboxes: list[Mailbox], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for mailbox in mailboxes:
        mailbox.stop()
    for mailbox in mailboxes:
        mailbox.join(deadline - time.monotonic())
