"""Logging through structlog to the standard `library_of_context` logger.

It is silent until a program gives that logger a handler, and it never holds message text.
"""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_FRAMES_LOGGED = 3  # the innermost, which find the place and still fit on one line

_logger = logging.getLogger("library_of_context")
_logger.addHandler(logging.NullHandler())


@cache
def log() -> Any:
    import structlog  # slow to import, and most runs log nothing

    processors: list[Any] = [
        structlog.stdlib.filter_by_level,
        structlog.processors.LogfmtRenderer(key_order=["event"]),
    ]
    return structlog.wrap_logger(
        _logger, processors=processors, wrapper_class=structlog.stdlib.BoundLogger
    )


def log_defect(event: str, error: BaseException, **context: object) -> None:
    """An exception's own text may quote the user's, so only its type and place are logged."""
    frames = traceback.extract_tb(error.__traceback__)[-_FRAMES_LOGGED:]
    place = " < ".join(f"{frame.name}:{frame.lineno}" for frame in reversed(frames))
    log().error(event, error=type(error).__name__, at=place, **context)


def log_to_stderr() -> None:
    """For our own programs."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    _logger.handlers, _logger.propagate = [handler], False
    _logger.setLevel(logging.INFO)


@contextmanager
def log_held_back() -> Iterator[None]:
    """While another program has the terminal. Each line is written once, when that is over."""
    handlers, held = _logger.handlers, _Held()
    _logger.handlers = [held]
    try:
        yield
    finally:
        _logger.handlers = handlers
        for record in held.records.values():
            _logger.handle(record)


class _Held(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.records: dict[str, logging.LogRecord] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.records.setdefault(record.getMessage(), record)
