"""The queries that are with the embedder, and the room that they leave for the backlog.

A caller hands its query straight to the worker, and not through the pool.
While queries queue up, which is called a rush here, the backlog gets only what they leave. If a
rush lasts, it competes with them, or recall would go stale.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from library_of_context.actors.embedding.lane import Lane

_RUSH_SECONDS = 0.25  # queries that queued up this recently make a rush
_BURST_SECONDS = 30  # after a rush this long, the backlog competes with the queries
# A caller that went straight on would keep the interpreter, which the worker needs to start the
# model. An idle worker wakes well within this time.
_HEAD_START_SECONDS = 0.001


class Queries:
    """Any thread may use it."""

    def __init__(self, lane: Lane, most: int) -> None:
        self.lane, self._most = lane, most
        self._lock = threading.Lock()
        self._unanswered: set[Future[list[bytes]]] = set()
        self._asked_at = self._rushed_at = self._rush_began = float("-inf")

    @property
    def waiting(self) -> int:
        """Behind the one that is being served."""
        return max(0, len(self._unanswered) - 1)

    def start(self, call: Callable[[], list[bytes]], now: float) -> Future[list[bytes]] | None:
        """None if too many are waiting."""
        begun = threading.Event()

        def begin() -> list[bytes]:
            begun.set()
            return call()

        with self._lock:
            if self.waiting >= self._most:
                return None
            if self.waiting:
                if not self._in_rush(now):
                    self._rush_began = now
                self._rushed_at = now
            self._asked_at = now
            is_first = not self._unanswered
            self._unanswered.add(reply := self.lane.run(begin))
        reply.add_done_callback(self._unanswered.discard)
        if is_first:
            begun.wait(_HEAD_START_SECONDS)
        return reply

    def _in_rush(self, now: float) -> bool:
        return now - self._rushed_at < _RUSH_SECONDS

    def _rush_has_lasted(self, now: float) -> bool:
        return self._in_rush(now) and now - self._rush_began >= _BURST_SECONDS

    def leave_a_processor(self, now: float) -> bool:
        """Whether the backlog may take a whole one: nobody asks, or it can wait no longer."""
        return now - self._asked_at > _RUSH_SECONDS or self._rush_has_lasted(now)

    def share_their_worker(self, now: float) -> bool:
        """Whether a slice of the backlog may queue behind them."""
        return not (self._unanswered and self._in_rush(now)) or self._rush_has_lasted(now)
