"""Search a thread's past and the shelves that it may see.

Each search makes one `Query`, whose embedding starts at once and is waited for as late as possible.
`Past` ranks the events in this actor, and the collection's shelves actor ranks the books. The
pager's search comes from `for_request`. Desks and hooks call `best`, and history tools `search`.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import chain, dropwhile

from library_of_context.actors.base import wait
from library_of_context.actors.embedding.client import Pending
from library_of_context.actors.lookup import lookup, stocked
from library_of_context.actors.searching import query_for, start_embedding, vector_of
from library_of_context.actors.services import Services
from library_of_context.actors.session.history import History
from library_of_context.actors.session.past import Past
from library_of_context.actors.session.requests import RequestLog
from library_of_context.actors.session.results import as_hits, as_match
from library_of_context.actors.shelves import Find, best_of_each, read_books
from library_of_context.core import ops
from library_of_context.core.books import Book, Shelf, visible
from library_of_context.core.events import Event
from library_of_context.core.frames import Passage
from library_of_context.core.paging.recalling import FindPassages
from library_of_context.core.paging.view import read_passages
from library_of_context.core.plain import Json
from library_of_context.core.refs import Ref, SourceKind
from library_of_context.core.subjects import (
    Subject,
    has_topic,
    is_remark,
    is_small_talk,
    searched_part,
    stated,
    subject_of,
)
from library_of_context.core.values import ContextScope, Match, SearchHit
from library_of_context.search import ranking, reading
from library_of_context.search.column import Array
from library_of_context.search.matches import Query
from library_of_context.search.ranking import Hit

_MOST_KEPT = 96  # of the passages that the last request recalled
_TURNS_READ = 12  # how far back a chain of follow-ups is traced
_NEW_IN_A_TURN = 2  # events: the last reply, and the user's message
_READ_AHEAD_CHARS = 8000  # a longer text takes more time to read than the vector does to come
_MOST_BOOKS = 100  # for one request, as for one search
_FAINT = 0.15  # a cosine that unrelated texts reach
_SPARE_BOOKS = 3  # besides those that could fit, as some will be left out as repeats
_PASSAGES_A_SOURCE = 3  # that are ranked for each event wanted, as several may be of one event
_TOKENS_A_BOOK = 30  # the least that one is likely to take


def _read_ahead(events: Sequence[Event]) -> None:
    """While a turn waits for its vector. The index will want these readings at the next cut."""
    for event in events:
        if len(event.content) <= _READ_AHEAD_CHARS:
            reading.read(event.content, event.role, False)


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
        if has_topic(message):
            pending = start_embedding(self._services.embeddings, message, patient=False)
            self._expected = searched_part(message), pending

    def _query(self, subject: Subject, turns: Sequence[Event] = ()) -> tuple[Query, Pending | None]:
        """`turns` come from `_turns`, if the subject is the user's newest message."""
        (expected, pending), self._expected = self._expected, ("", None)
        if expected != subject.text or not pending:
            pending = start_embedding(self._services.embeddings, subject.text)
        earlier = self._earlier_vector(subject.earlier, turns[1:]) if pending else None
        self._last = subject.text, pending
        today = turns[0].day if turns else None
        return query_for(subject, self._services.embeddings, pending, today, earlier), pending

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
        refs = [ref for place in sorted(recalled, reverse=True) for ref in recalled[place]]
        return [
            passage
            for passage in read_passages(self._history.stored, refs[:_MOST_KEPT])
            if (
                passage.source.shelf in shelves
                if isinstance(passage.source, Book)
                else passage.ref.kind != SourceKind.EVENT or passage.ref.key not in hidden
            )
        ]

    def for_request(self, shelves: Sequence[Shelf]) -> FindPassages:
        """The pager may ask both before a cut and after it. The two searches share their query."""
        return partial(self._for_the_pager, shelves, {})

    def _for_the_pager(
        self,
        shelves: Sequence[Shelf],
        queries: dict[str, tuple[Query, Pending | None]],
        asked: str,
        shown: Set[int],
        tokens: int,
    ) -> Iterator[Passage]:
        """As much as `asked` needs. It is the user's newest message, or else a stated subject."""
        hidden, shelves = self._history.abandoned | set(shown), self._stocked(shelves)
        if tokens <= 0 or not (shelves or self.past.has_more_than(hidden)):
            return iter(())
        turns = self._turns()
        is_turn = bool(turns) and turns[0].content == asked
        is_reply = is_turn and any(event.role == "assistant" for event in turns)
        if not has_topic(asked) and (is_reply or is_small_talk(asked)):
            wishes = self.past.all(Query(stated(""), 0, 0), ranking.wishes, hidden)
            kept = self._last_recalled(shelves, hidden) if is_reply and is_remark(asked) else ()
            return chain(self.past.read(wishes), ranking.kept_for_a_remark(kept))
        if asked not in queries:
            before = ((event.role, event.content) for event in turns[1:] if is_turn)
            queries[asked] = self._query(subject_of(asked, before), turns if is_turn else ())
        query, pending = queries[asked]
        most = min(_MOST_BOOKS, tokens // _TOKENS_A_BOOK + _SPARE_BOOKS)
        session_id = self._history.key.session_id
        found_books = self._books(
            Find(shelves, query, pending, most, relevant_only=True, not_from=session_id)
        )
        if pending and not pending.is_ready:
            _read_ahead(turns[:_NEW_IN_A_TURN])
        recollect = partial(ranking.recollect, tokens=tokens, asked_for=not is_turn)
        hits, of_books = self.past.all(query, recollect, hidden), found_books()
        books = self._read_books(of_books)
        if is_turn:
            books = ranking.books_for_a_turn(of_books, books)
        return ranking.merged(hits, self.past.read(hits), books)

    def best(
        self,
        shelves: Sequence[Shelf],
        subject: str,
        most: int,
        filters: Json | None,
        hidden: Set[int] = frozenset(),
    ) -> list[Passage]:
        """Passages and books by their own scores."""
        not_from = self._history.key.session_id if hidden else None  # nor copies of the hidden
        hidden, shelves = self._history.abandoned | set(hidden), self._stocked(shelves)
        if not shelves and len(hidden) >= len(self._history.facts):
            return []
        query, pending = self._query(stated(subject))
        rank = partial(ranking.best, most=_PASSAGES_A_SOURCE * most, relevant_only=False)
        own = self.past.read(self.past.own(query, rank, hidden, filters))
        found = self._books(Find(shelves, query, pending, most, filters, not_from=not_from))()
        return sorted([*self._read_books(found), *own], key=lambda passage: -passage.scores.total)

    def consult(self, op: ops.Consult) -> list[SearchHit]:
        found = self.best(op.shelves, op.subject, op.max_books, op.catalog_filters)
        return as_hits(self._history.key, best_of_each(found, op))

    def search(self, op: ops.Search) -> list[Match]:
        query, pending = self._query(stated(op.subject))
        rank = partial(ranking.best, most=op.max_results, relevant_only=False)
        hits = self.past.own(query, rank, set()) + self.past.of_user(query, rank, None)
        found = list(self.past.read(hits))
        if op.with_books:
            shelves = self._stocked(visible(ContextScope, op.session_id, op.team_ids))
            find = Find(shelves, query, pending, op.max_results, not_from=op.session_id)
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
