"""The process's one writer. It commits whatever is waiting in one transaction.

Writes that arrive while a commit lasts make up the next batch, so many threads share one flush to
the disk. A deferred write has no caller waiting, and is held briefly in the hope of sharing the
next batch. The writer never waits for another actor, so no cycle of waits can pass through it.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from library_of_context.actors.base import Actor, Letter, Mailbox, Message, failure, settle, wait
from library_of_context.core.errors import DeadlineError
from library_of_context.store.protocol import Store
from library_of_context.store.writes import Write

T = TypeVar("T")
_BATCH = 256  # writes; other processes wait while one transaction lasts
_DEFERRED_SECONDS = 0.01  # the next write of a busy thread comes within this
# A caller that went straight on would keep the interpreter, which the writer needs between its
# statements. A turn's statements take well under this time.
_HEAD_START_SECONDS = 0.003
_QUIET_SECONDS = 1  # then the database's log is emptied
_SCRUB_SECONDS = 30  # how long an erasure waits for readers to let go of the database's log
_SCRUB_PAUSE_SECONDS = 0.1  # between its attempts


@dataclass(frozen=True)
class _Commit(Message[T], Generic[T]):
    write: Write[T]
    durable: bool
    deferred: bool = False
    at_the_disk: threading.Event | None = None  # set when the store begins to wait


class _Drain(Message[None]):
    """Its reply follows the commit of every earlier write."""


class _Scrub(Message[bool]):
    pass


class _Compact(Message[None]):
    pass


class Writer(Actor):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._last_write = 0.0
        self._batch: list[Letter] = []

    def receive(self, letter: Letter) -> None:
        if not isinstance(letter.message, _Commit):
            self._commit()
            super().receive(letter)
            return
        self._batch.append(letter)
        awaited = not all(each.message.deferred for each in self._batch)
        if len(self._batch) == _BATCH or (awaited and self.actor_inbox.empty()):
            self._commit()
        else:
            self.wake_in(_DEFERRED_SECONDS)

    def handle(self, message: _Drain | _Scrub | _Compact) -> bool | None:
        if isinstance(message, _Compact):
            self._store.compact()
        return self._store.scrub() if isinstance(message, _Scrub) else None

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        durable = any(letter.message.durable for letter in batch)

        def on_wait() -> None:
            for at_the_disk in filter(None, (letter.message.at_the_disk for letter in batch)):
                at_the_disk.set()

        try:
            writes = [letter.message.write for letter in batch]
            outcomes = self._store.commit(writes, durable=durable, on_wait=on_wait)
        except BaseException as error:
            outcomes = [failure(error, "Writer")] * len(batch)
        for letter, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                settle(letter.reply, error=failure(outcome, "Writer"))
            else:
                settle(letter.reply, outcome)
        self._last_write = time.monotonic()
        self.cancel_timer()  # or it would cut short the wait of the next deferred write
        self.wake_in(_QUIET_SECONDS)

    def on_timer(self) -> None:
        self._commit()
        quiet = time.monotonic() - self._last_write >= _QUIET_SECONDS
        if not (quiet and self._store.scrub()):
            self.wake_in(_QUIET_SECONDS)

    def reset(self) -> None:
        self._commit()


class Writes:
    """How the other actors reach the writer."""

    def __init__(self, store: Store, timeout: float) -> None:
        self.mailbox, self._timeout = Mailbox(partial(Writer.start, store), timeout), timeout

    def commit(self, write: Write[T], *, durable: bool = True) -> T:
        """What can be rebuilt need not be `durable`: it reaches the disk with the next that is."""
        return self.mailbox.ask(_Commit(write, durable))

    def start(self, write: Write[T]) -> Callable[[], T]:
        """Start a durable commit, and return the function that waits for it."""
        at_the_disk = threading.Event()
        reply = self.mailbox.send(_Commit(write, durable=True, at_the_disk=at_the_disk))
        at_the_disk.wait(_HEAD_START_SECONDS)
        return partial(wait, reply, self._timeout)

    def defer(self, write: Write[Any]) -> None:
        """For a write whose result is not needed. It shares the next write's transaction."""
        self.mailbox.send(_Commit(write, durable=False, deferred=True))

    def drain(self) -> None:
        """Wait for what was deferred."""
        if self.mailbox.depth:
            self.mailbox.ask(_Drain())

    def compact(self) -> None:
        self.mailbox.ask(_Compact())

    def scrub(self) -> None:
        """After an erasure. Other writes go on between the attempts."""
        deadline = time.monotonic() + _SCRUB_SECONDS
        while not self.mailbox.ask(_Scrub()):
            if time.monotonic() > deadline:
                raise DeadlineError(
                    "The text is erased, but a long reader such as a backup keeps it in the WAL. "
                    "Repeat the call when that has ended."
                )
            time.sleep(_SCRUB_PAUSE_SECONDS)
