"""Search a thread's past and the shelves that it may see.

`Past` ranks the events, and the collection's shelves actor ranks the books meanwhile. Desks and
hooks call `best`, and history tools `search`. A request's search is in `request_search.py`.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial

from library_of_context import ops
from library_of_context.actors.base import wait
from library_of_context.actors.search.shelves import Find, best_of_each, read_books
from library_of_context.actors.services import Services
from library_of_context.actors.session.history import History
from library_of_context.actors.session.past import Past
from library_of_context.actors.session.project import Project
from library_of_context.actors.session.queries import Queries
from library_of_context.actors.session.results import as_hits, as_match
from library_of_context.model.books import Shelf
from library_of_context.model.plain import Json
from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Hit
from library_of_context.model.values import Match, SearchHit
from library_of_context.paging.frames import Passage
from library_of_context.recall import ranking
from library_of_context.recall.subjects import Subject, stated
from library_of_context.store.lookup import lookup, stocked

_PASSAGES_A_SOURCE = 3  # that are ranked for each event wanted, as several may be of one event


class Recall:
    def __init__(self, services: Services, history: History) -> None:
        self._services, self._history = services, history
        self.past = Past(services, history)
        self.project = Project(services, history, self.past)
        self.queries = Queries(services.embeddings, history, self.past)

    @property
    def held_bytes(self) -> int:
        return self.past.index.held_bytes

    def stocked(self, shelves: Sequence[Shelf]) -> list[Shelf]:
        return stocked(self._services.store, self._history.key.collection, shelves)

    def start_finding(self, find: Find) -> Callable[[], list[Hit]]:
        """Start the shelves' search, and return the function that waits for it."""
        if not find.shelves:
            return list
        reply = self._services.shelves.send(self._history.key.collection, find)
        return partial(wait, reply, self._services.settings.request_timeout_seconds)

    def read_books(self, hits: Sequence[Hit]) -> Iterator[Passage]:
        return read_books(hits, self._history.stored.sources)

    def best(
        self,
        shelves: Sequence[Shelf],
        subject: Subject,
        most: int,
        filters: Json | None,
        hidden: Set[int] = frozenset(),
    ) -> list[Passage]:
        """Passages and books by their own scores."""
        not_from = self._history.key.session_id if hidden else None  # nor copies of the hidden
        hidden, shelves = self._history.abandoned | set(hidden), self.stocked(shelves)
        if not shelves and len(hidden) >= len(self._history.headers):
            return []
        query = self.queries.make(subject)
        rank = partial(ranking.best, most=_PASSAGES_A_SOURCE * most, relevant_only=False)
        own = self.past.read(self.past.own(query, rank, hidden, filters))
        found = self.start_finding(Find(shelves, query, most, filters, not_from=not_from))()
        return sorted([*self.read_books(found), *own], key=lambda passage: -passage.scores.total)

    def consult(self, op: ops.Consult) -> list[SearchHit]:
        found = self.best(op.shelves, stated(op.subject), op.max_books, op.catalog_filters)
        return as_hits(self._history.key, best_of_each(found, op))

    def search(self, op: ops.Search) -> list[Match]:
        query = self.queries.make(stated(op.subject))
        rank = partial(ranking.best, most=op.max_results, relevant_only=False)
        hits = self.past.own(query, rank, set()) + self.past.of_user(query, rank, None)
        found = list(self.past.read(hits))
        if op.with_books:
            shelves = self.stocked(self._history.shelves(op.team_ids))
            find = Find(shelves, query, op.max_results, not_from=op.session_id)
            found += self.read_books(self.start_finding(find)())
        found.sort(key=lambda passage: -passage.scores.total)
        near = [p for p in found if not p.scores.is_faint]
        return [as_match(passage, self._history.abandoned) for passage in near[: op.max_results]]

    def pinned(self, shelves: Sequence[Shelf], book_id: str) -> Passage | None:
        book = lookup(self._services.store, self._history.key.collection, book_id, shelves)
        if book and not book.key and book.origin:
            sequence = book.origin[1]
            return Passage.of(
                Ref(SourceKind.EVENT, sequence, 0, len(book.text)),
                self._history.stored.events([sequence])[sequence],
            )
        return Passage.of(Ref(SourceKind.BOOK, book.key, 0, len(book.text)), book) if book else None
