"""What the upper actors may call on. Waiting goes one way, towards these."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from library_of_context.actors.base import Mailbox, Message
from library_of_context.actors.embedding import EmbedderPool
from library_of_context.actors.indexer import Work
from library_of_context.actors.registry import Registry
from library_of_context.actors.scheduler import Until
from library_of_context.actors.writer import Write, scrub_wal
from library_of_context.core.books import Book
from library_of_context.core.limits import RuntimeSettings
from library_of_context.core.passages import to_embed
from library_of_context.store import outbox
from library_of_context.store.database import Db, Readers

T = TypeVar("T")
_SCRUB_SECONDS = 30


@dataclass(frozen=True)
class Removed(Message[None]):
    """News for a collection's shelves: these books are gone."""

    books: Sequence[Book]


@dataclass(frozen=True)
class Services:
    settings: RuntimeSettings
    readers: Readers
    writer: Mailbox
    pool: EmbedderPool
    indexer: Mailbox
    scheduler: Mailbox
    shelves: Registry[str]
    background: bool  # False in a process that only stores, and leaves embedding to the next owner

    def write(self, change: Callable[[Db], T]) -> T:
        """Commit durably, and let the indexer know."""
        result = self.writer.ask(Write(change))
        if self.background and not self.indexer.depth:
            self.indexer.send(Work())
        return result

    def indexed(self, owner: int | None, seconds: float) -> Future[bool]:
        """Whether the model loaded and the owner's texts, or all, were indexed in time."""

        def outlook() -> bool | None:
            if self.pool.loading:
                return None
            with self.readers() as db:
                return outbox.outlook(db, owner)

        self.pool.load()
        self.indexer.send(Work(owner, urgent=True))
        return self.scheduler.send(Until(outlook, seconds))

    def removed(self, books: Sequence[Book]) -> None:
        for collection in {book.collection for book in books}:
            self.shelves.tell_if_live(
                collection, Removed([b for b in books if b.collection == collection])
            )

    def erased(self, books: Sequence[Book], event_texts: Iterable[str] = ()) -> None:
        """Clear the last traces of what a write has just erased."""
        self.removed(books)
        embedded = [part for book in books for part in to_embed(book.text, is_book=True)]
        self.pool.cache.erase([*embedded, *event_texts])
        scrub_wal(self.writer, _SCRUB_SECONDS)
