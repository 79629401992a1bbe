"""Write a call once, as a coroutine, and get its blocking form from that.

Such a coroutine awaits nothing but `perform` and `off_the_loop`. In the blocking form those two do
their work on the spot, so the coroutine never suspends, and needs no event loop.
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.counting import Counter

P = ParamSpec("P")
T = TypeVar("T")
_is_blocking = ContextVar("is_blocking", default=False)


async def perform(runtime: Runtime, op: ops.Op[T], count: Counter | None = None) -> T:
    """`count` is a caller's own tokenizer."""
    return runtime.call(op, count) if _is_blocking.get() else await runtime.acall(op, count)


async def off_the_loop(work: Callable[[], T]) -> T:
    """For work that takes long, such as reading a file."""
    return work() if _is_blocking.get() else await asyncio.to_thread(work)


def blocking(awaitable: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """`aprepare` gives `prepare`."""

    @functools.wraps(awaitable)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        coroutine, token = awaitable(*args, **kwargs), _is_blocking.set(True)
        try:
            coroutine.send(None)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            _is_blocking.reset(token)
        raise AssertionError(f"{awaitable.__name__} awaits something that cannot block.")

    method.__name__ = awaitable.__name__.replace("a", "", 1)
    method.__qualname__ = awaitable.__qualname__.removesuffix(awaitable.__name__) + method.__name__
    return method
