"""The process's one writer. It commits whatever is waiting in one transaction.

Writes that arrive while a commit lasts make up the next batch, so many threads share one flush to
the disk. The writer never waits for another actor, so no cycle of waits can pass through it.
"""

import time
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from library_of_context.actors.base import Actor, Letter, Mailbox, Message, failure, settle
from library_of_context.model.errors import DeadlineError
from library_of_context.store.store import Store
from library_of_context.store.writes import Write

T = TypeVar("T")
_BATCH = 256  # writes; other processes wait while one transaction lasts
_QUIET_SECONDS = 1  # then the database's log is emptied
_SCRUB_SECONDS = 30  # how long an erasure waits for readers to let go of the database's log
_SCRUB_PAUSE_SECONDS = 0.1  # between its attempts


@dataclass(frozen=True)
class _Commit(Message[T], Generic[T]):
    write: Write[T]
    durable: bool


class _Scrub(Message[bool]):
    pass


class _Compact(Message[None]):
    pass


class Writer(Actor):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._batch: list[Letter] = []

    def receive(self, letter: Letter) -> None:
        if not isinstance(letter.message, _Commit):
            self._commit()
            super().receive(letter)
            return
        self._batch.append(letter)
        if len(self._batch) == _BATCH or self.actor_inbox.empty():
            self._commit()

    def handle(self, message: _Scrub | _Compact) -> bool | None:
        if isinstance(message, _Scrub):
            return self._store.scrub()
        self._store.compact()
        return None

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        durable = any(letter.message.durable for letter in batch)
        try:
            outcomes = self._store.commit([each.message.write for each in batch], durable=durable)
        except BaseException as error:
            outcomes = [failure(error, "Writer")] * len(batch)
        for letter, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, Exception):
                settle(letter.reply, error=failure(outcome, "Writer"))
            else:
                settle(letter.reply, outcome)
        self.cancel_timer()
        self.wake_in(_QUIET_SECONDS)

    def on_timer(self) -> None:
        if not self._store.scrub():
            self.wake_in(_QUIET_SECONDS)

    def reset(self) -> None:
        self._commit()


class Writes:
    """How the other actors reach the writer."""

    def __init__(self, store: Store, timeout: float) -> None:
        self.mailbox = Mailbox(partial(Writer.start, store), timeout)

    def commit(self, write: Write[T], *, durable: bool = True) -> T:
        """What can be rebuilt need not be `durable`: it reaches the disk with the next that is."""
        return self.mailbox.ask(_Commit(write, durable))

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
