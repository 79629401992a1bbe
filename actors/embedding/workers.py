"""The threads that run the model. Only the pool uses them, and gives each one call at a time."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from library_of_context.actors.base import Mailbox, Task, Worker, new_future
from library_of_context.model.errors import LibraryError

_NICENESS = 5  # only a little lower, as a worker holds the interpreter now and then


class EmbedWorker(Worker):
    pass


class LowPriorityEmbedWorker(Worker):
    def on_start(self) -> None:
        super().on_start()
        if sys.platform == "linux":  # elsewhere this would slow the whole process
            with suppress(OSError):
                os.nice(_NICENESS)


class Call(NamedTuple):
    outcome: Future[Any]
    then: Callable[[Future[Any]], None]  # the pool runs it once the outcome is known
    began: float
    most_seconds: float


@dataclass(eq=False)
class WorkerSlot:
    """A place in the pool. If its worker hangs, a new one takes it."""

    kind: type[Worker]
    timeout: float
    call: Call | None = None

    def __post_init__(self) -> None:
        self.worker = Mailbox(self.kind.start, self.timeout)  # it starts at its first call

    def begin(
        self, run: Callable[[], Any], then: Callable[[Future[Any]], None], most_seconds: float
    ) -> Future[Any]:
        try:
            outcome = self.worker.send(Task(run))
        except LibraryError as error:  # its thread cannot start
            (outcome := new_future()).set_exception(error)
        self.call = Call(outcome, then, time.monotonic(), most_seconds)
        return outcome

    def replace_worker(self) -> None:
        self.worker.stop()
        self.worker = Mailbox(self.kind.start, self.timeout)
