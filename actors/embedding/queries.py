"""The queries that are with the embedder, and the room that they leave for the backlog.

A caller hands its query straight to the worker, which spares each turn two switches of thread.
While queries queue up, which is called a rush here, the backlog gets only what they leave. If a
rush lasts, it competes with them, or recall would go stale.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from library_of_context.actors.embedding.lane import Lane

_RUSH_SECONDS = 0.25  # queries that queued up this recently make a rush
_BURST_SECONDS = 30  # after a rush this long, the backlog competes with the queries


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
        with self._lock:
            if self.waiting >= self._most:
                return None
            if self.waiting:
                if not self._in_rush(now):
                    self._rush_began = now
                self._rushed_at = now
            self._asked_at = now
            self._unanswered.add(reply := self.lane.run(call))
        reply.add_done_callback(self._unanswered.discard)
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
