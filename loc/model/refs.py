"""Where recalled text lies. Layouts store refs and no text, so what is erased leaves them too."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from library_of_context.model.books import Book
from library_of_context.model.events import Event, record_id
from library_of_context.model.values import ThreadKey


class SourceKind(IntEnum):
    """The values are stored."""

    EVENT = 0  # of the thread in hand; its key is its sequence
    BOOK = 1
    OTHER_THREAD = 2  # an event of another of the user's threads; its key is the user's corpus's


Place = tuple[SourceKind, int]  # a whole source: its kind and its key


class Ref(NamedTuple):
    """A range of a source's characters."""

    kind: SourceKind
    key: int
    start: int
    end: int
    # It stands for all that a message's speaker typed, folded if that is longer than `end`.
    is_message: bool = False

    @property
    def place(self) -> Place:
        return self.kind, self.key


class OtherEvent(Struct, frozen=True):
    """An event of one of a user's threads, as their other threads see it."""

    thread: ThreadKey
    event: Event
    key: int

    @property
    def id(self) -> str:
        return record_id(self.thread.session_id, self.event.sequence)


Source = Event | Book | OtherEvent
Sources = Mapping[Place, Source]


def keys_of(kind: SourceKind, refs: Iterable[Ref]) -> list[int]:
    return list(dict.fromkeys(ref.key for ref in refs if ref.kind == kind))
