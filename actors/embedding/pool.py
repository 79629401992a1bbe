"""The actor that owns the model, its queue and its workers. It never waits for any of them.

An embedder that takes one call at a time has one worker. Any other has three: one for queries,
one for the backlog at a low priority, and a second for the backlog when that is pressing.
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from library_of_context.actors.base import Actor, Mailbox, Message, Task, Worker, new_future, settle
from library_of_context.actors.embedding import calls
from library_of_context.actors.embedding.calls import Adopt, Model, OtherModelError
from library_of_context.actors.embedding.queue import Order, Queue, Slice
from library_of_context.actors.log import log
from library_of_context.core.errors import BusyError, ClosedError, EmbedderError, LibraryError
from library_of_context.core.limits import RuntimeSettings
from library_of_context.search.cache import VectorCache
from library_of_context.search.embedders import Embed, EmbedderSpec

_RELOAD_SECONDS = 30  # between attempts to load a model that has failed
_MOST_ABANDONED = 8  # workers stuck in a call that never returned
_NICENESS = 5  # only a little lower, as a worker holds the interpreter now and then
_LOOK_AGAIN_SECONDS = 0.05  # between looks at a backlog that queries are holding up
_PARTS = 4  # of an order of the backlog, so that a second worker can join in at any time
_CLOSE_SECONDS = 2  # a worker may be downloading, or hung, and holds nothing of ours


class PoolState(NamedTuple):
    """What the pool tells the other actors."""

    model: Model | None = None
    loaded: bool = False  # it may still be failing
    error: str | None = None
    last_call: tuple[float, Future[Any]] | None = None  # of the worker for queries, and its start
    waiting: int = 0


class Load(Message[None]):
    """Load the model, unless it is loaded or failed a moment ago. The reply follows the attempt."""


class Displace(Message[None]):
    """Another process has made another model the store's."""


class Hurry(Message[None]):
    """Someone has begun to wait for the backlog."""


@dataclass(frozen=True)
class Submit(Message[None]):
    order: Order


class _Finished(Message[None]):
    """A worker's call has ended."""


class EmbedWorker(Worker):
    pass


class LowPriorityEmbedWorker(Worker):
    def on_start(self) -> None:
        super().on_start()
        if sys.platform == "linux":  # elsewhere this would slow the whole process
            with suppress(OSError):
                os.nice(_NICENESS)


@dataclass(eq=False)
class _Lane:
    kind: type[Worker]
    worker: Mailbox
    outcome: Future[Any] | None = None  # of the call that it is in
    then: Callable[[Future[Any]], None] | None = None
    started: float = 0.0
    deadline: float = 0.0
    # Whether its worker must tell the pool when a call ends well. The pool only ever sets this
    # before it looks at `outcome`, so one of the two always sees that the call has ended.
    reports: bool = True


class EmbedderPool(Actor):
    def __init__(
        self,
        source: EmbedderSpec,
        cache: VectorCache,
        adopt: Adopt,
        settings: RuntimeSettings,
        publish: Callable[[PoolState], None],
        send_to_self: Callable[[Message[None]], object],
        take_over: bool,
    ) -> None:
        super().__init__()
        self._source, self._cache, self._adopt, self._take_over = source, cache, adopt, take_over
        self._publish, self._send_to_self = publish, send_to_self
        self._timeout = settings.embed_timeout_seconds
        self._queue = Queue(settings.max_waiting_requests, settings.query_timeout_seconds)
        kinds = (
            (EmbedWorker, LowPriorityEmbedWorker, EmbedWorker)
            if source.concurrent
            else (EmbedWorker,)
        )
        self._lanes = [_Lane(kind, Mailbox(kind.start, self._timeout)) for kind in kinds]
        self._abandoned: list[Mailbox] = []
        self._embed: Embed | None = None
        self._model: Model | None = None
        self._error: str | None = None
        self._loading: Future[None] | None = None
        self._tried_at = float("-inf")
        self._backlogs_turn = False

    def handle(self, message: Load | Displace | Hurry | Submit | _Finished) -> Future[None] | None:
        match message:
            case Load() if time.monotonic() - self._tried_at > _RELOAD_SECONDS:
                self._load()
            case Displace():
                self._take_over, self._tried_at = False, float("-inf")
                self._give_up(OtherModelError())
                self._load()  # in case the other model gives way
            case Hurry():
                self._queue.hurry()
            case Submit(order):
                self._submit(order)
        self.on_timer()
        return self._loading if isinstance(message, Load) else None

    def on_timer(self) -> None:
        now = time.monotonic()
        for lane in self._lanes:
            if lane.outcome and lane.outcome.done():
                self._finish(lane, lane.outcome)
            elif lane.outcome and now > lane.deadline:
                self._abandon(lane)
        if self._model:
            self._dispatch(now)
        if self._queue:
            self.wake_in(_LOOK_AGAIN_SECONDS)
        elif deadlines := [lane.deadline for lane in self._lanes if lane.outcome]:
            self.wake_in(min(min(deadlines) - now, self._timeout))
        first = self._lanes[0]
        last_call = (first.started, first.outcome) if first.outcome and self._model else None
        loaded = self._embed is not None
        self._publish(PoolState(self._model, loaded, self._error, last_call, len(self._queue)))

    def _run(
        self,
        lane: _Lane,
        task: Callable[[], Any],
        then: Callable[[Future[Any]], None],
        limit: float,
        *,
        reports: bool = True,
    ) -> None:
        def report(outcome: Future[Any]) -> None:
            if lane.reports or outcome.exception():
                with suppress(LibraryError):  # the pool has stopped
                    self._send_to_self(_Finished())

        lane.started = time.monotonic()
        lane.then, lane.deadline, lane.reports = then, lane.started + limit, reports
        try:
            lane.outcome = lane.worker.send(Task(task))
        except BusyError as error:  # its thread cannot start
            lane.outcome = new_future()
            lane.outcome.set_exception(error)
        lane.outcome.add_done_callback(report)

    def _finish(self, lane: _Lane, outcome: Future[Any]) -> None:
        then, lane.outcome, lane.then = lane.then, None, None
        if then:
            then(outcome)

    def _abandon(self, lane: _Lane) -> None:
        """A thread cannot be killed, so one that hangs is left behind."""
        self._abandoned = [worker for worker in self._abandoned if worker.running]
        late: Future[Any] = new_future()
        late.set_exception(EmbedderError("The embedder did not answer in time."))
        if len(self._abandoned) < _MOST_ABANDONED:
            lane.worker.stop()
            self._abandoned.append(lane.worker)
            lane.worker = Mailbox(lane.kind.start, self._timeout)
        self._finish(lane, late)

    def _load(self) -> None:
        lane = self._lanes[-1]
        if self._model or self._loading or lane.outcome:
            return
        self._loading, self._tried_at = new_future(), time.monotonic()
        if self._embed:
            self._probe(self._embed)
        else:  # a download may take any time
            self._run(lane, partial(calls.load, self._source), self._loaded, float("inf"))

    def _loaded(self, outcome: Future[Embed]) -> None:
        if error := outcome.exception():
            if not isinstance(error, ClosedError):
                log().warning("embedder_unavailable")
            self._give_up(error)
        else:
            self._probe(outcome.result())

    def _probe(self, embed: Embed) -> None:
        self._embed = embed
        task = partial(self._adopt, self._source, embed, self._take_over)
        self._run(self._lanes[-1], task, self._probed, self._timeout)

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
        self._queue.fail_all(EmbedderError(self._error))
        self._end_loading()

    def _end_loading(self) -> None:
        loading, self._loading = self._loading, None
        self.on_timer()  # whoever waits must find the new state
        if loading:
            settle(loading)

    def _submit(self, order: Order) -> None:
        try:
            self._queue.add(order, time.monotonic())
        except LibraryError as error:
            settle(order.reply, error=error)
        self._lanes[0].reports |= self._first_lane_is_wanted
        self._load()

    @property
    def _first_lane_is_wanted(self) -> bool:
        return bool(self._queue) if len(self._lanes) == 1 else self._queue.has_queries

    def _dispatch(self, now: float) -> None:
        queue = self._queue
        first, *others = self._lanes
        if not others:
            if not first.outcome:
                self._backlogs_turn = queue.rush_has_lasted(now) and not self._backlogs_turn
                overdue = queue.next_of_backlog() if self._backlogs_turn else None
                self._start(first, overdue or queue.next_query(now) or queue.next_of_backlog())
            return
        if not first.outcome:
            self._start(first, queue.next_query(now))
        low_priority, pressing = others
        if not pressing.outcome and queue.backlog_is_pressing(now):
            self._start(pressing, queue.next_of_backlog(_PARTS))
        if not low_priority.outcome:
            self._start(low_priority, queue.next_of_backlog(_PARTS))

    def _start(self, lane: _Lane, taken: Slice | None) -> None:
        if not (taken and self._embed and self._model):
            return
        order = taken.order
        is_query = order.deadline is not None
        is_whole = len(taken.texts) == len(order.texts)
        call = partial(calls.cached, self._embed, self._model, self._cache, taken.texts)

        def task() -> tuple[list[bytes], int]:
            vectors, new = call(stored=not is_query)
            if is_whole:
                settle(order.reply, vectors)  # directly, so a turn waits for no mailbox
            return vectors, new

        def then(outcome: Future[tuple[list[bytes], int]]) -> None:
            if error := outcome.exception():
                self._error = str(error)
                self.on_timer()  # whoever waits must find the new state
                settle(order.reply, error=EmbedderError(self._error))
                return
            vectors, new = outcome.result()
            if new:
                self._error = None
                if not is_query:
                    self._queue.record_time(new, time.monotonic() - lane.started)
            taken.finish(vectors)

        # A query's worker answers it, and waking the pool just then would slow that turn.
        is_all_done = is_query and is_whole and not (self._error or self._first_lane_is_wanted)
        self._run(lane, task, then, self._timeout, reports=not is_all_done)

    def on_stop(self) -> None:
        self._model = None  # so that nothing more is handed out
        closed: Future[Any] = new_future()
        closed.set_exception(ClosedError("The library is closed."))
        self._queue.fail_all(ClosedError("The library is closed."))
        for lane in self._lanes:
            lane.worker.stop()
            self._finish(lane, closed)
        super().on_stop()
        self._publish(PoolState())
        deadline = time.monotonic() + _CLOSE_SECONDS
        for lane in self._lanes:
            lane.worker.join(deadline - time.monotonic())
