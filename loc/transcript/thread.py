"""A stored thread, as far as matching a transcript needs it."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from library_of_context.model.events import EventHeader


class StoredThread(NamedTuple):
    path: Sequence[int]
    headers: Sequence[EventHeader]  # that of the event with sequence n stands at n - 1
    # For each fingerprint, the events that have it or that we have sent in that form.
    known: Mapping[int, Set[int]]
    abandoned: Set[int] = frozenset()
    window_start: int = 0  # the first event of the last request's recent window
    compacted: int = 0  # the host of a hook no longer holds the events up to here
