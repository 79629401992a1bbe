"""Read another session as a conversation: what the user typed, and how each turn ended."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from library_of_context.actors.session.stored import StoredEvents
from library_of_context.dialects.blocks import inner
from library_of_context.dialects.said import said_in
from library_of_context.model.events import Event
from library_of_context.model.values import ThreadKey
from library_of_context.store.store import Store
from library_of_context.store.values import Seen, ThreadChanges

FROM_AN_AGENT = {"from_an_agent": True}  # the metadata of a message that only has the user's role


def has_own_words(event: Event) -> bool:
    """Agents write to one another in the user's role."""
    is_relayed = event.metadata == FROM_AN_AGENT or inner(event.native, "type") == "agent_message"
    return not is_relayed and bool(said_in(event).text)


class Exchange(NamedTuple):
    asked: Event
    reply: Event | None  # the assistant's last words before the user's next
    next_asked: int | None  # a sequence


class Conversation:
    """Events are read only as far as a caller looks."""

    def __init__(self, store: Store, key: ThreadKey, thread: ThreadChanges, length: int) -> None:
        self.stored, self.origin = StoredEvents(store, key), thread.state.origin
        self.stored.headers.grow_to(length)
        self.path = [s for s in range(1, length + 1) if thread.state.shares(s)]

    @classmethod
    def shared(
        cls, store: Store, key: ThreadKey, user_id: str, length: int | None = None
    ) -> Self | None:
        """What this user's other threads may see of a thread's first `length` events."""
        thread = store.changes(key, Seen())
        if not thread or thread.user_id != user_id or thread.length < (length or 0):
            return None
        return cls(store, key, thread, length or thread.length)

    def _said(self, role: str, sequences: Iterable[int]) -> Iterator[Event]:
        """A host's notices and a model's bare calls have these roles too, and are passed over."""
        for sequence in sequences:
            header = self.stored.headers[sequence - 1]
            if header.role == role and not header.forgotten:
                event = self.stored.events([sequence])[sequence]
                if has_own_words(event):
                    yield event

    def _exchange(self, asked: Event) -> Exchange:
        later = self.path[bisect_right(self.path, asked.sequence) :]
        following = next(self._said("user", later), None)
        turn = later[: later.index(following.sequence)] if following else later
        reply = next(self._said("assistant", reversed(turn)), None)
        return Exchange(asked, reply, following.sequence if following else None)

    def exchanges(self, *, newest_first: bool = False) -> Iterator[Exchange]:
        return map(self._exchange, self._said("user", self.path[:: -1 if newest_first else 1]))

    def exchange_at(self, sequence: int) -> Exchange | None:
        """The one that this event is part of."""
        earlier = self.path[: bisect_right(self.path, sequence)]
        asked = next(self._said("user", reversed(earlier)), None)
        return self._exchange(asked) if asked else None
