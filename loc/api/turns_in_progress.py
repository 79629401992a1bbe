"""One model call for each turn in a process, however often it is submitted at once.

This is the pattern known as single flight. The first caller registers a future under the turn's
name, and the others wait for it before they go on.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, contextmanager

_PATIENCE_SECONDS = 600  # as long as providers' SDKs wait for a reply


class _Turn:
    def __init__(self, turn: Hashable) -> None:
        self._key, self.thread = (os.getpid(), turn), threading.get_ident()
        self.over: Future[None] = Future()
        self.over.set_running_or_notify_cancel()  # a waiter that gives up cannot cancel it

    def other(self) -> "_Turn | None":
        """The call that is ahead of this one. If there is none, this one is now under way."""
        ahead = _under_way.setdefault(self._key, self)
        return None if ahead is self else ahead

    def end(self) -> None:
        if _under_way.get(self._key) is self:
            del _under_way[self._key]
        self.over.set_result(None)


_under_way: dict[Hashable, _Turn] = {}


@contextmanager
def alone(turn: Hashable) -> Iterator[bool]:
    """Wait for another call on the same turn to end. Gives whether there was one."""
    mine, waited = _Turn(turn), False
    # A stream that this thread has left half read would never end while we wait.
    while (ahead := mine.other()) and ahead.thread != mine.thread:
        waited = True
        if wait([ahead.over], _PATIENCE_SECONDS).not_done:
            break
    try:
        yield waited
    finally:
        mine.end()


@asynccontextmanager
async def alone_async(turn: Hashable) -> AsyncIterator[bool]:
    mine, waited = _Turn(turn), False
    while ahead := mine.other():
        waited = True
        _, unfinished = await asyncio.wait(
            [asyncio.wrap_future(ahead.over)], timeout=_PATIENCE_SECONDS
        )
        if unfinished:
            break
    try:
        yield waited
    finally:
        mine.end()
