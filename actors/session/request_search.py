"""Find what a request has room for: passages of the past, books, and the user's messages."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import chain, zip_longest

from propcache.api import cached_property

from library_of_context.actors.search.shelves import Find
from library_of_context.actors.session.history import History
from library_of_context.actors.session.recall import Recall
from library_of_context.model.books import Book, Shelf
from library_of_context.model.events import Event
from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.scores import Hit
from library_of_context.paging.frames import Passage
from library_of_context.paging.layout import MEMORY
from library_of_context.paging.recalling import Found, Wanted
from library_of_context.paging.records import Request
from library_of_context.recall import ranking
from library_of_context.recall.matches import Query
from library_of_context.recall.memory import for_the_block
from library_of_context.recall.subjects import is_remark, subject_of

_MOST_KEPT = 96  # of the passages that the last request recalled
_MOST_BOOKS = 100  # for one request, as for one search
_SPARE_BOOKS = 3  # besides those that could fit, as some will be left out as repeats
_TOKENS_A_BOOK = 30  # the least that one is likely to take


def _alternating(first: Iterable[Passage], second: Iterable[Passage]) -> Iterator[Passage]:
    """Scores from two indexes do not compare, so neither may crowd the other out."""
    return filter(None, chain.from_iterable(zip_longest(first, second)))


def _without(hits: Iterable[Hit], recalled: Set[Ref]) -> list[Hit]:
    """Most hits are in the request already, and need not be read only to be left out."""
    return [
        Hit(hit.ref, hit.scores, tuple(_without(hit.context, recalled)))
        for hit in hits
        if hit.ref not in recalled
    ]


class RequestSearch:
    """A request may search twice, before a cut and after it, with one query."""

    def __init__(
        self, recall: Recall, history: History, last: Request | None, team_ids: Sequence[str]
    ) -> None:
        self._recall, self._history, self._last = recall, history, last
        self._shelves = history.shelves(team_ids)
        self._made: Query | None = None

    def find(self, wanted: Wanted | None) -> Found:
        return Found([*self._passages(wanted)], [*self._memory(wanted)]) if wanted else Found()

    @cached_property
    def _turns(self) -> list[Event]:
        return self._recall.queries.turns()

    def _is_turn(self, subject: str) -> bool:
        """Whether it is the user's newest message, and not a subject that the caller has stated."""
        return bool(self._turns) and self._turns[0].content == subject

    def _query(self, subject: str) -> Query:
        """This waits for the embedder, so it is made only if there is something to search."""
        if self._made is None:
            turns = self._turns if self._is_turn(subject) else []
            before = ((event.role, event.content) for event in turns[1:])
            self._made = self._recall.queries.make(subject_of(subject, before), turns)
        return self._made

    def _memory(self, wanted: Wanted) -> Iterable[Passage]:
        past, hidden = self._recall.past, self._history.abandoned | wanted.shown_to_memory
        if not (wanted.memory_tokens and past.has_more_than(hidden)):
            return ()
        choose = partial(for_the_block, tokens=wanted.memory_tokens)
        return past.read(past.all(self._query(wanted.subject), choose, hidden))

    def _passages(self, wanted: Wanted) -> Iterable[Passage]:
        recall, hidden = self._recall, self._history.abandoned | wanted.shown
        shelves, tokens = recall.stocked(self._shelves), wanted.tokens
        if tokens <= 0 or not (shelves or recall.project.user or recall.past.has_more_than(hidden)):
            return ()
        query, is_turn = self._query(wanted.subject), self._is_turn(wanted.subject)
        most = min(_MOST_BOOKS, tokens // _TOKENS_A_BOOK + _SPARE_BOOKS)
        find = Find(shelves, query, most, relevant_only=True, not_from=query.session_id)
        wait_for_books = recall.start_finding(find)
        recollect = partial(ranking.recollect, tokens=tokens, asked_for=not is_turn)
        hits = _without(recall.past.all(query, recollect, hidden), wanted.recalled)
        books = recall.read_books(of_books := wait_for_books())
        if is_turn:
            books = ranking.books_for_a_turn(of_books, books)
        kept = self._last_recalled(shelves, hidden) if is_turn and is_remark(wanted.subject) else ()
        found = ranking.merged(hits, recall.past.read(hits), books)
        if recall.project.user and is_turn:
            found = _alternating(found, recall.project.recalled(query, tokens))
        return chain(ranking.kept_for_a_remark(kept), found)

    def _last_recalled(self, shelves: Sequence[Shelf], hidden: Set[int]) -> list[Passage]:
        """The newest turn's first, and each turn's best first."""
        recalled = self._last.layout.recalled if self._last else {}
        refs = [
            ref
            for place in sorted(recalled, reverse=True)
            if place != MEMORY
            for ref in recalled[place]
        ]
        return [
            passage
            for passage in self._history.stored.passages(refs[:_MOST_KEPT])
            if (
                passage.source.shelf in shelves
                if isinstance(passage.source, Book)
                else passage.ref.kind != SourceKind.EVENT or passage.ref.key not in hidden
            )
        ]
