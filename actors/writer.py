"""The only connection that writes. It commits whatever is waiting in one transaction."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from library_of_context.actors.base import Actor, Letter, Mailbox, Message, failure, settle
from library_of_context.core.errors import DeadlineError
from library_of_context.store.database import Db, explained, open_for_writing, truncate_wal
from library_of_context.store.locks import DATABASE_IN_USE, WAL_INDEX_IN_USE, LockFile

T = TypeVar("T")
_BATCH = 256
_LOCK_SECONDS = 5
_LINGER_SECONDS = 0.01
_QUIET_SECONDS = 1  # then the WAL is emptied


@dataclass(frozen=True)
class Write(Message[T], Generic[T]):
    """Run `change` in a transaction. The reply comes after the commit.

    What can be rebuilt need not be `durable`: it outlives a killed process anyway, and reaches
    the disk with the next write that is. What nobody waits for `lingers` a moment, to share the
    next write's transaction.
    """

    change: Callable[[Db], T]
    durable: bool = True
    lingers: bool = False


@dataclass(frozen=True)
class Maintain(Message[T], Generic[T]):
    """Run `task` outside any transaction."""

    task: Callable[[Db], T]


class Writer(Actor):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._db = open_for_writing(path)
        self._in_use = LockFile(path), LockFile(Path(f"{path}-shm"))
        for file, place in zip(self._in_use, (DATABASE_IN_USE, WAL_INDEX_IN_USE), strict=True):
            file.take(place, _LOCK_SECONDS, shared=True)
        self._durable = True
        self._last_write = 0.0
        self._batch: list[Letter] = []

    def handle(self, message: Maintain[Any]) -> Any:
        with explained(self._path):
            self._set_durable(True)
            return message.task(self._db)

    def on_receive(self, message: Any) -> None:
        if not (isinstance(message, Letter) and isinstance(message.message, Write)):
            self._commit()
            super().on_receive(message)
            return
        self._batch.append(message)
        awaited = not all(letter.message.lingers for letter in self._batch)
        if len(self._batch) == _BATCH or (awaited and self.actor_inbox.empty()):
            self._commit()
        else:
            self.wake_in(_LINGER_SECONDS)

    def _set_durable(self, durable: bool) -> None:
        if durable != self._durable:
            self._db.execute(
                f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}", can_cache=False
            )
            self._durable = durable

    def _commit(self) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        outcomes: list[tuple[Any, Exception | None]]
        try:
            with explained(self._path):
                self._set_durable(any(letter.message.durable for letter in batch))
                with self._db:
                    if len(batch) == 1:
                        outcomes = [(batch[0].message.change(self._db), None)]
                    else:
                        outcomes = [self._attempt(letter.message) for letter in batch]
        except BaseException as error:
            outcomes = [(None, failure(error, "Writer"))] * len(batch)
        for letter, outcome in zip(batch, outcomes, strict=True):
            settle(letter.reply, *outcome)
        self._last_write = time.monotonic()
        self.wake_in(_QUIET_SECONDS)

    def _attempt(self, write: Write[Any]) -> tuple[Any, Exception | None]:
        """One write in a savepoint, so that its failure spares the others."""
        db = self._db
        outcome: tuple[Any, Exception | None]
        db.execute("SAVEPOINT write")
        try:
            with explained(self._path):
                outcome = write.change(db), None
        except Exception as error:
            if not db.in_transaction:  # SQLite gave up the whole transaction
                raise
            db.execute("ROLLBACK TO write")
            outcome = None, failure(error, "Writer")
        db.execute("RELEASE write")
        return outcome

    def on_timer(self) -> None:
        self._commit()
        quiet = time.monotonic() - self._last_write >= _QUIET_SECONDS
        if not (quiet and self.handle(Maintain(truncate_wal))):
            self.wake_in(1)

    def on_stop(self) -> None:
        self._commit()
        super().on_stop()
        for file in self._in_use:
            file.close()
        self._db.close()


def scrub_wal(writer: Mailbox, seconds: float) -> None:
    """After an erasure. Other writes go on between the attempts."""
    deadline = time.monotonic() + seconds
    while not writer.ask(Maintain(truncate_wal)):
        if time.monotonic() > deadline:
            raise DeadlineError(
                "The text is erased, but a long reader such as a backup keeps it in the WAL. "
                "Repeat the call when that has ended."
            )
        time.sleep(0.1)
