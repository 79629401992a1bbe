"""The front door: it opens the store, admits operations, and gives every call a deadline."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

from library_of_context import forking, ops
from library_of_context.actors.base import Task, late, wait
from library_of_context.actors.embedding.calls import chosen
from library_of_context.actors.system import ActorSystem, Options
from library_of_context.embedding.cache import VectorCache
from library_of_context.model.counting import Counter
from library_of_context.model.errors import BusyError, ClosedError, LibraryError
from library_of_context.model.plain import Json
from library_of_context.model.values import ThreadKey
from library_of_context.store.locations import Location
from library_of_context.store.opening import open_store
from library_of_context.store.values import Seen, ThreadChanges
from library_of_context.telemetry.recording import observing

R = TypeVar("R")


class Runtime:
    def __init__(self, where: Location, options: Options) -> None:
        self.settings, self.namespace, self._options = options.settings, options.namespace, options
        self.location = where
        self._lock = threading.Lock()
        self._admitted: set[Future[Any]] = set()
        self._closed = False
        if options.background:  # a command or a hook never forks
            forking.expect_forks()
        with forking.working:
            cache = VectorCache(options.redis_url)
            self._store = open_store(where)
            self._started: ActorSystem | None = ActorSystem(self._store, cache, options)
            forking.holders.add(self)

    def before_fork(self) -> None:
        """The parent's actors go on."""

    def in_child(self) -> None:
        """Threads do not cross a fork, so the child starts actors of its own at its first call."""
        self._lock, self._admitted, self._started = threading.Lock(), set(), None

    def _actors(self) -> ActorSystem:
        if self._started is None:
            cache = VectorCache(self._options.redis_url)
            self._started = ActorSystem(self._store, cache, self._options)
        return self._started

    def submit(self, op: ops.Op[R], count: Counter | None = None) -> Future[R]:
        """Never waits for an actor. The operation must come from `ops.parse`."""
        with forking.working, self._lock:
            self.check_open()
            most = self.settings.max_waiting_requests
            if (
                len(self._admitted) >= most
                and sum(not f.done() for f in list(self._admitted)) >= most
            ):
                raise BusyError(f"{most} requests are waiting already. Try again in a moment.")
            self._admitted.add(reply := self._actors().route(op, count))
        reply.add_done_callback(self._admitted.discard)
        return reply

    def call(self, op: ops.Op[R], count: Counter | None = None) -> R:
        with observing(op) as observe:
            submit = partial(self.submit, op, count)
            return observe(cast("R", self._waiting_for(submit, self._deadline(op))))

    def _waiting_for(self, work: Callable[[], Any], seconds: float) -> Any:
        """The main thread hands its work to an actor, so that Ctrl+C cannot leave it half done.

        `work` gives its result, or a future of it.
        """
        if threading.current_thread() is not threading.main_thread():
            return wait(result, seconds) if isinstance(result := work(), Future) else result
        with self._lock:
            self.check_open()
            helper = self._actors().for_main_thread
        return helper.ask_interruptibly(Task(work), seconds)

    async def acall(self, op: ops.Op[R], count: Counter | None = None) -> R:
        import asyncio  # its caller has loaded it, and a command or a hook need not

        with observing(op) as observe:
            try:
                async with asyncio.timeout(seconds := self._deadline(op)):
                    return observe(await asyncio.wrap_future(self.submit(op, count)))
            except TimeoutError as error:
                raise error if isinstance(error, LibraryError) else late(seconds) from None

    def _deadline(self, op: ops.Op[Any]) -> float:
        return self.settings.request_timeout_seconds + float(getattr(op, "timeout_seconds", 0))

    def thread(self, key: ThreadKey) -> ThreadChanges | None:
        """One short read, for calls that have no awaitable form."""
        self.check_open()
        read = partial(self._store.changes, key, Seen())
        found: ThreadChanges | None = self._waiting_for(read, self.settings.request_timeout_seconds)
        return found

    def check_embedder(self) -> None:
        """Raise OtherModelError if this process cannot search the database by meaning."""
        if self._options.embedder != "none":
            chosen(self._store, self._options.embedder)

    def health(self) -> Json:
        with forking.working, self._lock:
            return self._actors().health()

    @property
    def closed(self) -> bool:
        return self._closed

    def check_open(self) -> None:
        if self._closed:
            raise ClosedError("The library is closed. Open it again.")

    def close(self) -> bool:
        """Finish what was admitted. False if it was closed before."""
        with self._lock:
            if self._closed:
                return False
            self._closed = True
        try:
            if self._started:
                self._started.stop()
        finally:
            self._store.close()
        return True
