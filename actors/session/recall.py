"""Search a thread's own past and the shelves that it may see."""

import heapq
from collections.abc import Iterable, Iterator, Sequence, Set

from library_of_context.actors.base import wait
from library_of_context.actors.embedding.client import Pending
from library_of_context.actors.lookup import lookup, stocked
from library_of_context.actors.searching import CorpusIndex, query_for
from library_of_context.actors.services import Services
from library_of_context.actors.session.history import History
from library_of_context.actors.shelves import Find, best_of_each
from library_of_context.core import ops
from library_of_context.core.books import Book, Shelf, event_record
from library_of_context.core.corpus import CorpusKey
from library_of_context.core.events import Event, date_of
from library_of_context.core.frames import Candidate, Piece, Ref
from library_of_context.core.passages import gist
from library_of_context.core.plain import Json
from library_of_context.core.values import Match, SearchHit
from library_of_context.core.words import is_small_talk, terms
from library_of_context.search.index import Query
from library_of_context.search.ranking import Hit, Matches
from library_of_context.search.tokenizers import counter

_FETCHED_TOGETHER = 96
_TOKENS_A_BOOK = 30  # the least that one is likely to take


class Recall:
    def __init__(self, services: Services, history: History) -> None:
        self._services, self._history = services, history
        self.index = CorpusIndex(services.store, CorpusKey.of_thread(history.key))
        self._expected: tuple[str, Pending | None] = "", None

    @property
    def held_bytes(self) -> int:
        return self.index.held_bytes

    def expect(self, subject: str) -> None:
        """Start embedding a subject while its event is being written."""
        if not is_small_talk(terms(subject)):
            self._expected = (
                subject,
                self._services.embeddings.query([gist(subject)], patient=False),
            )

    def _embedding(self, subject: str) -> Pending | None:
        (expected, pending), self._expected = self._expected, ("", None)
        if expected == subject and pending:
            return pending
        return self._services.embeddings.query([gist(subject)]) if subject.strip() else None

    def _stocked(self, shelves: Sequence[Shelf]) -> list[Shelf]:
        return stocked(self._services.store, self._history.key.collection, shelves)

    def _matches(
        self, query: Query, hidden: Set[int], filters: Json | None = None
    ) -> Matches | None:
        length = len(self._history.facts)
        if len(hidden) >= length:
            return None
        if not len(index := self.index.current(self._services.embeddings.model)):
            return None
        # Another process may have appended since this operation began.
        allowed = self.index.allowed(filters) & ~index.mask(hidden) & (index["key"] <= length)
        return Matches(index, query, allowed)

    def _candidates(self, hits: Sequence[Hit]) -> Iterator[Candidate]:
        for start in range(0, len(hits), _FETCHED_TOGETHER):
            some = hits[start : start + _FETCHED_TOGETHER]
            found = self._history.stored.events([hit.key for hit in some])
            for hit in some:
                piece = Piece(Ref(False, hit.key, hit.start, hit.end), found[hit.key])
                yield Candidate(piece, hit.scores)

    def _books(self, find: Find) -> list[Candidate]:
        if not find.shelves:
            return []
        reply = self._services.shelves.send(self._history.key.collection, find)
        return wait(reply, self._services.settings.request_timeout_seconds)

    def for_prompt(
        self, shelves: Sequence[Shelf], subject: str, shown: Set[int], tokens: int
    ) -> Iterator[Candidate]:
        """Only what is relevant, and with its context."""
        hidden, shelves = self._history.abandoned | set(shown), self._stocked(shelves)
        nothing_stored = not shelves and len(hidden) >= len(self._history.facts)
        if nothing_stored or tokens <= 0 or is_small_talk(terms(subject)):
            return iter(())
        query = query_for(subject, pending := self._embedding(subject))
        matches = self._matches(query, hidden)
        hits = matches.in_context(tokens) if matches else []
        most = min(100, tokens // _TOKENS_A_BOOK + 3)
        found = self._books(
            Find(
                shelves,
                query,
                pending,
                most,
                relevant_only=True,
                not_from=self._history.key.session_id,
            )
        )
        if not found:
            return self._candidates(hits)
        # The thread keeps its own order; its nth passage competes with its nth best score.
        ranks = sorted(-hit.scores.total for hit in hits)
        own = zip(ranks, self._candidates(hits), strict=True)
        merged = heapq.merge(((-c.scores.total, c) for c in found), own, key=lambda pair: pair[0])
        return (candidate for _, candidate in merged)

    def best(
        self,
        shelves: Sequence[Shelf],
        subject: str,
        most: int,
        filters: Json | None,
        hidden: Set[int] = frozenset(),
    ) -> list[Candidate]:
        """Passages and books by their own scores."""
        not_from = self._history.key.session_id if hidden else None  # nor copies of the hidden
        hidden, shelves = self._history.abandoned | set(hidden), self._stocked(shelves)
        if not shelves and len(hidden) >= len(self._history.facts):
            return []
        query = query_for(subject, pending := self._embedding(subject))
        matches = self._matches(query, hidden, filters)
        own = self._candidates(matches.best(3 * most, relevant_only=False) if matches else [])
        found = self._books(Find(shelves, query, pending, most, filters, not_from=not_from))
        return sorted([*found, *own], key=lambda candidate: -candidate.scores.total)

    def consult(self, op: ops.Consult) -> list[SearchHit]:
        found = self.best(op.shelves, op.subject, op.max_books, op.catalog_filters)
        return self.hits(best_of_each(found, op))

    def hits(self, chosen: Iterable[Candidate]) -> list[SearchHit]:
        """One for each source. A book is given whole; of a long event, the chosen passages."""
        by_source: dict[tuple[bool, int], list[Candidate]] = {}
        for candidate in chosen:
            by_source.setdefault(candidate.piece.ref[:2], []).append(candidate)
        hits, thread, count = [], self._history.key, counter()
        for same in by_source.values():
            source, text = same[0].piece.source, same[0].piece.text
            if isinstance(source, Book):
                record = source.record(count)
            else:
                if len(same) > 1:
                    text = "".join(c.piece.text for c in sorted(same, key=lambda c: c.piece.ref))
                record = event_record(thread, source, text, count)
            hits.append(same[0].scores.hit(record))
        return hits

    def search(self, op: ops.Search) -> list[Match]:
        matches = self._matches(query_for(op.subject, self._embedding(op.subject)), set())
        found = self._candidates(
            matches.best(op.max_results, relevant_only=False) if matches else []
        )
        return [
            Match(
                event_id=event.event_id,
                sequence=event.sequence,
                role=event.role,
                date=date_of(event.day),
                text=c.piece.text,
                offset=c.piece.ref.start,
                score=round(c.scores.total, 3),
                abandoned=event.sequence in self._history.abandoned,
            )
            for c in found
            if isinstance(event := c.piece.source, Event)
            and (c.scores.lexical or c.scores.vector > 0.15)
        ]

    def pinned(self, shelves: Sequence[Shelf], book_id: str) -> Piece | None:
        book = lookup(self._services.store, self._history.key.collection, book_id, shelves)
        if book and not book.key and book.origin:
            sequence = book.origin[1]
            return Piece(
                Ref(False, sequence, 0, len(book.text)),
                self._history.stored.events([sequence])[sequence],
            )
        return Piece(Ref(True, book.key, 0, len(book.text)), book) if book else None
