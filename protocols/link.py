"""How a program reaches a database: with actors of its own, or through a daemon."""

import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from msgspec.structs import replace

from library_of_context.core import ops
from library_of_context.core.errors import ClosedError, DeadlineError
from library_of_context.core.limits import RuntimeSettings
from library_of_context.protocols.client import Client, UnreachableError
from library_of_context.protocols.tokens import read_token
from library_of_context.store import Location, posts
from library_of_context.store.locations import side_path

if TYPE_CHECKING:  # a hook that finds a server never loads it
    from library_of_context.actors.runtime import Runtime

R = TypeVar("R")
Kind = Literal["MCP server", "command", "hook"]
DEFAULT_EMBEDDER = "minilm"
_RETRY_SECONDS = 0.05
_RESTART_SECONDS = 5  # how long a bridge waits for its daemon to come back


@dataclass(frozen=True)
class Config:
    """The global flags."""

    database: Location
    namespace: str = "default"
    redis_url: str | None = None
    ram_bytes: int = 256 * 2**20
    embedder: str = DEFAULT_EMBEDDER

    @property
    def token_file(self) -> Path:
        return side_path(self.database, ".daemon-token")

    def open(self, *, background: bool) -> "Runtime":
        """A short-lived program that names no embedder leaves the database's own in place."""
        from library_of_context.actors.runtime import Runtime
        from library_of_context.actors.system import Options
        from library_of_context.search.embedders import source

        options = Options(
            namespace=self.namespace,
            embedder=source(self.embedder),
            redis_url=self.redis_url,
            settings=RuntimeSettings(),
            ram_bytes=self.ram_bytes,
            background=background,
            take_over=background or self.embedder != DEFAULT_EMBEDDER,
        )
        return Runtime(self.database, options)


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
    """It opens the database at its first call. A hook first tries a server that is running on it,
    whose model is loaded.
    """

    def __init__(self, config: Config, kind: Kind, timeout: float = 120) -> None:
        self._config, self._kind, self._timeout = config, kind, timeout
        self._lock = threading.Lock()
        self._runtime: Runtime | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runtime(self) -> "Runtime":
        with self._lock:
            if self._closed:
                raise ClosedError("This program is shutting down.")
            self._runtime = self._runtime or self._config.open(
                background=self._kind == "MCP server"
            )
            return self._runtime

    def call(self, op: ops.Op[R]) -> R:
        if self._kind == "hook" and not self._runtime:
            op = _addressed(op, self._config.namespace)
            for name in posts.NAMES:
                if (server := posts.holder(self._config.database, name)) and server.url:
                    with suppress(UnreachableError, ClosedError):  # it is exiting
                        return Client(server.url, (server.token or "").strip, self._timeout).call(
                            op
                        )
        return self.runtime().call(op)

    def close(self) -> None:
        with self._lock:
            self._closed = True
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
