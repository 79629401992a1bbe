"""What a reader gives: messages, and what became of each record that is not one."""

from collections.abc import Iterator
from typing import NamedTuple

from library_of_context.model.projects import Origin
from library_of_context.ops import Entry


class Said(NamedTuple):
    place: str  # in the file, such as "line 7"
    session_id: str
    entry: Entry
    from_host: bool = False  # which may have sent it through the proxy too
    origin: Origin | None = None


class Skipped(NamedTuple):
    """A record that cannot be read. The reason never quotes it."""

    place: str
    reason: str


class Ignored(NamedTuple):
    """A sound record that is not conversation: bookkeeping, reasoning or injected text."""

    place: str


Found = Said | Skipped | Ignored
Records = Iterator[tuple[str, object]]  # each with its place
