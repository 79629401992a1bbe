"""Optimistic concurrency: read, decide, commit, and start again if another process came between."""

from collections.abc import Callable
from typing import TypeVar

from library_of_context.model.errors import BusyError, StaleError

T = TypeVar("T")
_ATTEMPTS = 200  # each that fails has let another writer through, so few are ever needed


def retrying(attempt: Callable[[], T]) -> T:
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except StaleError:
            continue
    raise BusyError("Other processes keep changing the same thread. Try again.")
