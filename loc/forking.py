"""Make `fork` safe beside our threads.

A child gets a copy of memory but only the thread that forked. If another thread held a lock at
that moment, in an import, the tokenizer or SQLite, the child would wait for it for ever. So our
threads say when they are `working`, and a fork waits until none is. SQLite connections must not
cross a fork at all, so their holders close them first.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Protocol

_PATIENCE_SECONDS = 10  # a model loads from disk in less; a hung embedder must not stop a fork


class ForkSensitive(Protocol):
    def before_fork(self) -> None:
        """Close what a child must not inherit. It is opened again when it is needed."""

    def in_child(self) -> None:
        """Drop what could not be closed in time."""


holders: "weakref.WeakSet[ForkSensitive]" = weakref.WeakSet()


class _Gate:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # taken directly where it can be, which is quicker
        self._changed = threading.Condition(self._lock)
        self._depths: dict[int, int] = {}  # how deep each thread is in `with working`
        self._forker: int | None = None

    def _enter(self, thread: int, depth: int) -> None:
        with self._lock:
            while self._forker not in (None, thread):
                self._changed.wait()
            self._depths[thread] = depth

    def _leave(self, thread: int) -> int:
        with self._lock:
            if self._forker is not None:
                self._changed.notify_all()
            return self._depths.pop(thread, 0)

    def __enter__(self) -> None:
        if (thread := threading.get_ident()) in self._depths:
            self._depths[thread] += 1
        else:
            self._enter(thread, 1)

    def __exit__(self, *_: object) -> None:
        if self._depths[thread := threading.get_ident()] > 1:
            self._depths[thread] -= 1
        else:
            self._leave(thread)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a wait on another thread, which may itself be held up by a fork."""
        depth = self._leave(thread := threading.get_ident())
        try:
            yield
        finally:
            if depth:
                self._enter(thread, depth)

    def close(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._forker in (None, thread))
            self._forker = thread
            self._changed.wait_for(lambda: self._depths.keys() <= {thread}, _PATIENCE_SECONDS)
        for holder in list(holders):
            holder.before_fork()

    def open_in_parent(self) -> None:
        with self._changed:
            self._forker = None
            self._changed.notify_all()

    def open_in_child(self) -> None:
        self._depths = {t: depth for t, depth in self._depths.items() if t == self._forker}
        self._lock, self._forker = threading.Lock(), None
        self._changed = threading.Condition(self._lock)
        for holder in list(holders):
            holder.in_child()


working = _Gate()


@cache
def expect_forks() -> None:
    """Our threads import these modules, which take locks of their own before a fork. The handler
    that is registered last runs first, and ours must: a thread may need their locks to finish.
    """
    if hasattr(os, "register_at_fork"):
        for name in "concurrent.futures.thread", "filelock", "logging":
            import_module(name)
        os.register_at_fork(
            before=working.close,
            after_in_parent=working.open_in_parent,
            after_in_child=working.open_in_child,
        )
