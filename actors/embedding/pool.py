"""The actor that owns the model, its queues and its workers. It never waits for any of them.

It has two queues: the queries of searches, which someone is waiting for, and the backlog of stored
texts. An embedder that takes several calls at once has one worker for queries, and two of a lower
priority for the backlog. Any other has one worker, which serves queries first.
"""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from library_of_context.actors.base import Actor, Mailbox, Message, new_future, settle
from library_of_context.actors.embedding import calls
from library_of_context.actors.embedding.backlog import Backlog, Order
from library_of_context.actors.embedding.calls import Model, OtherModelError
from library_of_context.actors.embedding.workers import (
    EmbedWorker,
    LowPriorityEmbedWorker,
    WorkerSlot,
)
from library_of_context.actors.writer import Writes
from library_of_context.embedding.cache import VectorCache
from library_of_context.embedding.embedders import Choice, EmbedderSpec
from library_of_context.embedding.models.running import Embed
from library_of_context.log import log
from library_of_context.model.errors import (
    BusyError,
    ClosedError,
    DeadlineError,
    EmbedderError,
    LibraryError,
)
from library_of_context.model.limits import RuntimeSettings
from library_of_context.store.store import Store

_NO_ANSWER = "The embedder did not answer in time."
_RELOAD_SECONDS = 30  # between attempts to load a model that has failed
_MOST_ABANDONED = 8  # workers stuck in a call that never returned
_STARVED_SECONDS = (
    1  # then a slice of the backlog goes ahead of the queries, or recall would go stale
)
_PARTS = 4  # of an order of the backlog, so that a second worker can join in at any time
_CLOSE_SECONDS = 2  # a worker may be downloading, or hung, and holds nothing of ours


class PoolState(NamedTuple):
    """What the pool tells the other actors."""

    source: EmbedderSpec | None = None  # once it has loaded
    model: Model | None = None
    is_loaded: bool = False  # it may still be failing
    error: str | None = None
    waiting: int = 0  # queries, and orders of the backlog
    busy_since: float | None = None  # of the worker that serves queries


class Load(Message[None]):
    """Load the model, unless it is loaded or failed a moment ago. The reply follows the attempt."""


class Displace(Message[None]):
    """Another process has made another model the store's."""


class TakeOver(Message[None]):
    """Make this process's choice the store's model. The reply follows the attempt."""


@dataclass(frozen=True)
class EmbedQuery(Message[list[bytes]]):
    texts: tuple[str, ...]
    deadline: float  # after which nobody waits for the reply


@dataclass(frozen=True)
class EmbedStored(Message[list[bytes]]):
    texts: tuple[str, ...]


class _Finished(Message[None]):
    """A worker's call has ended."""


class EmbedderPool(Actor):
    def __init__(
        self,
        choice: Choice,
        cache: VectorCache,
        store: Store,
        writes: Writes,
        settings: RuntimeSettings,
        publish: Callable[[PoolState], None],
        send_to_self: Callable[[Message[None]], object],
    ) -> None:
        super().__init__()
        self._choice, self._cache, self._store, self._writes = choice, cache, store, writes
        self._source: EmbedderSpec | None = None
        self._take_over = False
        self._publish, self._send_to_self = publish, send_to_self
        self._timeout = settings.embed_timeout_seconds
        self._backlog = Backlog(settings.query_timeout_seconds)
        self._queries: deque[tuple[EmbedQuery, Future[list[bytes]]]] = deque()
        self._most_queries = settings.max_waiting_requests
        self._backlog_served_at = 0.0
        self._first = WorkerSlot(EmbedWorker, self._timeout)
        self._background = [WorkerSlot(LowPriorityEmbedWorker, self._timeout) for _ in range(2)]
        self._slots = [self._first, *self._background]
        self._abandoned: list[Mailbox] = []
        self._embed: Embed | None = None
        self._model: Model | None = None
        self._error: str | None = None
        self._loading: Future[None] | None = None
        self._tried_at = float("-inf")

    def handle(
        self, message: Load | Displace | TakeOver | EmbedQuery | EmbedStored | _Finished
    ) -> Future[Any] | None:
        reply = None
        match message:
            case Load() if time.monotonic() - self._tried_at > _RELOAD_SECONDS:
                self._load()
            case Displace():
                self._embed = None
                self._give_up(EmbedderError("The database's embedder has changed."))
                self._load()
            case TakeOver():
                self._take_over, self._model, self._embed = True, None, None
                self._load()
            case EmbedQuery():
                if not self._model or len(self._queries) >= self._most_queries:
                    raise BusyError("The embedder cannot take a query now.")
                self._queries.append((message, reply := new_future()))
            case EmbedStored(texts):
                self._backlog.add(Order([*texts], reply := new_future()))
                self._load()
        self.on_timer()
        return self._loading if isinstance(message, Load | TakeOver) else reply

    def on_timer(self) -> None:
        for slot in self._slots:
            if slot.call and slot.call.outcome.done():
                self._finish(slot, slot.call.outcome)
        if self._model:
            self._dispatch()
        for slot in self._slots:
            self._watch(slot)
        self._publish_state()

    def _publish_state(self) -> None:
        """Do this before a reply, so that whoever waits for it finds the new state."""
        call, waiting = self._first.call, len(self._queries) + len(self._backlog)
        loaded = self._source, self._model, self._embed is not None
        self._publish(PoolState(*loaded, self._error, waiting, call.began if call else None))

    def _run(
        self,
        slot: WorkerSlot,
        run: Callable[[], Any],
        then: Callable[[Future[Any]], None],
        most_seconds: float,
    ) -> None:
        def report(_outcome: Future[Any]) -> None:
            with suppress(LibraryError):  # the pool has stopped
                self._send_to_self(_Finished())

        slot.begin(run, then, most_seconds).add_done_callback(report)

    def _finish(self, slot: WorkerSlot, outcome: Future[Any]) -> None:
        call, slot.call = slot.call, None
        if call:
            call.then(outcome)

    def _watch(self, slot: WorkerSlot) -> None:
        """A thread cannot be killed, so one that hangs is left behind. Its call then fails."""
        if not slot.call:
            return
        if (seconds_left := slot.call.began + slot.call.most_seconds - time.monotonic()) > 0:
            self.wake_in(min(seconds_left, self._timeout))
            return
        hung = slot.worker
        self._abandoned = [worker for worker in self._abandoned if worker.running]
        if len(self._abandoned) < _MOST_ABANDONED:
            self._abandoned.append(hung)
            slot.replace_worker()
        hung.fail_waiting(EmbedderError(_NO_ANSWER))

    def _load(self) -> None:
        if self._model or self._loading:
            return
        self._finish(self._first, _failed(EmbedderError("The embedder is being loaded again.")))
        self._loading, self._tried_at = new_future(), time.monotonic()
        if self._source and self._embed:
            self._probe(self._source, self._embed)
        else:  # a download may take any time
            task = partial(calls.load, self._store, self._choice, self._take_over)
            self._run(self._first, task, self._loaded, float("inf"))

    def _loaded(self, outcome: Future[tuple[EmbedderSpec, Embed]]) -> None:
        if error := outcome.exception():
            if not isinstance(error, ClosedError):
                log().warning("embedder_unavailable")
            self._give_up(error)
        else:
            self._probe(*outcome.result())

    def _probe(self, source: EmbedderSpec, embed: Embed) -> None:
        self._source, self._embed = source, embed
        task = partial(calls.adopt, self._store, self._writes, source, embed, self._take_over)
        self._run(self._first, task, self._probed, self._timeout)

    def _probed(self, outcome: Future[Model]) -> None:
        if error := outcome.exception():
            if isinstance(error, OtherModelError):
                self._embed = None  # so that the indexer goes on with words alone
            self._give_up(error)
        else:
            self._model, self._error = outcome.result(), None
            self._end_loading()

    def _give_up(self, error: BaseException) -> None:
        self._model, self._error = None, str(error)
        self._fail_queues(EmbedderError(self._error))
        self._end_loading()

    def _end_loading(self) -> None:
        loading, self._loading, self._take_over = self._loading, None, False
        self._publish_state()
        if loading:
            settle(loading)

    def _fail_queues(self, error: Exception) -> None:
        self._publish_state()
        self._backlog.fail_all(error)
        while self._queries:
            settle(self._queries.popleft()[1], error=error)

    def _dispatch(self) -> None:
        """Give each idle worker its next call."""
        now = time.monotonic()
        while self._queries and self._queries[0][0].deadline < now:
            settle(self._queries.popleft()[1], error=DeadlineError("The embedder is behind."))
        if self._source and self._source.concurrent:
            for slot in self._background:
                self._serve_backlog(slot, _PARTS)
        elif not self._queries or now - self._backlog_served_at > _STARVED_SECONDS:
            self._serve_backlog(self._first, 1)
        if self._queries and not self._first.call:
            query, reply = self._queries.popleft()
            self._embed_on(self._first, [*query.texts], reply, partial(settle, reply), stored=False)

    def _serve_backlog(self, slot: WorkerSlot, parts: int) -> None:
        if not slot.call and (taken := self._backlog.next_slice(parts)):
            self._embed_on(slot, taken.texts, taken.order.reply, taken.finish, stored=True)

    def _embed_on(
        self,
        slot: WorkerSlot,
        texts: list[str],
        reply: Future[list[bytes]],
        finish: Callable[[list[bytes]], None],
        *,
        stored: bool,
    ) -> None:
        """`finish` gets the vectors. `reply` gets the error, if there is one."""
        assert self._embed and self._model
        began = time.monotonic()

        def then(outcome: Future[tuple[list[bytes], int]]) -> None:
            if stored:
                self._backlog_served_at = time.monotonic()
            if error := outcome.exception():
                self._error = str(error) if self._model else self._error
                self._publish_state()
                settle(reply, error=EmbedderError(str(error)))
                return
            vectors, new = outcome.result()
            if new and self._model:
                self._error = None
            if new and stored:
                self._backlog.record_time(new, time.monotonic() - began)
            self._publish_state()
            finish(vectors)

        run = partial(calls.cached, self._embed, self._model, self._cache, texts, stored=stored)
        self._run(slot, run, then, self._timeout)

    def on_stop(self) -> None:
        self._model, closed = None, ClosedError("The library is closed.")
        self._fail_queues(closed)
        for slot in self._slots:
            slot.worker.stop()
            self._finish(slot, _failed(closed))
        super().on_stop()
        self._publish(PoolState())
        deadline = time.monotonic() + _CLOSE_SECONDS
        for slot in self._slots:
            slot.worker.join(deadline - time.monotonic())


def _failed(error: Exception) -> Future[Any]:
    (future := new_future()).set_exception(error)
    return future
