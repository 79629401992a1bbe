"""The desks that are refreshed at intervals."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.model.errors import InputError, LibraryError
from library_of_context.model.limits import MAX_WATCHES
from library_of_context.model.plain import Json
from library_of_context.model.values import ThreadKey, WorkingSet


@dataclass
class _Watch:
    op: ops.Watch
    due: float
    refresh: Future[WorkingSet]

    @property
    def last_error(self) -> str | None:
        error = self.refresh.exception() if self.refresh.done() else None
        return str(error) if error else None


class Watches:
    def __init__(
        self, send: Callable[[ThreadKey, ops.ThreadOp[WorkingSet]], Future[WorkingSet]]
    ) -> None:
        self._send = send
        # Held while sending, so that an old subject never follows a new one.
        self._lock = threading.Lock()
        self._watches: dict[ThreadKey, _Watch] = {}

    def lay_out(self, key: ThreadKey, op: ops.LayOut | ops.ChangeSubject) -> Future[WorkingSet]:
        """Refresh a desk now. This starts a watch, or redirects one that is running."""
        with self._lock:
            watch = self._watches.get(key)
            if isinstance(op, ops.Watch):
                if not watch and len(self._watches) >= MAX_WATCHES:
                    raise InputError(f"{MAX_WATCHES} desks are being watched already. Stop one.")
                refresh = self._send(key, op)
                self._watches[key] = _Watch(op, time.monotonic() + op.interval_seconds, refresh)
                return refresh
            if watch:
                watch.op = replace(watch.op, subject=op.subject)
            return self._send(key, op)

    def stop(self, key: ThreadKey) -> bool:
        with self._lock:
            return self._watches.pop(key, None) is not None

    def run_due(self) -> float:
        """Returns the seconds until the next is due."""
        now = time.monotonic()
        with self._lock:
            for key, watch in self._watches.items():
                if watch.due <= now:
                    watch.due = now + watch.op.interval_seconds
                    if watch.refresh.done():
                        with suppress(LibraryError):  # busy: the next interval will do
                            watch.refresh = self._send(key, watch.op)
            return min((watch.due - now for watch in self._watches.values()), default=float("inf"))

    def status(self, collection: str) -> list[Json]:
        with self._lock:
            return [
                {
                    "session_id": key.session_id,
                    "namespace": collection,
                    "focus": watch.op.subject,
                    "interval_seconds": watch.op.interval_seconds,
                    "last_error": watch.last_error,
                }
                for key, watch in self._watches.items()
                if key.collection == collection
            ]
