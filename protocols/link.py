"""How a program opens a database, from its global flags."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeVar

from library_of_context import ops
from library_of_context.model.errors import ClosedError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.store.locations import Location, side_path

if TYPE_CHECKING:  # a bridge never loads it
    from library_of_context.actors.runtime import Runtime

R = TypeVar("R")
Kind = Literal["MCP server", "command"]


@dataclass(frozen=True)
class Config:
    """The global flags."""

    database: Location
    namespace: str = "default"
    redis_url: str | None = None
    ram_bytes: int = 256 * 2**20
    embedder: str | None = None  # None for the database's own

    @property
    def token_file(self) -> Path:
        return side_path(self.database, ".daemon-token")

    def open(self, *, background: bool) -> "Runtime":
        from library_of_context.actors.runtime import Runtime
        from library_of_context.actors.system import Options
        from library_of_context.embedding.embedders import choice

        options = Options(
            namespace=self.namespace,
            embedder=choice(self.embedder),
            redis_url=self.redis_url,
            settings=RuntimeSettings(),
            ram_bytes=self.ram_bytes,
            background=background,
        )
        return Runtime(self.database, options)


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

    def runtime(self) -> "Runtime":
        with self._lock:
            if self._closed:
                raise ClosedError("This program is shutting down.")
            self._runtime = self._runtime or self._config.open(
                background=self._kind == "MCP server"
            )
            return self._runtime

    def call(self, op: ops.Op[R]) -> R:
        return self.runtime().call(op)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._runtime:
                self._runtime.close()
