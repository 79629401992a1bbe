"""What must hold after each step: the library is compared with the model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import library_of_context
from bench.overlaps.model import Chat, Model, marks_in
from library_of_context import LibraryOfContext

LOST, BACK, LEAKED, MISPLACED = PROMISES = (
    "Acknowledged text was lost",
    "Erased or withdrawn text was found",
    "A user's text reached someone else",
    "A reply or a prompt had the wrong question",
)
HAS_MEMORIES = hasattr(library_of_context, "Memory")  # release 2.0.0 has none of those calls
_BUDGET = 1500  # tokens; small, so that turns page out


class BrokenPromiseError(AssertionError):
    """Its first argument is one of `PROMISES`."""


def require(promise: str, holds: object, *evidence: object) -> None:
    if not holds:
        raise BrokenPromiseError(promise, *evidence)


class Place(NamedTuple):
    """One of the two databases that a tenant moves between."""

    location: str
    library: LibraryOfContext
    stored_bytes: Callable[[], bytes]


class Tenant:
    """One collection with two users' chats, and the model of what it should hold."""

    def __init__(self, places: list[Place], collection: str) -> None:
        self.places, self.collection = [*places], collection
        self.within = {"collection": collection}
        self.talks = [Chat("ann", "a1"), Chat("ann", "a2"), Chat("bob", "b1")]
        self.talks += [Chat("ann", "a3", is_private=True)] if HAS_MEMORIES else []
        self.agents = [Chat("ann", "a-tools"), Chat("bob", "b-tools")]
        self.model = Model([*self.talks, *self.agents])

    @property
    def library(self) -> LibraryOfContext:
        return self.places[0].library

    def thread(self, chat: Chat) -> Any:
        private = {"private": True} if chat.is_private else {}
        return self.library.open_context_governor(
            chat.session_id, user_id=chat.user, token_budget=_BUDGET, **self.within, **private
        )

    def user(self, name: str) -> Any:
        return self.library.user(name, **self.within)

    def check_shown(self, chat: Chat, shown: object) -> None:
        unwanted = marks_in(shown) - self.model.may_show(chat)
        others = (self.model.owned_by(user) for user in self.model.people if user != chat.user)
        require(LEAKED, not unwanted.intersection(set().union(*others) - self.model.erased))
        require(BACK, not unwanted, unwanted)

    def check_prompt(self, chat: Chat, messages: list[Any]) -> None:
        self.check_shown(chat, messages)
        require(LOST, self.model.notes(chat.user) <= marks_in(messages))

    def check_chat(self, chat: Chat) -> None:
        events = self.thread(chat).events(limit=1000)
        stored = [mark for event in events for mark in marks_in(event.content)]
        wanted = self.model.conversation(chat)
        require(LOST, set(stored) >= set(wanted), stored, wanted)
        require(BACK, set(stored) == set(wanted), stored, wanted)
        require(MISPLACED, stored == wanted, stored, wanted)

    def check_store(self) -> None:
        found = marks_in(self.places[0].stored_bytes()) & self.model.erased
        require(BACK, not found, found)

    def check_everything(self) -> None:
        for chat in self.talks:
            self.check_chat(chat)
        for name, person in self.model.people.items():
            notes = {note.key: note.text for note in self.user(name).notes()}
            require(LOST, notes == {key: marks[-1] for key, marks in person.notes.items()}, notes)
            if HAS_MEMORIES:
                asked = {turn.question for turn in self.model.memories(name)} - self.model.erased
                listed = marks_in(self.user(name).memories(limit=1000))
                require(LOST, listed >= asked, listed, asked)
                require(BACK, listed == asked, listed, asked)
        self.check_store()
