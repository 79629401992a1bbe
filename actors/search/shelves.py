"""The actor that searches one collection's books. Each shelf has an index of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache

from library_of_context import ops
from library_of_context.actors.base import Actor, Message
from library_of_context.actors.embedding.client import Embeddings
from library_of_context.actors.search.corpus_index import CorpusIndex
from library_of_context.actors.search.queries import query_for, start_embedding
from library_of_context.actors.writer import Writes
from library_of_context.embedding.vectors import stored_by_text
from library_of_context.model.books import Book, Shelf
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.plain import Json
from library_of_context.model.refs import Place, Ref, Source, SourceKind, Sources
from library_of_context.model.scores import Hit
from library_of_context.model.values import SearchHit
from library_of_context.paging.frames import Passage
from library_of_context.recall.index import Index, origin_code
from library_of_context.recall.matches import Matches, Query
from library_of_context.recall.passages import to_embed
from library_of_context.recall.ranking import best
from library_of_context.recall.subjects import stated
from library_of_context.store.lookup import outside_sources
from library_of_context.store.store import Store
from library_of_context.tokenizers import counter

_OPEN_SHELVES = 128  # whose indexes stay in memory; each thread and team may have a shelf
_PASSAGES_A_BOOK = 3  # a first guess at how many passages must be ranked for each book wanted
_WIDENING = 8  # the factor for each retry; ranking again costs more than ranking too many
_EMBEDDED_AT_ONCE = 48  # books; a larger backlog is searched by words until the indexer is done
_READ_FIRST = 16  # hits; most turns use no more, so the rest are read only if they are wanted
_SHOWN_WHOLE = 4000  # characters; of a longer book, the best passages are shown


@dataclass(frozen=True)
class Find(Message[list[Hit]]):
    """Its reply is the hits of the `most` best books, best first. `read_books` reads them."""

    shelves: Sequence[Shelf]
    query: Query
    most: int
    filters: Json | None = None
    relevant_only: bool = False
    not_from: str | None = None  # a session has no use for copies of its own events


def best_of_each(passages: Iterable[Passage], op: ops.Consult) -> list[Passage]:
    first: dict[Place, Passage] = {}
    for passage in sorted(passages, key=lambda passage: -passage.scores.total):
        if passage.scores.total >= op.minimum_relevance:
            first.setdefault(passage.ref.place, passage)
    return list(first.values())[: op.max_books]


def read_books(hits: Sequence[Hit], read: Callable[[list[Ref]], Sources]) -> Iterator[Passage]:
    """A short book comes once and whole. One that has just been deleted is left out."""
    found: dict[Place, Source] = {}
    seen: set[int] = set()
    for some in hits[:_READ_FIRST], hits[_READ_FIRST:]:
        found |= read([hit.ref for hit in some if hit.ref.key not in seen])
        for hit in some:
            if isinstance(book := found.get(hit.ref.place), Book):
                part = Passage.of(hit.ref, book, hit.scores)
                if len(book.text) > _SHOWN_WHOLE:
                    yield part
                elif book.key not in seen:
                    whole = Ref(SourceKind.BOOK, book.key, 0, len(book.text))
                    yield part if whole == hit.ref else Passage.of(whole, book, hit.scores, part)
                seen.add(book.key)


class Shelves(Actor):
    def __init__(
        self,
        store: Store,
        writer: Writes,
        embeddings: Embeddings,
        index_bytes: int,
        collection: str,
    ) -> None:
        super().__init__()
        self._store, self._embeddings, self._collection = store, embeddings, collection
        self._new_index = partial(CorpusIndex, store, writer, most_bytes=index_bytes)
        self._open: LRUCache[CorpusKey, CorpusIndex] = LRUCache(_OPEN_SHELVES)

    def reset(self) -> None:
        self._open.clear()

    def handle(self, message: Find | ops.Consult) -> list[Hit] | list[SearchHit]:
        return self._find(message) if isinstance(message, Find) else self._consult(message)

    def _consult(self, op: ops.Consult) -> list[SearchHit]:
        pending = start_embedding(self._embeddings, op.subject)
        query = query_for(stated(op.subject), self._embeddings, pending)
        hits = self._find(Find(op.shelves, query, op.max_books, op.catalog_filters))
        read = partial(outside_sources, self._store, self._collection)
        return [
            p.scores.hit(b.record(counter()))
            for p in best_of_each(read_books(hits, read), op)
            if isinstance(b := p.source, Book)
        ]

    def _find(self, find: Find) -> list[Hit]:
        shelves = (CorpusKey.of_shelf(self._collection, shelf) for shelf in find.shelves)
        hits = [hit for shelf in shelves for hit in self._best(shelf, find)]
        hits.sort(key=lambda hit: -hit.scores.total)
        self.cached_bytes = sum(shelf.held_bytes for shelf in self._open.values())
        keys = set(list(dict.fromkeys(hit.ref.key for hit in hits))[: find.most])
        return [hit for hit in hits if hit.ref.key in keys]

    def _best(self, key: CorpusKey, find: Find) -> list[Hit]:
        shelf = self._open.get(key) or self._new_index(key)
        self._open[key] = shelf
        if not len(index := shelf.current(self._embeddings.model)):
            return []
        if find.query.vector is not None and (index["vector"][-_EMBEDDED_AT_ONCE:] < 0).any():
            waiting = self._store.waiting_texts(key, _EMBEDDED_AT_ONCE)
            index = shelf.current(self._embeddings.model)  # with what has just stopped waiting
            self._embed_newest(index, waiting, find.query.deadline)
        allowed = shelf.allowed(find.filters) & (index["expires_at"] > find.query.now)
        if find.not_from:
            allowed &= index["origin"] != origin_code(find.not_from)
        matches = Matches(index, find.query, allowed)
        most = _PASSAGES_A_BOOK * find.most
        while True:  # many passages may be of one book
            hits = best(matches, most, relevant_only=find.relevant_only)
            if len(hits) < most or len({hit.ref.key for hit in hits}) >= find.most:
                return hits
            most *= _WIDENING

    def _embed_newest(self, index: Index, waiting: list[tuple[int, str]], deadline: float) -> None:
        """A book that was shelved a moment ago should be found by its meaning too."""
        texts = {book: to_embed(text, role="") for book, text in waiting}
        flat = [part for parts in texts.values() for part in parts]
        if not 0 < len(flat) <= _EMBEDDED_AT_ONCE:
            return
        pending = self._embeddings.query(flat, deadline=deadline)
        if vectors := pending and pending.result():
            stored = zip(texts, stored_by_text(vectors, map(len, texts.values())), strict=True)
            index.add_vectors(list(stored), len(vectors[0]) // 2)  # they came as float16
