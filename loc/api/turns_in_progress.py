"""One model call for each turn in a process, however often it is submitted at once.

This is the pattern known as single flight. The first caller registers a future under the turn's
name, and the others wait for it before they go on.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import AsyncIterator, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, contextmanager

from library_of_context.model.limits import REPLY_SECONDS

_LEFT_SECONDS = 1.0  # a stream whose reader takes no piece for so long may never be read again
_LOOK_SECONDS = _LEFT_SECONDS / 4


class Attempt:
    def __init__(self, turn: Hashable) -> None:
        self._key, self.thread = (os.getpid(), turn), threading.get_ident()
        self._began, self._paused_at = time.monotonic(), math.inf
        self.waited = False  # for another attempt
        self.over: Future[None] = Future()
        self.over.set_running_or_notify_cancel()  # a waiter that gives up cannot cancel it

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While a stream waits for its reader."""
        self._paused_at = time.monotonic()
        yield
        self._paused_at = math.inf

    def ahead(self) -> "Attempt | None":
        """The attempt to wait for. If there is none, this one is now under way."""
        other, now = _under_way.setdefault(self._key, self), time.monotonic()
        if other is self:
            return None
        if now - other._paused_at > _LEFT_SECONDS or now - self._began > REPLY_SECONDS:
            _under_way[self._key] = self
            return None
        return other

    def end(self) -> None:
        if _under_way.get(self._key) is self:
            _under_way.pop(self._key, None)
        self.over.set_result(None)


_under_way: dict[Hashable, Attempt] = {}


@contextmanager
def alone(turn: Hashable) -> Iterator[Attempt]:
    """Wait for another attempt at the same turn to end."""
    mine = Attempt(turn)
    # An attempt on this same thread cannot go on while we wait.
    while (ahead := mine.ahead()) and ahead.thread != mine.thread:
        mine.waited = True
        wait([ahead.over], _LOOK_SECONDS)
    try:
        yield mine
    finally:
        mine.end()


@asynccontextmanager
async def alone_async(turn: Hashable) -> AsyncIterator[Attempt]:
    mine = Attempt(turn)
    while ahead := mine.ahead():
        mine.waited = True
        await asyncio.wait([asyncio.wrap_future(ahead.over)], timeout=_LOOK_SECONDS)
    try:
        yield mine
    finally:
        mine.end()
