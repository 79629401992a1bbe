"""Rank what a thread may remember: its own events, and those of its user's other threads."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
from msgspec.structs import replace

from library_of_context.actors.base import wait
from library_of_context.actors.search.corpus_index import CorpusIndex
from library_of_context.actors.search.users import Rank, RankEvents, ranked, recent_index
from library_of_context.actors.services import Services
from library_of_context.actors.session.history import History
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.plain import Json
from library_of_context.model.projects import is_project
from library_of_context.model.scores import Hit
from library_of_context.paging.frames import Passage
from library_of_context.recall.column import Array
from library_of_context.recall.index import Index
from library_of_context.recall.matches import Matches, Query
from library_of_context.recall.vector_index import unit
from library_of_context.store.values import Segment

_FETCHED_TOGETHER = 96  # events: about what one request recalls, so the rest are seldom read


class Past:
    def __init__(self, services: Services, history: History) -> None:
        self._store, self._embeddings = services.store, services.embeddings
        self._services, self._history = services, history
        corpus = CorpusKey.of_thread(history.key)
        self.index = CorpusIndex(services.store, services.writer, corpus, services.index_bytes)

    def has_more_than(self, hidden: Set[int]) -> bool:
        return self._is_ranked_with_others or len(hidden) < len(self._history.headers)

    @property
    def _is_ranked_with_others(self) -> bool:
        """A project's other sessions are ranked apart, in `project.py`."""
        return self._history.user_id is not None and not is_project(self._history.user_id)

    def all(self, query: Query, rank: Rank, hidden: Set[int]) -> list[Hit]:
        """A user's threads are ranked as one, so that a newer fact can outrank an older one."""
        if self._is_ranked_with_others:
            return self.of_user(query, rank, hidden)
        return self.own(query, rank, hidden)

    def _index_through(self, sequence: int) -> Index:
        model = self._embeddings.model
        if (index := self.index.complete_through(model, sequence)) is not None:
            return index
        return self.index.current(model)

    def own(
        self, query: Query, rank: Rank, hidden: Set[int], filters: Json | None = None
    ) -> list[Hit]:
        """`hidden` holds sequences."""
        newest = next((s for s in range(len(self._history.headers), 0, -1) if s not in hidden), 0)
        if not newest or not len(index := self._index_through(newest)):
            return []
        allowed = self.index.allowed(filters)
        allowed[index["key"].searchsorted(newest, "right") :] = False
        if earlier := [sequence for sequence in hidden if sequence < newest]:
            allowed &= ~index.mask(earlier)
        return rank(Matches(index, query, allowed))

    def of_user(
        self,
        query: Query,
        rank: Rank,
        hidden: Set[int] | None,
        seconds: float | None = None,
    ) -> list[Hit]:
        """With None for `hidden`, this thread is left out altogether."""
        history = self._history
        if history.user_id is None:
            return []
        corpus = CorpusKey.of_user(history.key.collection, history.user_id)
        through = 0 if hidden is None else len(history.headers)
        asked = RankEvents(query, rank, through, frozenset(hidden or ()))
        reply = self._services.user_searches.send(corpus, asked)
        return wait(reply, seconds or self._services.settings.request_timeout_seconds)

    def of_user_lately(self, query: Query, rank: Rank) -> list[Hit]:
        """In the newest texts of the user's other threads. It waits for no index to load."""
        corpus = CorpusKey.of_user(self._history.key.collection, self._history.user_id or "")
        index, asked = recent_index(self._store, corpus), RankEvents(query, rank, through=0)
        return ranked(index, asked)

    def stored_vector(self, sequence: int) -> Array | None:
        """Of one of this thread's events, at unit length. None if it has none yet."""
        if not (model := self._embeddings.model):
            return None
        corpus, place = CorpusKey.of_thread(self._history.key), Segment(sequence, sequence, None)
        for _, data in self._store.texts_in(corpus, place, model.id).vectors:
            if data:
                first = np.frombuffer(data, np.int8, model.dimensions).astype(np.float32)
                vector: Array = unit(first[None])[0]
                return vector
        return None

    def read(self, hits: Sequence[Hit]) -> Iterator[Passage]:
        """The hits with their text, which is read only as far as the caller goes."""
        stored = self._history.stored
        for start in range(0, len(hits), _FETCHED_TOGETHER):
            some = hits[start : start + _FETCHED_TOGETHER]
            refs = dict.fromkeys(one.ref for hit in some for one in (hit, *hit.context))
            found = stored.sources(list(refs))
            # Another thread's event may have been erased since it was ranked.
            read = {ref: Passage.of(ref, found[ref.place]) for ref in refs if ref.place in found}
            read = {ref: passage for ref, passage in read.items() if passage.text.strip()}
            for hit in (hit for hit in some if hit.ref in read):
                context = (
                    replace(read[c.ref], scores=c.scores) for c in hit.context if c.ref in read
                )
                yield replace(read[hit.ref], scores=hit.scores, context=tuple(context))
