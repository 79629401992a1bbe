"""A worker that runs the model, and its place in the pool, which a new one takes if it hangs."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from library_of_context.actors.base import Mailbox, Task, Worker, new_future
from library_of_context.model.errors import LibraryError

T = TypeVar("T")
_NICENESS = 5  # only a little lower, as a worker holds the interpreter now and then


class EmbedWorker(Worker):
    pass


class LowPriorityEmbedWorker(Worker):
    def on_start(self) -> None:
        super().on_start()
        if sys.platform == "linux":  # elsewhere this would slow the whole process
            with suppress(OSError):
                os.nice(_NICENESS)


class _TimedMailbox(Mailbox):
    call_began: float | None = None  # only its worker sets this


class Lane:
    """Any thread may `run` a call. Calls are served in order."""

    def __init__(self, kind: type[Worker], timeout: float) -> None:
        self._kind, self._timeout = kind, timeout
        self.worker = _TimedMailbox(kind.start, timeout)

    @property
    def seconds_in_call(self) -> float:
        began = self.worker.call_began
        return 0 if began is None else time.monotonic() - began

    def run(self, call: Callable[[], T]) -> Future[T]:
        worker = self.worker

        def timed() -> T:
            worker.call_began = time.monotonic()
            try:
                return call()
            finally:
                worker.call_began = None

        try:
            return worker.send(Task(timed))
        except LibraryError as error:  # its thread cannot start, or it has just been stopped
            failed = new_future()
            failed.set_exception(error)
            return failed

    def replace_worker(self) -> None:
        old, self.worker = self.worker, _TimedMailbox(self._kind.start, self._timeout)
        old.stop()
