"""What a reader gives: messages, and what became of each record that is not one."""

from collections.abc import Iterator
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


def call_event_id(call_id: object, *, result: bool) -> str | None:
    """A hook and a transcript word one call differently, and agree only on its id."""
    return f"{'result' if result else 'call'}:{call_id}" if isinstance(call_id, str) else None
