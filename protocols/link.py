"""How a program opens its database."""

import threading
from typing import Literal, Self, TypeVar

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.actors.system import Options
from library_of_context.embedding.embedders import choice
from library_of_context.model.errors import ClosedError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.protocols.config import Config

R = TypeVar("R")
Kind = Literal["MCP server", "command"]


def open_runtime(config: Config, *, background: bool) -> Runtime:
    options = Options(
        namespace=config.namespace,
        embedder=choice(config.embedder),
        redis_url=config.redis_url,
        settings=RuntimeSettings(),
        ram_bytes=config.ram_bytes,
        background=background,
    )
    return Runtime(config.database, options)


class Link:
    """It opens the database at its first call."""

    def __init__(self, config: Config, kind: Kind) -> None:
        self._config, self._kind = config, kind
        self._lock = threading.Lock()
        self._runtime: Runtime | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def runtime(self) -> Runtime:
        with self._lock:
            if self._closed:
                raise ClosedError("This program is shutting down.")
            self._runtime = self._runtime or open_runtime(
                self._config, background=self._kind == "MCP server"
            )
            return self._runtime

    def call(self, op: ops.Op[R]) -> R:
        return self.runtime().call(op)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._runtime:
                self._runtime.close()
