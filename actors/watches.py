"""The actor that refreshes desks at intervals."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.base import Actor, Message, unhandled
from library_of_context.model.errors import InputError, LibraryError
from library_of_context.model.limits import MAX_WATCHES
from library_of_context.model.plain import Json
from library_of_context.model.users import check_user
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


@dataclass(frozen=True)
class WatchCall(Message[Any]):
    collection: str
    op: ops.Op[Any]


class Watches(Actor):
    """All that changes a watched desk passes through it, so an old subject never follows a new."""

    def __init__(self, send: Callable[[ThreadKey, ops.ThreadOp[Any]], Future[Any]]) -> None:
        super().__init__()
        self._send = send
        self._watches: dict[ThreadKey, _Watch] = {}

    def handle(self, message: WatchCall) -> Any:
        if not isinstance(op := message.op, ops.ThreadOp):
            return self._status(message.collection)
        key = ThreadKey(message.collection, op.session_id)
        if (watch := self._watches.get(key)) and not isinstance(op, ops.ForgetThread):
            check_user(watch.op.user_id, op.user_id)
        match op:
            case ops.Watch():
                return self._start(key, op)
            case ops.LayOut() | ops.ChangeSubject():
                if watch:
                    watch.op = replace(watch.op, subject=op.subject)
                return self._send(key, op)
            case ops.StopWatch():
                return self._watches.pop(key, None) is not None
            case ops.ForgetThread():
                self._watches.pop(key, None)
                return self._send(key, op)
        raise unhandled(op)

    def _start(self, key: ThreadKey, op: ops.Watch) -> Future[WorkingSet]:
        if key not in self._watches and len(self._watches) >= MAX_WATCHES:
            raise InputError(f"{MAX_WATCHES} desks are being watched already. Stop one.")
        refresh = self._send(key, op)
        self._watches[key] = _Watch(op, time.monotonic() + op.interval_seconds, refresh)
        self.wake_in(op.interval_seconds)
        return refresh

    def on_timer(self) -> None:
        now = time.monotonic()
        for key, watch in self._watches.items():
            if watch.due <= now:
                watch.due = now + watch.op.interval_seconds
                if watch.refresh.done():
                    with suppress(LibraryError):  # busy: the next interval will do
                        watch.refresh = self._send(key, watch.op)
            self.wake_in(watch.due - now)

    def _status(self, collection: str) -> list[Json]:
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
