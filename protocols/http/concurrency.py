"""Let operations into the runtime a few at a time, in the order that they came.

Dozens of busy actors only contend for the GIL, and starve the event loop and the embedder.
"""

import asyncio
from typing import TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.errors import BusyError

R = TypeVar("R")
_AT_ONCE = 8  # enough that their writes share a commit
_SLOW_SECONDS = 0.25  # then an operation gives up its place, so that slow ones hold nobody back


class ConcurrencyLimit:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._places, self._queued = runtime, asyncio.Semaphore(_AT_ONCE), 0

    async def __call__(self, op: ops.Op[R], /) -> R:
        if self._queued >= self._runtime.settings.max_waiting_requests:
            raise BusyError("Too many requests are waiting already. Try again in a moment.")
        self._queued += 1
        try:
            await self._places.acquire()
        finally:
            self._queued -= 1
        held = [self._places]

        def leave() -> None:
            if held:
                held.pop().release()

        timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, leave)
        try:
            return await self._runtime.acall(op)
        finally:
            timer.cancel()
            leave()
