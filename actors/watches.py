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
from library_of_context.store import lineage
from library_of_context.store.store import Store
from library_of_context.store.values import Seen


@dataclass
class _Watch:
    op: ops.Watch
    due: float
    refresh: Future[WorkingSet]
    erased_at: dict[int, float]  # when it began: the last erasures of its thread and its user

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

    def __init__(
        self, store: Store, send: Callable[[ThreadKey, ops.ThreadOp[Any]], Future[Any]]
    ) -> None:
        super().__init__()
        self._store, self._send = store, send
        self._watches: dict[ThreadKey, _Watch] = {}

    def handle(self, message: WatchCall) -> Any:
        if isinstance(op := message.op, ops.ListWatches):
            return self._status(message.collection, op.user_id)
        assert isinstance(op, ops.ThreadOp)
        key = ThreadKey(message.collection, op.session_id)
        if (watch := self._running(key)) and not isinstance(op, ops.ForgetThread):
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

    def _erased_at(self, key: ThreadKey, user_id: str | None) -> dict[int, float]:
        marks = lineage.thread_erased_by(key.session_id, user_id)
        return self._store.erased_since(key.collection, marks)

    def _running(self, key: ThreadKey) -> _Watch | None:
        """A watch ends once any process has erased its thread or its user."""
        watch = self._watches.get(key)
        if watch and watch.erased_at != self._erased_at(key, watch.op.user_id):
            del self._watches[key]
            return None
        return watch

    def _start(self, key: ThreadKey, op: ops.Watch) -> Future[WorkingSet]:
        if key not in self._watches and len(self._watches) >= MAX_WATCHES:
            raise InputError(f"{MAX_WATCHES} desks are being watched already. Stop one.")
        if thread := self._store.changes(key, Seen()):  # now, so that a refused watch is not kept
            check_user(thread.user_id, op.user_id)
        erased_at, refresh = self._erased_at(key, op.user_id), self._send(key, op)
        self._watches[key] = _Watch(op, time.monotonic() + op.interval_seconds, refresh, erased_at)
        self.wake_in(op.interval_seconds)
        return refresh

    def on_timer(self) -> None:
        now = time.monotonic()
        for key, watch in list(self._watches.items()):
            if watch.due <= now:
                watch.due = now + watch.op.interval_seconds
                with suppress(LibraryError):  # busy: the next interval will do
                    if watch.refresh.done() and self._running(key):
                        watch.refresh = self._send(key, watch.op)
            self.wake_in(watch.due - now)

    def _status(self, collection: str, user_id: str | None) -> list[Json]:
        return [
            {
                "session_id": key.session_id,
                "namespace": collection,
                "focus": watch.op.subject,
                "interval_seconds": watch.op.interval_seconds,
                "last_error": watch.last_error,
            }
            for key, watch in list(self._watches.items())
            if key.collection == collection and user_id in (None, watch.op.user_id)
            if self._running(key)
        ]
