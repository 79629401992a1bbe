"""What a reader gives: messages, and a note for each record that is not one."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from library_of_context.core.ops import Entry


class Said(NamedTuple):
    place: str  # in the file, such as "line 7"
    session_id: str
    entry: Entry
    from_host: bool = False  # which may have sent it through the proxy too


class Skipped(NamedTuple):
    """A record that cannot be read. The reason never quotes it."""

    place: str
    reason: str


class Ignored(NamedTuple):
    """A sound record that is not conversation: bookkeeping, reasoning or injected text."""

    place: str


Found = Said | Skipped | Ignored
Records = Iterator[tuple[str, object]]  # each with its place
_MILLISECONDS_FROM = 10**11  # in seconds, that is the year 5138


def iso_time(value: object) -> str | None:
    """From ISO 8601 text, or from Unix seconds or milliseconds. None for anything else."""
    with suppress(ValueError, OverflowError, OSError):
        match value:
            case str():
                when = datetime.fromisoformat(value.strip())
            case int() | float() if value > 1:
                seconds = value / 1000 if value >= _MILLISECONDS_FROM else value
                when = datetime.fromtimestamp(seconds, UTC)
            case _:
                return None
        return when.isoformat() if 1970 < when.year < 3000 else None
    return None


def call_event_id(call_id: object, *, result: bool) -> str | None:
    """A hook and a transcript word one call differently, and agree only on its id."""
    return f"{'result' if result else 'call'}:{call_id}" if isinstance(call_id, str) else None
