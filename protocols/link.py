"""Reach a database from a program that shares it: join its owner, or become the owner."""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec.structs import replace

from library_of_context.core import ops
from library_of_context.core.errors import ClosedError, DeadlineError
from library_of_context.core.limits import RuntimeSettings
from library_of_context.protocols.client import Client, UnreachableError
from library_of_context.protocols.tokens import read_token
from library_of_context.store.ownership import Kind, Ownership, owner_of, refusal

if TYPE_CHECKING:  # a program that joins an owner never loads these
    from library_of_context.actors.runtime import Runtime
    from library_of_context.protocols.listener import Listener

R = TypeVar("R")
_RETRY_SECONDS = 0.05
_RESTART_SECONDS = 5  # how long a bridge waits for its daemon to come back
_LISTEN_AFTER_SECONDS = 0.3  # most commands are over before anyone could join them


@dataclass(frozen=True)
class Config:
    """The global flags."""

    database: Path
    namespace: str = "default"
    redis_url: str | None = None
    ram_bytes: int = 256 * 2**20
    embedder: str = "minilm"

    @property
    def token_file(self) -> Path:
        return Path(f"{self.database}.daemon-token")

    def open(self, take: Callable[[], Ownership], *, background: bool) -> "Runtime":
        from library_of_context.actors.runtime import Runtime
        from library_of_context.search.cache import VectorCache
        from library_of_context.search.embedders import source

        embedder, cache = source(self.embedder), VectorCache(self.redis_url)
        return Runtime(
            take(),
            namespace=self.namespace,
            embedder=embedder,
            cache=cache,
            settings=RuntimeSettings(),
            ram_bytes=self.ram_bytes,
            background=background,
        )


def _addressed(op: ops.Op[R], collection: str | None) -> ops.Op[R]:
    """With its collection, and with an id, so that sending it again stores it once."""
    return replace(op, collection=op.collection or collection).idempotent(uuid.uuid4().hex[:16])


def _timed_out(error: DeadlineError, op: ops.Op[R]) -> DeadlineError:
    ids = [
        f"{name}={value!r}"
        for name in ("event_id", "book_id")
        if (value := getattr(op, name, None))
    ]
    return DeadlineError(f"{error} It is safe to repeat the call with {ids[0]}.") if ids else error


class Link:
    """Calls go on through a change of owner. A command or hook that owns embeds nothing."""

    def __init__(self, config: Config, kind: Kind, timeout: float = 120) -> None:
        self._config, self._kind, self._timeout = config, kind, timeout
        self._lock = threading.Lock()
        self._runtime: Runtime | None = None
        self._listener: Listener | None = None
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def own(self) -> "Runtime | None":
        """The runtime, if this process owns the database or now can."""
        with self._lock:
            if self._closed.is_set():
                raise ClosedError("This program is shutting down.")
            if not self._runtime and (
                ownership := Ownership.attempt(self._config.database, self._kind)
            ):
                stays = self._kind == "MCP server"
                try:
                    self._runtime = self._config.open(lambda: ownership, background=stays)
                except BaseException:
                    ownership.release()
                    raise
                if self._kind != "hook":
                    from library_of_context.protocols.listener import Listener

                    self._listener = Listener(self._runtime, 0 if stays else _LISTEN_AFTER_SECONDS)
            return self._runtime

    def stand_by(self) -> None:
        """Own the database now, or as soon as its owner exits. A daemon may be back, so its
        place is taken only when a call needs it.
        """
        if owner_of(self._config.database) is None:
            # Nobody can reach an owner until it listens, so do the slow part before taking over.
            import_module("library_of_context.protocols.daemon")
        while not self.own():
            owner = owner_of(self._config.database)
            if (owner and owner.kind == "daemon") or self._closed.wait(1):
                return

    def call(self, op: ops.Op[R]) -> R:
        op, started = _addressed(op, self._config.namespace), time.monotonic()
        while not (runtime := self.own()):
            owner = owner_of(self._config.database)
            if owner and owner.url:
                try:
                    return Client(owner.url, (owner.token or "").strip, self._timeout).call(op)
                except (UnreachableError, ClosedError):
                    pass  # it is exiting
                except DeadlineError as error:
                    raise _timed_out(error, op) from None
            patience = min(self._timeout, 1 if owner and owner.kind == "library" else 45)
            if time.monotonic() - started > patience:
                raise refusal(self._config.database)
            time.sleep(_RETRY_SECONDS)
        return runtime.call(op)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._listener:
                self._listener.stop()
            if self._runtime:
                self._runtime.close()


class Bridge:
    """Forwards every call to one daemon. It opens no database."""

    def __init__(self, url: str, token_file: Path, timeout: float, namespace: str | None) -> None:
        self._client = Client(url, lambda: read_token(token_file), timeout)
        self._namespace, self._patience = namespace, min(timeout, _RESTART_SECONDS)
        self.runtime_id = str(self._client.health()["runtime"]["id"])

    def call(self, op: ops.Op[R]) -> R:
        op, deadline = _addressed(op, self._namespace), time.monotonic() + self._patience
        while True:
            try:
                return self._client.call(op)
            except (UnreachableError, ClosedError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)
            except DeadlineError as error:
                raise _timed_out(error, op) from None
