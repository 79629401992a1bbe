"""One process's actors: how they are wired, which one gets an operation, and how they stop.

A process has one writer, one embedder pool, one indexer and one scheduler. The other actors are
started on demand, each by its `Registry`. `_route` picks the actor by the operation's class.
`_chores` runs on the scheduler, and retires actors that are idle or hold too much memory.
"""

import time
import uuid
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from library_of_context import ops
from library_of_context.actors.base import Mailbox, Task, Worker, shortage
from library_of_context.actors.documents import Documents
from library_of_context.actors.embedding.client import Embeddings
from library_of_context.actors.erasing import Eraser
from library_of_context.actors.indexer import Indexing
from library_of_context.actors.registry import Registry
from library_of_context.actors.scheduler import Scheduler
from library_of_context.actors.search.shelves import Shelves
from library_of_context.actors.search.users import UserSearch
from library_of_context.actors.services import Services
from library_of_context.actors.session import Session, SessionCall
from library_of_context.actors.users.actor import Users
from library_of_context.actors.watches import WatchCall, Watches
from library_of_context.actors.writer import Writes
from library_of_context.embedding.cache import VectorCache
from library_of_context.embedding.embedders import Choice
from library_of_context.model.books import Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.counting import Counter
from library_of_context.model.errors import BusyError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.model.plain import Json
from library_of_context.model.values import ContextScope, ThreadKey
from library_of_context.store.store import Store

RAM_BYTES = 256 * 2**20  # the default cap on cached search state; the store can rebuild all of it
_ONE_INDEX = 0.75  # the share of that cap which one index may take; its session needs the rest
_CLOSE_SECONDS = 30  # for each tier of actors to finish; a hung one must not stop the exit
_LONG_WORK = ""  # the key of a users actor of its own, so that an erasure delays no list
_CHORES_SECONDS = 0.5  # how late an idle actor may be retired
_RETIRE_SECONDS = 1  # the thread of an idle actor ends in far less


@dataclass(frozen=True)
class Options:
    namespace: str
    embedder: Choice
    redis_url: str | None
    settings: RuntimeSettings
    ram_bytes: int = RAM_BYTES
    # Without this, no model is loaded and nothing is embedded until a search asks for it.
    background: bool = True


class ActorSystem:
    def __init__(self, store: Store, cache: VectorCache, options: Options) -> None:
        self.id, self._options, settings = uuid.uuid4().hex, options, options.settings
        seconds = settings.request_timeout_seconds
        writer = Writes(store, seconds)
        embeddings = Embeddings(options.embedder, cache, store, writer, settings)
        self._scheduler = Mailbox(partial(Scheduler.start, self._chores), seconds)
        indexing = Indexing(
            store, writer, embeddings, self._scheduler, settings, background=options.background
        )
        eraser = Eraser(store, writer, cache)
        # A low cap must not coarsen the recall of a thread of ordinary length.
        index_bytes = int(_ONE_INDEX * max(options.ram_bytes, RAM_BYTES))
        searching = store, writer, embeddings, index_bytes
        shelves: Registry[str] = Registry(partial(Shelves.start, *searching), settings)
        users: Registry[CorpusKey] = Registry(partial(UserSearch.start, *searching), settings)
        self._services = Services(
            settings, store, writer, embeddings, indexing, eraser, users, shelves, index_bytes
        )
        self._sessions: Registry[ThreadKey] = Registry(
            partial(Session.start, self._services), settings
        )
        self._documents: Registry[str] = Registry(
            partial(Documents.start, self._services), settings
        )
        self._users: Registry[tuple[str, str | None]] = Registry(
            partial(Users.start, self._services), settings
        )
        self._slow_calls = Mailbox(Worker.start, seconds)  # `stats` and `reembed`
        self._watches = Mailbox(partial(Watches.start, store, self._to_session), seconds)
        self._scheduler.start()
        self.for_main_thread = Mailbox(Worker.start, seconds)
        self.for_main_thread.start()
        if options.background:
            embeddings.load()
            indexing.nudge()

    def route(self, op: ops.Op[Any], count: Counter | None) -> Future[Any]:
        try:
            return self._route(op, count)
        except BusyError:
            if not shortage.is_set():
                raise
        self._make_room()
        return self._route(op, count)

    @property
    def _registries(self) -> list[Registry[Any]]:
        searches = self._services.user_searches, self._services.shelves
        return [self._sessions, *searches, self._documents, self._users]

    def _make_room(self) -> None:
        """Retire half of the idle actors: a new one's work needs threads and memory too."""
        shortage.clear()
        deadline = time.monotonic() + _RETIRE_SECONDS
        for mailbox in [each for registry in self._registries for each in registry.halve()]:
            mailbox.join(deadline - time.monotonic())

    def _route(self, op: ops.Op[Any], count: Counter | None) -> Future[Any]:
        self._scheduler.start()
        collection = op.collection or self._options.namespace
        changes_a_watch = isinstance(op, ops.LayOut | ops.ChangeSubject | ops.ForgetThread)
        if isinstance(op, ops.Watch | ops.StopWatch | ops.ListWatches) or (
            changes_a_watch and self._watches.alive
        ):
            return self._watches.send(WatchCall(collection, op))
        if isinstance(op, ops.ThreadOp):
            return self._to_session(ThreadKey(collection, op.session_id), op, count)
        match op:
            case ops.Consult(session_id=str(session)) if (
                Shelf(ContextScope.THREAD, session) in op.shelves
            ):
                return self._to_session(ThreadKey(collection, session), op)
            case ops.Consult():
                return self._services.shelves.send(collection, op)
            case ops.UserOp() | ops.ListThreads():
                return self._users.send((collection, op.user_id), op)
            case ops.ForgetCollection() | ops.ForgetIdle() | ops.ForgetOlder():
                name = op.name if isinstance(op, ops.ForgetCollection) else collection
                return self._users.send((name, _LONG_WORK), op)
            case ops.Restoring():
                return self._users.send((collection, _LONG_WORK), op)
            case ops.Settle():
                return self._services.indexing.caught_up(None, op.timeout_seconds)
            case ops.Reembed():
                return self._slow_calls.send(Task(self._reembed))
            case ops.Stats():
                return self._slow_calls.send(Task(partial(self._stats, collection)))
        return self._documents.send(collection, op)

    def _to_session(
        self, key: ThreadKey, op: ops.Op[Any], count: Counter | None = None
    ) -> Future[Any]:
        return self._sessions.send(key, SessionCall(op, count))

    def _reembed(self) -> None:
        self._services.embeddings.take_over()
        self._services.indexing.nudge()

    def _chores(self) -> float:
        if shortage.is_set():
            self._make_room()
        excess = self._cached_bytes() - self._options.ram_bytes
        for registry in self._registries:
            excess = registry.sweep(excess)
        self._services.indexing.keep_alive()
        idle_seconds = self._options.settings.thread_idle_ttl_seconds
        return min(_CHORES_SECONDS, idle_seconds / 2)

    def _cached_bytes(self) -> int:
        return sum(each.cached_bytes for some in self._registries for each in some.mailboxes)

    def health(self) -> Json:
        services, sessions = self._services, self._sessions.mailboxes
        parts = services.writer, services.indexing, services.embeddings
        everyone = [self._scheduler, *(part.mailbox for part in parts)]
        everyone += [mailbox for registry in self._registries for mailbox in registry.mailboxes]
        return {
            "id": self.id,
            "live_threads": len(sessions),
            "live_actors": sum(mailbox.alive for mailbox in everyone),
            "mailbox_depths": {
                "sessions": sum(mailbox.depth for mailbox in sessions),
                "writer": services.writer.mailbox.depth,
                "embedders": services.embeddings.waiting,
            },
            "cache_bytes": self._cached_bytes(),
            "cache_limit_bytes": self._options.ram_bytes,
        }

    def _stats(self, collection: str) -> Json:
        store, embeddings = self._services.store, self._services.embeddings
        return {
            "namespace": collection,
            "sqlite": {"path": store.name, **store.counts(collection)},
            "redis": embeddings.cache.status(),
            "embedder": embeddings.status(),
            "runtime": self.health(),
        }

    def stop(self) -> None:
        """Finish what was admitted, then stop from the top down."""
        services = self._services
        _finish([self.for_main_thread, self._scheduler, self._watches, self._slow_calls])
        _finish(self._sessions.stop() + self._documents.stop() + self._users.stop())
        _finish(services.shelves.stop() + services.user_searches.stop())
        _finish([services.indexing.mailbox, services.embeddings.mailbox])
        services.embeddings.cache.close()
        _finish([services.writer.mailbox])


def _finish(mailboxes: list[Mailbox]) -> None:
    deadline = time.monotonic() + _CLOSE_SECONDS
    for mailbox in mailboxes:
        mailbox.stop()
    for mailbox in mailboxes:
        mailbox.join(deadline - time.monotonic())
