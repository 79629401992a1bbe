"""Search a thread's past and the shelves that it may see.

Each search makes one `Query`, whose embedding starts at once and is waited for as late as possible.
`Past` ranks the events in this actor, and the collection's shelves actor ranks the books. The
pager's search comes from `for_request`. Desks and hooks call `best`, and history tools `search`.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import chain, dropwhile

from library_of_context import ops
from library_of_context.actors.base import wait
from library_of_context.actors.embedding.client import Pending
from library_of_context.actors.search.queries import query_for, start_embedding, vector_of
from library_of_context.actors.search.shelves import Find, best_of_each, read_books
from library_of_context.actors.services import Services
from library_of_context.actors.session.history import History
from library_of_context.actors.session.past import Past
from library_of_context.actors.session.requests import RequestLog
from library_of_context.actors.session.results import as_hits, as_match
from library_of_context.model.books import Book, Shelf, visible
from library_of_context.model.events import Event
from library_of_context.model.plain import Json
from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Hit
from library_of_context.model.values import ContextScope, Match, SearchHit
from library_of_context.paging.frames import Passage
from library_of_context.paging.layout import MEMORY
from library_of_context.paging.view import read_passages
from library_of_context.recall import ranking
from library_of_context.recall.column import Array
from library_of_context.recall.matches import Query
from library_of_context.recall.memory import for_the_block
from library_of_context.recall.subjects import Subject, is_remark, searched_part, stated, subject_of
from library_of_context.store.lookup import lookup, stocked

_MOST_KEPT = 96  # of the passages that the last request recalled
_TURNS_READ = 12  # how far back a chain of follow-ups is traced
_MOST_BOOKS = 100  # for one request, as for one search
_FAINT = 0.15  # a cosine that unrelated texts reach
_SPARE_BOOKS = 3  # besides those that could fit, as some will be left out as repeats
_PASSAGES_A_SOURCE = 3  # that are ranked for each event wanted, as several may be of one event
_TOKENS_A_BOOK = 30  # the least that one is likely to take


class Recall:
    def __init__(self, services: Services, history: History, requests: RequestLog) -> None:
        self._services, self._history, self._requests = services, history, requests
        self.past = Past(services, history)
        self._expected: tuple[str, Pending | None] = "", None
        self._last: tuple[str, Pending | None] = "", None  # the next turn may follow it up

    @property
    def held_bytes(self) -> int:
        return self.past.index.held_bytes

    def expect(self, message: str) -> None:
        """Start embedding a message before its request is laid out."""
        if message:
            pending = start_embedding(self._services.embeddings, message, patient=False)
            self._expected = searched_part(message), pending

    def _query(self, subject: Subject, turns: Sequence[Event] = ()) -> Query:
        """`turns` come from `_turns`, if the subject is the user's newest message."""
        (expected, pending), self._expected = self._expected, ("", None)
        if expected != subject.text or not pending:
            pending = start_embedding(self._services.embeddings, subject.text)
        earlier = self._earlier_vector(subject.earlier, turns[1:]) if pending else None
        self._last = subject.text, pending
        today = turns[0].day if turns else None
        query = query_for(subject, self._services.embeddings, pending, today, earlier)
        return replace(query, session_id=self._history.key.session_id)

    def _earlier_vector(self, text: str, turns: Sequence[Event]) -> Array | None:
        """This session has just made it, or else the store may have it."""
        last, pending = self._last
        if pending and last == text and pending.is_ready:
            return vector_of(pending)
        if not self._services.embeddings.reads(text):
            return None
        said = (e for e in turns if e.role == "user" and searched_part(e.content) == text)
        return self.past.stored_vector(event.sequence) if (event := next(said, None)) else None

    def _turns(self) -> list[Event]:
        """The user's newest message and the events before it, newest first."""
        newest = self._history.path[: -_TURNS_READ - 1 : -1]
        events = self._history.stored.events(newest)
        return list(dropwhile(lambda event: event.role != "user", map(events.__getitem__, newest)))

    def _stocked(self, shelves: Sequence[Shelf]) -> list[Shelf]:
        return stocked(self._services.store, self._history.key.collection, shelves)

    def _books(self, find: Find) -> Callable[[], list[Hit]]:
        """Start the shelves' search, and return the function that waits for it."""
        if not find.shelves:
            return list
        reply = self._services.shelves.send(self._history.key.collection, find)
        return partial(wait, reply, self._services.settings.request_timeout_seconds)

    def _read_books(self, hits: Sequence[Hit]) -> Iterator[Passage]:
        return read_books(hits, self._history.stored.sources)

    def _last_recalled(self, shelves: Sequence[Shelf], hidden: Set[int]) -> list[Passage]:
        """The newest turn's first, and each turn's best first."""
        recalled = self._requests.last.layout.recalled if self._requests.last else {}
        refs = [
            ref
            for place in sorted(recalled, reverse=True)
            if place != MEMORY
            for ref in recalled[place]
        ]
        return [
            passage
            for passage in read_passages(self._history.stored, refs[:_MOST_KEPT])
            if (
                passage.source.shelf in shelves
                if isinstance(passage.source, Book)
                else passage.ref.kind != SourceKind.EVENT or passage.ref.key not in hidden
            )
        ]

    def for_request(self, shelves: Sequence[Shelf]) -> "RequestSearch":
        return RequestSearch(self, shelves)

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
        hidden, shelves = self._history.abandoned | set(hidden), self._stocked(shelves)
        if not shelves and len(hidden) >= len(self._history.headers):
            return []
        query = self._query(subject)
        rank = partial(ranking.best, most=_PASSAGES_A_SOURCE * most, relevant_only=False)
        own = self.past.read(self.past.own(query, rank, hidden, filters))
        found = self._books(Find(shelves, query, most, filters, not_from=not_from))()
        return sorted([*self._read_books(found), *own], key=lambda passage: -passage.scores.total)

    def consult(self, op: ops.Consult) -> list[SearchHit]:
        found = self.best(op.shelves, stated(op.subject), op.max_books, op.catalog_filters)
        return as_hits(self._history.key, best_of_each(found, op))

    def search(self, op: ops.Search) -> list[Match]:
        query = self._query(stated(op.subject))
        rank = partial(ranking.best, most=op.max_results, relevant_only=False)
        hits = self.past.own(query, rank, set()) + self.past.of_user(query, rank, None)
        found = list(self.past.read(hits))
        if op.with_books:
            shelves = self._stocked(visible(ContextScope, op.session_id, op.team_ids))
            find = Find(shelves, query, op.max_results, not_from=op.session_id)
            found += self._read_books(self._books(find)())
        found.sort(key=lambda passage: -passage.scores.total)
        near = [p for p in found if p.scores.lexical or p.scores.vector > _FAINT]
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


class RequestSearch:
    """The searches for one request, which share their query. It is the pager's `Search`."""

    def __init__(self, recall: Recall, shelves: Sequence[Shelf]) -> None:
        self._recall, self._history, self._shelves = recall, recall._history, shelves
        self._queries: dict[str, Query] = {}

    def _query(self, asked: str) -> tuple[Query, bool]:
        """`asked` is the user's newest message, which the flag says, or else a stated subject."""
        turns = self._recall._turns()
        is_turn = bool(turns) and turns[0].content == asked
        if asked not in self._queries:
            before = ((event.role, event.content) for event in turns[1:] if is_turn)
            subject = subject_of(asked, before)
            self._queries[asked] = self._recall._query(subject, turns if is_turn else ())
        return self._queries[asked], is_turn

    def memory(self, subject: str, shown: Set[int], tokens: int) -> Iterator[Passage]:
        past, hidden = self._recall.past, self._history.abandoned | set(shown)
        if not past.has_more_than(hidden):
            return iter(())
        self._history.commit()
        choose = partial(for_the_block, tokens=tokens)
        return past.read(past.all(self._query(subject)[0], choose, hidden))

    def passages(self, subject: str, shown: Set[int], tokens: int) -> Iterator[Passage]:
        self._history.commit()
        recall, hidden = self._recall, self._history.abandoned | set(shown)
        shelves = recall._stocked(self._shelves)
        if tokens <= 0 or not (shelves or recall.past.has_more_than(hidden)):
            return iter(())
        query, is_turn = self._query(subject)
        most = min(_MOST_BOOKS, tokens // _TOKENS_A_BOOK + _SPARE_BOOKS)
        session_id = self._history.key.session_id
        found_books = recall._books(
            Find(shelves, query, most, relevant_only=True, not_from=session_id)
        )
        recollect = partial(ranking.recollect, tokens=tokens, asked_for=not is_turn)
        hits, of_books = recall.past.all(query, recollect, hidden), found_books()
        books = recall._read_books(of_books)
        if is_turn:
            books = ranking.books_for_a_turn(of_books, books)
        kept = recall._last_recalled(shelves, hidden) if is_turn and is_remark(subject) else ()
        found = ranking.merged(hits, recall.past.read(hits), books)
        return chain(ranking.kept_for_a_remark(kept), found)
