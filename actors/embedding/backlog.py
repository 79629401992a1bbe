"""The stored texts that wait for the embedder.

A call of the model cannot be interrupted, so they are served in slices that are short beside a
query's timeout.
"""

import math
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from library_of_context.actors.base import settle

_MOST_GROWTH = 2  # a slice at most doubles, as one quick call may have been luck
_TINY_SECONDS = 1e-9  # in place of a time of zero
_LARGEST_SLICE = 64  # texts; this bounds how long one call holds a worker
_SLICE_SHARE = 8  # a slice may take one part in this many of a query's timeout
_OVERHEAD = 1.5  # if even the fastest call is slow, a slice may take this multiple of it


@dataclass
class Order:
    """Texts that one caller waits for."""

    texts: list[str]
    reply: Future[list[bytes]]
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


class Backlog:
    def __init__(self, query_seconds: float) -> None:
        self._slice_seconds = query_seconds / _SLICE_SHARE
        self._orders: deque[Order] = deque()
        self._slice_texts, self._fastest = 1, float("inf")

    def __len__(self) -> int:
        return len(self._orders)

    def add(self, order: Order) -> None:
        self._orders.append(order)

    def next_slice(self, parts: int = 1) -> Slice | None:
        """An order is served in at least that many parts, so that other workers can take some."""
        orders = self._orders
        while orders and orders[0].reply.done():  # one of its slices failed
            orders.popleft()
        if not orders:
            return None
        order = orders[0]
        most = min(self._slice_texts, math.ceil(len(order.texts) / parts))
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
        while self._orders:
            settle(self._orders.popleft().reply, error=error)
