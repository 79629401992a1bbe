"""The actor that searches one collection's books. Each shelf has an index of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from library_of_context.actors.base import Actor, Message
from library_of_context.actors.searching import load_vectors, query_for
from library_of_context.actors.services import Removed, Services
from library_of_context.core import ops
from library_of_context.core.books import Book, Shelf, passes
from library_of_context.core.corpus import Text
from library_of_context.core.frames import Candidate, Piece, Ref
from library_of_context.core.passages import to_embed
from library_of_context.core.plain import Json
from library_of_context.core.values import SearchHit
from library_of_context.search.index import Index, Query
from library_of_context.search.ranking import Hit, Matches
from library_of_context.search.tokenizers import counter
from library_of_context.store import books, outbox

_OPEN_SHELVES = 128
_EMBEDDED_AT_ONCE = 48  # books; a larger backlog is searched by words until the indexer is done
_SHOWN_WHOLE = 4000  # characters; of a longer book, the best passages are shown


@dataclass(frozen=True)
class Find(Message[list[Candidate]]):
    shelves: Sequence[Shelf]
    query: Query
    most: int
    filters: Json | None = None
    relevant_only: bool = False
    not_from: str | None = None  # a session has no use for copies of its own events


@dataclass(frozen=True)
class Consulting(Message[list[SearchHit]]):
    op: ops.Consult


@dataclass
class _Open:
    """A shelf in memory."""

    index: Index = field(default_factory=lambda: Index(of_books=True))
    metadata: dict[int, Json] = field(default_factory=dict)
    expiry: dict[int, float] = field(default_factory=dict)
    copies: dict[str, set[int]] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)

    def texts(self, new: Iterator[Book]) -> Iterator[Text]:
        for book in new:
            if book.metadata:
                self.metadata[book.key] = book.metadata
            if book.expires_at is not None:
                self.expiry[book.key] = book.expires_at
            if book.origin:
                self.copies.setdefault(book.origin[0], set()).add(book.key)
            yield Text(book.key, book.text, 0, book.importance, book.updated_at)

    def best(self, find: Find) -> list[Hit]:
        expired = {key for key, at in self.expiry.items() if at <= find.query.now}
        allowed = ~self.index.mask(
            self.removed | expired | self.copies.get(find.not_from or "", set())
        )
        if find.filters:
            allowed &= self.index.mask(
                [k for k, m in self.metadata.items() if passes(m, find.filters)]
            )
        matches = Matches(self.index, find.query, allowed)
        most = 3 * find.most
        while True:  # many passages may be of one book
            hits = matches.best(most, relevant_only=find.relevant_only)
            if len(hits) < most or len({hit.key for hit in hits}) >= find.most:
                return hits
            most *= 8


def best_of_each(candidates: Sequence[Candidate], op: ops.Consult) -> list[Candidate]:
    best: dict[tuple[bool, int], Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.scores.total):
        if candidate.scores.total >= op.minimum_relevance:
            best.setdefault(candidate.piece.ref[:2], candidate)
    return list(best.values())[: op.max_books]


class Shelves(Actor):
    def __init__(self, services: Services, collection: str) -> None:
        super().__init__()
        self._services, self._collection = services, collection
        self._open: LRUCache[Shelf, _Open] = LRUCache(_OPEN_SHELVES)

    def reset(self) -> None:
        self._open.clear()

    def handle(self, message: Find | Consulting | Removed) -> Any:
        match message:
            case Find():
                return self._find(message)
            case Consulting(op):
                query = query_for(self._services.pool, op.subject)
                found = self._find(Find(op.shelves, query, op.max_books, op.catalog_filters))
                return [
                    c.scores.hit(b.record(counter()))
                    for c in best_of_each(found, op)
                    if isinstance(b := c.piece.source, Book)
                ]
        for book in message.books:
            if shelf := self._open.get(book.shelf):
                shelf.removed.add(book.key)
                shelf.metadata.pop(book.key, None)
                if 4 * len(shelf.removed) > len(shelf.index):
                    del self._open[book.shelf]
        return None

    def _find(self, find: Find) -> list[Candidate]:
        opened = (self._synced(shelf, find.query) for shelf in find.shelves)
        hits = [hit for shelf in opened if shelf and len(shelf.index) for hit in shelf.best(find)]
        hits.sort(key=lambda hit: -hit.scores.total)
        self.cached_bytes = sum(
            s.index.held_bytes + 300 * len(s.metadata) for s in self._open.values()
        )
        keys = list(dict.fromkeys(hit.key for hit in hits))[: find.most]
        with self._services.readers() as db:
            found = {book.key: book for book in books.by_key(db, keys, find.query.now)}
        candidates, seen = [], set[int]()
        for hit in hits:
            if book := found.get(hit.key):
                part = Piece(Ref(True, hit.key, hit.start, hit.end), book)
                if len(book.text) > _SHOWN_WHOLE:
                    candidates.append(Candidate(part, hit.scores))
                elif hit.key not in seen:
                    whole = Piece(Ref(True, hit.key, 0, len(book.text)), book)
                    candidates.append(Candidate(whole, hit.scores, part))
                seen.add(hit.key)
        return candidates

    def _synced(self, name: Shelf, query: Query) -> _Open | None:
        pool = self._services.pool
        with self._services.readers() as db, db:
            if (owner := books.shelf_id(db, self._collection, name)) is None:
                return None
            shelf = self._open[name] = self._open.get(name) or _Open()
            shelf.index.add([*shelf.texts(books.after(db, owner, shelf.index.last_key))])
            load_vectors(db, shelf.index, owner, pool.model)
            waiting = outbox.waiting_texts(db, owner, _EMBEDDED_AT_ONCE) if pool.model else []
        # A book that was shelved a moment ago should be found by its meaning too.
        texts = {key: to_embed(text, is_book=True) for key, text in waiting}
        flat = [part for parts in texts.values() for part in parts]
        if (
            0 < len(flat) <= _EMBEDDED_AT_ONCE
            and query.vector() is not None
            and (vectors := pool.collect(pool.query(flat)))
        ):
            each = iter(vectors)
            stored = [(key, b"".join(next(each) for _ in parts)) for key, parts in texts.items()]
            shelf.index.add_vectors(stored, len(vectors[0]) // 2)
        return shelf
