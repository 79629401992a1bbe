"""Search a thread's own past and the shelves that it may see."""

import heapq
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from concurrent.futures import Future

from library_of_context.actors.base import wait
from library_of_context.actors.searching import load_vectors, query_for
from library_of_context.actors.session.history import History
from library_of_context.actors.shelves import Find, best_of_each
from library_of_context.core import ops
from library_of_context.core.books import Book, Shelf, catalog, event_record, passes
from library_of_context.core.corpus import Text
from library_of_context.core.events import Event, date_of
from library_of_context.core.frames import Candidate, Piece, Ref
from library_of_context.core.passages import gist
from library_of_context.core.plain import Json
from library_of_context.core.values import Match, SearchHit
from library_of_context.core.words import is_small_talk, terms
from library_of_context.search.index import Index, Query
from library_of_context.search.ranking import Hit, Matches
from library_of_context.search.tokenizers import counter
from library_of_context.store import books, events

_FETCHED_TOGETHER = 96
_TOKENS_A_BOOK = 30  # the least that one is likely to take


class Recall:
    def __init__(self, history: History) -> None:
        self._history, self._services = history, history.services
        self._index: Index | None = None
        self._expected: tuple[str, list[str], Future[list[bytes]] | None] = "", [], None

    @property
    def held_bytes(self) -> int:
        return self._index.held_bytes if self._index else 0

    def expect(self, subject: str) -> None:
        """Start embedding a subject while its event is being written."""
        if not is_small_talk(words := terms(subject)):
            started = self._services.pool.query([gist(subject)], patient=False)
            self._expected = subject, words, started

    def _synced(self) -> Index:
        """The thread's index, built at its first use and then extended."""
        index = self._index = Index(of_books=False) if self._index is None else self._index
        with self._services.readers() as db, db:
            if index.last_key < len(self._history.facts):
                rows = events.texts_after(db, self._history.id, index.last_key)
                index.add([Text(*row) for row in rows])
            load_vectors(db, index, self._history.id, self._services.pool.model)
        return index

    def _matches(
        self, query: Query, hidden: Set[int], filters: Json | None = None
    ) -> Matches | None:
        if len(hidden) >= len(self._history.facts) or not len(index := self._synced()):
            return None
        allowed = ~index.mask(hidden)
        if filters:
            with self._services.readers() as db:
                found = events.every(db, self._history.id)
                allowed &= index.mask([e.sequence for e in found if passes(catalog(e), filters)])
        return Matches(index, query, allowed)

    def _candidates(self, hits: Sequence[Hit]) -> Iterator[Candidate]:
        for start in range(0, len(hits), _FETCHED_TOGETHER):
            some = hits[start : start + _FETCHED_TOGETHER]
            found = self._history.events([hit.key for hit in some])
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
        hidden, stocked = self._history.abandoned | set(shown), self._history.stocked(shelves)
        nothing_stored = not stocked and len(hidden) >= len(self._history.facts)
        (expected, words, started), self._expected = self._expected, ("", [], None)
        if expected != subject:
            words, started = terms(subject), None
        if nothing_stored or tokens <= 0 or is_small_talk(words):
            return iter(())
        query = query_for(self._services.pool, subject, words, started)
        matches = self._matches(query, hidden)
        hits = matches.in_context(tokens) if matches else []
        most = min(100, tokens // _TOKENS_A_BOOK + 3)
        found = self._books(
            Find(stocked, query, most, relevant_only=True, not_from=self._history.key.session_id)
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
        hidden, stocked = self._history.abandoned | set(hidden), self._history.stocked(shelves)
        if not stocked and len(hidden) >= len(self._history.facts):
            return []
        query = query_for(self._services.pool, subject)
        matches = self._matches(query, hidden, filters)
        own = self._candidates(matches.best(3 * most, relevant_only=False) if matches else [])
        found = self._books(Find(stocked, query, most, filters, not_from=not_from))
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
        matches = self._matches(query_for(self._services.pool, op.subject), set())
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
        with self._services.readers() as db:
            book = books.lookup(db, self._history.key.collection, book_id, shelves, time.time())
        if book and not book.key and book.origin:
            sequence = book.origin[1]
            return Piece(
                Ref(False, sequence, 0, len(book.text)), self._history.events([sequence])[sequence]
            )
        return Piece(Ref(True, book.key, 0, len(book.text)), book) if book else None
