"""The actor that owns the model, its backlog and its workers. It never waits for any of them.

An embedder that takes one call at a time uses one worker. Any other uses three: one for queries,
one for the backlog at a low priority, and a second for the backlog when that is pressing.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from library_of_context.actors.base import Actor, Mailbox, Message, new_future, settle
from library_of_context.actors.embedding import calls
from library_of_context.actors.embedding.backlog import Backlog, Order, Slice
from library_of_context.actors.embedding.calls import Model, OtherModelError
from library_of_context.actors.embedding.lane import EmbedWorker, Lane, LowPriorityEmbedWorker
from library_of_context.actors.embedding.queries import Queries
from library_of_context.actors.writer import Writes
from library_of_context.embedding.cache import VectorCache
from library_of_context.embedding.embedders import Choice, EmbedderSpec
from library_of_context.embedding.models.running import Embed
from library_of_context.log import log
from library_of_context.model.errors import ClosedError, EmbedderError, LibraryError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.store.store import Store

_NO_ANSWER = "The embedder did not answer in time."
_RELOAD_SECONDS = 30  # between attempts to load a model that has failed
_MOST_ABANDONED = 8  # workers stuck in a call that never returned
_LOOK_AGAIN_SECONDS = 0.05  # between looks at a backlog that queries are holding up
_PARTS = 4  # of an order of the backlog, so that a second worker can join in at any time
_CLOSE_SECONDS = 2  # a worker may be downloading, or hung, and holds nothing of ours


class PoolState(NamedTuple):
    """What the pool tells the other actors."""

    source: EmbedderSpec | None = None  # once it has loaded
    model: Model | None = None
    embed: Embed | None = None  # once it has loaded; it may still be failing
    error: str | None = None
    queries: Queries | None = None
    orders: int = 0  # of the backlog


class Load(Message[None]):
    """Load the model, unless it is loaded or failed a moment ago. The reply follows the attempt."""


class Displace(Message[None]):
    """Another process has made another model the store's."""


class TakeOver(Message[None]):
    """Make this process's choice the store's model. The reply follows the attempt."""


class Hurry(Message[None]):
    """Someone has begun to wait for the backlog."""


@dataclass(frozen=True)
class Submit(Message[None]):
    order: Order


@dataclass(frozen=True)
class Report(Message[None]):
    """A query has failed; or with None, has worked after a failure."""

    error: str | None


class _Finished(Message[None]):
    """A job has ended."""


class _Job(NamedTuple):
    """A call that the pool has given to a lane. Queries are not among them."""

    outcome: Future[Any]
    then: Callable[[Future[Any]], None]
    most_seconds: float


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
        kinds = EmbedWorker, LowPriorityEmbedWorker, EmbedWorker  # each starts at its first call
        self._lanes = [Lane(kind, self._timeout) for kind in kinds]
        self._queries = Queries(self._lanes[0], settings.max_waiting_requests)
        self._jobs: dict[Lane, _Job] = {}
        self._abandoned: list[Mailbox] = []
        self._embed: Embed | None = None
        self._model: Model | None = None
        self._error: str | None = None
        self._loading: Future[None] | None = None
        self._tried_at = float("-inf")

    def handle(
        self, message: Load | Displace | TakeOver | Hurry | Submit | Report | _Finished
    ) -> Future[None] | None:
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
            case Hurry():
                self._backlog.hurry()
            case Submit(order):
                self._backlog.add(order)
                self._load()
            case Report(error) if self._model:
                self._error = error
        self.on_timer()
        return self._loading if isinstance(message, Load | TakeOver) else None

    def on_timer(self) -> None:
        for lane in self._lanes:
            self._look_at(lane)
        if self._model:
            self._dispatch(time.monotonic())
        # Queries begin without our knowing, so even an idle pool looks for one that hangs.
        self.wake_in(_LOOK_AGAIN_SECONDS if self._backlog else self._timeout)
        loaded = self._source, self._model, self._embed
        self._publish(PoolState(*loaded, self._error, self._queries, len(self._backlog)))

    def _look_at(self, lane: Lane) -> None:
        if (job := self._jobs.get(lane)) and job.outcome.done():
            self._finish(lane, job.outcome)
        job = self._jobs.get(lane)
        seconds_left = (job.most_seconds if job else self._timeout) - lane.seconds_in_call
        if seconds_left <= 0:
            self._abandon(lane)
        else:
            self.wake_in(min(seconds_left, self._timeout))

    def _run(
        self,
        lane: Lane,
        call: Callable[[], Any],
        then: Callable[[Future[Any]], None],
        most_seconds: float,
    ) -> None:
        def report(_outcome: Future[Any]) -> None:
            with suppress(LibraryError):  # the pool has stopped
                self._send_to_self(_Finished())

        job = self._jobs[lane] = _Job(lane.run(call), then, most_seconds)
        job.outcome.add_done_callback(report)

    def _finish(self, lane: Lane, outcome: Future[Any]) -> None:
        if job := self._jobs.pop(lane, None):
            job.then(outcome)

    def _abandon(self, lane: Lane) -> None:
        """A thread cannot be killed, so one that hangs is left behind. Its job then fails."""
        self._error, hung = _NO_ANSWER, lane.worker
        self._abandoned = [worker for worker in self._abandoned if worker.running]
        if len(self._abandoned) < _MOST_ABANDONED:
            self._abandoned.append(hung)
            lane.replace_worker()
        hung.fail_waiting(EmbedderError(_NO_ANSWER))

    def _load(self) -> None:
        lane = self._lanes[0]
        if self._model or self._loading or lane in self._jobs:
            return
        self._loading, self._tried_at = new_future(), time.monotonic()
        if self._source and self._embed:
            self._probe(self._source, self._embed)
        else:  # a download may take any time
            task = partial(calls.load, self._store, self._choice, self._take_over)
            self._run(lane, task, self._loaded, float("inf"))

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
        self._run(self._lanes[0], task, self._probed, self._timeout)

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
        self._backlog.fail_all(EmbedderError(self._error))
        self._end_loading()

    def _end_loading(self) -> None:
        loading, self._loading, self._take_over = self._loading, None, False
        self.on_timer()  # whoever waits must find the new state
        if loading:
            settle(loading)

    def _dispatch(self, now: float) -> None:
        backlog, (first, low_priority, pressing) = self._backlog, self._lanes
        if not (self._source and self._source.concurrent):
            if first not in self._jobs and self._queries.share_their_worker(now):
                self._start(first, backlog.next_slice())
            return
        is_pressing = backlog.is_awaited or self._queries.leave_a_processor(now)
        if pressing not in self._jobs and is_pressing:
            self._start(pressing, backlog.next_slice(_PARTS))
        if low_priority not in self._jobs:
            self._start(low_priority, backlog.next_slice(_PARTS))

    def _start(self, lane: Lane, taken: Slice | None) -> None:
        if not (taken and self._embed and self._model):
            return
        embed = partial(calls.cached, self._embed, self._model, self._cache, taken.texts)

        def call() -> tuple[list[bytes], int, float]:
            return *embed(stored=True), lane.seconds_in_call

        def then(outcome: Future[tuple[list[bytes], int, float]]) -> None:
            if error := outcome.exception():
                self._error = str(error)
                self.on_timer()  # whoever waits must find the new state
                settle(taken.order.reply, error=EmbedderError(self._error))
                return
            vectors, new, seconds = outcome.result()
            if new:
                self._error = None
                self._backlog.record_time(new, seconds)
            taken.finish(vectors)

        self._run(lane, call, then, self._timeout)

    def on_stop(self) -> None:
        self._model = None  # so that nothing more is handed out
        closed: Future[Any] = new_future()
        closed.set_exception(ClosedError("The library is closed."))
        self._backlog.fail_all(ClosedError("The library is closed."))
        for lane in self._lanes:
            lane.worker.stop()
            self._finish(lane, closed)
        super().on_stop()
        self._publish(PoolState())
        deadline = time.monotonic() + _CLOSE_SECONDS
        for lane in self._lanes:
            lane.worker.join(deadline - time.monotonic())
