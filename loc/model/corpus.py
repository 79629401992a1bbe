"""A corpus is what one index covers: a thread's events, a shelf's books or a user's events.

Its texts have keys that rise in the order in which they were stored.
"""

from typing import Literal, NamedTuple

from library_of_context.model.books import Shelf
from library_of_context.model.values import ThreadKey

Kind = Literal["history", "user", "project", "team", "thread", "personal"]  # the last four: shelves


class CorpusKey(NamedTuple):
    collection: str
    kind: Kind
    name: str

    @classmethod
    def of_thread(cls, thread: ThreadKey) -> "CorpusKey":
        return cls(thread.collection, "history", thread.session_id)

    @classmethod
    def of_shelf(cls, collection: str, shelf: Shelf) -> "CorpusKey":
        return cls(collection, shelf.scope.value, shelf.owner)

    @classmethod
    def of_user(cls, collection: str, user_id: str) -> "CorpusKey":
        return cls(collection, "user", user_id)

    @property
    def holds_books(self) -> bool:
        return self.kind not in ("history", "user")


class Text(NamedTuple):
    """What an index needs of an event or a book."""

    key: int  # a thread's sequence; in a shelf or a user's corpus, the key of a book
    text: str
    day: int
    importance: float
    at: float
    role: str = ""  # empty for a book
    origin: str = ""  # the session that a shared copy, or a user's event, is from
    expires_at: float | None = None
    sequence: int = 0  # of a user's event, in its own thread
    hidden: bool = False  # a user's event that only its own thread may find
    speaker: str = ""  # their name, by which the text is also found
