"""Live actors by key. It caps their number and retires the idle, which wake from the store."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any, Generic, TypeVar

import pykka

from library_of_context.actors.base import Mailbox, Message
from library_of_context.model.errors import BusyError, ClosedError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.ops import Op

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Registry(Generic[K]):
    def __init__(
        self, start: Callable[[K], "pykka.ActorRef[Any]"], settings: RuntimeSettings
    ) -> None:
        self._start, self._settings = start, settings
        self._lock = threading.Lock()
        self._live: dict[K, Mailbox] = {}  # least recently used first
        self._retiring: list[Mailbox] = []
        self._closed = False

    def send(self, key: K, message: Message[T] | Op[T]) -> Future[T]:
        with self._lock:
            if self._closed:
                raise ClosedError("The library is closed. Open it again.")
            mailbox = self._live.pop(key, None) or self._admit(key)
            reply = mailbox.send(message)  # first, so that an actor that cannot start is not kept
            self._live[key] = mailbox
            return reply

    def _admit(self, key: K) -> Mailbox:
        if len(self._live) >= self._settings.max_active_threads:
            idle = next((other for other, mailbox in self._live.items() if not mailbox.depth), None)
            if idle is None:
                raise BusyError(
                    "Every live thread is busy. Try again, or raise `max_active_threads`."
                )
            self._retire(idle)
        return Mailbox(partial(self._start, key), self._settings.request_timeout_seconds)

    def _retire(self, key: K) -> None:
        mailbox = self._live.pop(key)
        mailbox.stop()
        self._retiring = [old for old in self._retiring if old.running] + [mailbox]

    def halve(self) -> list[Mailbox]:
        """Retire the older half of the idle actors. Returns the mailboxes to wait for."""
        with self._lock:
            idle = [key for key, mailbox in self._live.items() if not mailbox.depth]
            for key in idle[: (len(idle) + 1) // 2]:
                self._retire(key)
            return self._retiring

    def sweep(self, excess_bytes: int) -> int:
        """Retire timed-out actors, then the least recently used until that many bytes are free."""
        oldest = time.monotonic() - self._settings.thread_idle_ttl_seconds
        with self._lock:
            for left, (key, mailbox) in zip(
                range(len(self._live), 0, -1), list(self._live.items()), strict=True
            ):
                crowded = excess_bytes > 0 and left > 1  # the one in use would only be rebuilt
                if (crowded or mailbox.last_used < oldest) and not mailbox.depth:
                    excess_bytes -= mailbox.cached_bytes
                    self._retire(key)
        return excess_bytes

    @property
    def mailboxes(self) -> list[Mailbox]:
        with self._lock:
            return list(self._live.values())

    def stop(self) -> list[Mailbox]:
        """Returns the mailboxes to wait for."""
        with self._lock:
            self._closed = True
            for mailbox in self._live.values():
                mailbox.stop()
            stopping, self._live = [*self._retiring, *self._live.values()], {}
            return stopping
