"""Write a call once, and get both its blocking and its awaitable form.

A method returns a `Call`, which only describes the work. `blocking` makes it a method that does
the work, and `awaitable` makes the twin of such a method.
"""

import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.counting import Counter

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


@dataclass(frozen=True)
class Call(Generic[R]):
    runtime: Runtime
    op: ops.Op[Any]
    count: Counter | None  # a caller's own tokenizer
    finish: Callable[[Any], R]

    def then(self, finish: Callable[[R], T]) -> "Call[T]":
        """The same call, with its result passed through `finish`."""
        return Call(self.runtime, self.op, self.count, lambda reply: finish(self.finish(reply)))

    def run(self) -> R:
        return self.finish(self.runtime.call(self.op, self.count))

    async def arun(self) -> R:
        return self.finish(await self.runtime.acall(self.op, self.count))


def blocking(describe: Callable[P, Call[T]]) -> Callable[P, T]:
    @functools.wraps(describe)
    def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return describe(*args, **kwargs).run()

    return method


def awaitable(twin: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """`twin` comes from `blocking`."""
    describe: Callable[P, Call[T]] = inspect.unwrap(twin)

    @functools.wraps(describe)
    async def method(*args: P.args, **kwargs: P.kwargs) -> T:
        return await describe(*args, **kwargs).arun()

    return method
