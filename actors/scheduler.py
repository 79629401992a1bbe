"""One actor for what runs by the clock: waits for indexing, and upkeep."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from library_of_context.actors.base import Actor, Message, failure, new_future, settle

# A wait is polled quickly at first, and then at a share of the time that it has taken so far.
_POLL_SECONDS, _SLOWEST_POLL_SECONDS, _POLL_SHARE = 0.005, 0.1, 1 / 20
_FIRST_CHORES_SECONDS = 0.1  # the actors that the chores look at are made first


@dataclass(frozen=True)
class Until(Message[bool]):
    """Ask `outlook` again and again until it is not None. The reply is False if time runs out."""

    outlook: Callable[[], bool | None]
    seconds: float


class Tick(Message[None]):
    """A wait may be over."""


class Scheduler(Actor):
    def __init__(self, chores: Callable[[], float]) -> None:
        """`chores` does what is due, and says in how many seconds there will be more."""
        super().__init__()
        self._chores, self._chores_at = chores, 0.0
        self._waits: list[tuple[Until, float, Future[bool]]] = []
        self.wake_in(_FIRST_CHORES_SECONDS)

    def handle(self, message: Until | Tick) -> Future[bool] | None:
        self.wake_in(0)
        if isinstance(message, Tick):
            return None
        self._waits.append((message, time.monotonic(), reply := new_future()))
        return reply

    def on_timer(self) -> None:
        now = time.monotonic()
        for until, since, reply in self._waits:
            try:
                outlook = until.outlook()
            except Exception as error:
                settle(reply, error=failure(error, "Scheduler"))
                continue
            if outlook is None and now < since + until.seconds:
                self.wake_in(
                    min(_SLOWEST_POLL_SECONDS, _POLL_SECONDS + _POLL_SHARE * (now - since))
                )
            else:
                settle(reply, bool(outlook))
        self._waits = [
            (until, since, reply) for until, since, reply in self._waits if not reply.done()
        ]
        if now >= self._chores_at:
            self._chores_at = now + self._chores()
        self.wake_in(self._chores_at - now)

    def on_stop(self) -> None:
        super().on_stop()
        for _, _, reply in self._waits:
            settle(reply, False)
