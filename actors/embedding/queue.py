"""What waits for the embedder, and the order in which it is served.

Queries go first. A call of the model cannot be interrupted, so the backlog is served in slices
that are short beside a query's timeout. While queries queue up, which is called a rush here, the
backlog gets only what they leave. If a rush lasts, it competes with them, or recall would go stale.
"""

import math
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from library_of_context.actors.base import settle
from library_of_context.core.errors import BusyError, DeadlineError

_MOST_GROWTH = 2  # a slice at most doubles, as one quick call may have been luck
_TINY_SECONDS = 1e-9  # in place of a time of zero
_RUSH_SECONDS = 0.25  # queries that queued up this recently make a rush
_BURST_SECONDS = 30  # after a rush this long, the backlog competes with the queries
_LARGEST_SLICE = 64  # texts; this bounds how long one call holds a worker
_SLICE_SHARE = 8  # a slice may take one part in this many of a query's timeout
_OVERHEAD = 1.5  # if even the fastest call is slow, a slice may take this multiple of it


@dataclass
class Order:
    """Texts that one caller waits for."""

    texts: list[str]
    reply: Future[list[bytes]]
    deadline: float | None  # only a query has one
    awaited: bool = False  # someone is waiting for this part of the backlog
    handed_out: int = 0
    vectors: dict[int, list[bytes]] = field(default_factory=dict)  # by each slice's start


class Slice(NamedTuple):
    order: Order
    start: int
    texts: list[str]

    def finish(self, vectors: list[bytes]) -> None:
        done = self.order.vectors
        done[self.start] = vectors
        if sum(map(len, done.values())) == len(self.order.texts):
            settle(self.order.reply, [vector for at in sorted(done) for vector in done[at]])


class Queue:
    def __init__(self, most: int, query_seconds: float) -> None:
        self._most, self._slice_seconds = most, query_seconds / _SLICE_SHARE
        self._queries: deque[Order] = deque()
        self._backlog: deque[Order] = deque()
        self._slice_texts, self._fastest = 1, float("inf")
        self._asked_at = self._rushed_at = self._rush_began = float("-inf")

    def __len__(self) -> int:
        return len(self._queries) + len(self._backlog)

    @property
    def has_queries(self) -> bool:
        return bool(self._queries)

    def add(self, order: Order, now: float) -> None:
        if order.deadline is None:
            self._backlog.append(order)
            return
        if len(self._queries) >= self._most:
            raise BusyError("Too many queries are waiting for the embedder.")
        if self._queries:
            if not self._in_rush(now):
                self._rush_began = now
            self._rushed_at = now
        self._asked_at = now
        self._queries.append(order)

    def hurry(self) -> None:
        """Someone has begun to wait for the backlog, so it is pressing until the next query."""
        self._asked_at = float("-inf")

    def _in_rush(self, now: float) -> bool:
        return now - self._rushed_at < _RUSH_SECONDS

    def rush_has_lasted(self, now: float) -> bool:
        return self._in_rush(now) and now - self._rush_began >= _BURST_SECONDS

    def backlog_is_pressing(self, now: float) -> bool:
        """Whether it may take a whole processor: nobody asks, or it can wait no longer."""
        quiet = now - self._asked_at > _RUSH_SECONDS
        return quiet or self.rush_has_lasted(now) or any(o.awaited for o in self._backlog)

    def next_query(self, now: float) -> Slice | None:
        while self._queries and (self._queries[0].deadline or 0) < now:
            settle(self._queries.popleft().reply, error=DeadlineError("The embedder is behind."))
        return self._take(self._queries, _LARGEST_SLICE)

    def next_of_backlog(self, parts: int = 1) -> Slice | None:
        """An order is served in at least that many parts, so that other workers can take some."""
        return self._take(self._backlog, self._slice_texts, parts)

    @staticmethod
    def _take(orders: deque[Order], most: int, parts: int = 1) -> Slice | None:
        while orders and orders[0].reply.done():  # one of its slices failed
            orders.popleft()
        if not orders:
            return None
        order = orders[0]
        most = min(most, math.ceil(len(order.texts) / parts))
        taken = Slice(order, order.handed_out, order.texts[order.handed_out :][:most])
        order.handed_out += len(taken.texts)
        if order.handed_out == len(order.texts):
            orders.popleft()
        return taken

    def record_time(self, texts: int, seconds: float) -> None:
        """Size the next slices by how long the model took for this many texts."""
        self._fastest = min(self._fastest, seconds)
        allowed = max(self._slice_seconds, _OVERHEAD * self._fastest)
        if seconds > allowed:
            self._slice_texts = max(1, min(self._slice_texts, int(texts * allowed / seconds)))
        elif texts >= self._slice_texts:
            growth = min(_MOST_GROWTH, allowed / max(seconds, _TINY_SECONDS))
            grown = max(texts + 1, int(texts * growth))
            self._slice_texts = min(grown, _LARGEST_SLICE)

    def fail_all(self, error: Exception) -> None:
        while self._queries or self._backlog:
            settle((self._queries or self._backlog).popleft().reply, error=error)
