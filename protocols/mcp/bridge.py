"""How an MCP server reaches a database through a daemon."""

import time
import uuid
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.model.errors import ClosedError, DeadlineError
from library_of_context.protocols.http.client import Client, UnreachableError
from library_of_context.protocols.http.tokens import read_token

R = TypeVar("R")
_ID_CHARS = 16  # short, as a model may have to read the id, yet too many to collide
_RETRY_SECONDS = 0.05  # between attempts to reach a daemon that is restarting
_RESTART_SECONDS = 5  # how long a bridge waits for its daemon to come back


def _addressed(op: ops.Op[R], collection: str | None) -> ops.Op[R]:
    """With its collection, and with an id, so that sending it again stores it once."""
    return replace(op, collection=op.collection or collection).idempotent(
        uuid.uuid4().hex[:_ID_CHARS]
    )


def _timed_out(error: DeadlineError, op: ops.Op[R]) -> DeadlineError:
    ids = [
        f"{name}={value!r}"
        for name in ("event_id", "book_id")
        if (value := getattr(op, name, None))
    ]
    return DeadlineError(f"{error} It is safe to repeat the call with {ids[0]}.") if ids else error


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
