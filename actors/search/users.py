"""The actor that holds the index of all of one user's threads.

A person opens many short chats. If each session loaded its own index of their past, every new chat
would start slowly.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from library_of_context.actors.base import Actor, Message
from library_of_context.actors.embedding.client import Embeddings
from library_of_context.actors.search.corpus_index import CorpusIndex
from library_of_context.actors.writer import Writes
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.refs import SourceKind
from library_of_context.model.scores import Hit
from library_of_context.recall.index import VERSION, Index, origin_code
from library_of_context.recall.matches import Matches, Query
from library_of_context.store.store import Store

Rank = Callable[[Matches], list[Hit]]  # a pure function of `recall/`
# Segments that load in about a tenth of a second, and how many of them may have to be read as text.
_RECENT_SEGMENTS, _RECENT_UNBUILT = 32, 3
_NO_VERSION = -1  # no segment has it, so an outline reads none of their data
_OVERHEAD_BYTES = 20_000  # of an index that holds next to nothing


@dataclass(frozen=True)
class RankEvents(Message[list[Hit]]):
    """For the thread that the query names. In the reply, its own events go by their sequence."""

    query: Query
    rank: Rank
    through: int  # the last of its own events that may be found; 0 for none
    hidden: frozenset[int] = frozenset()  # others that may not


class UserSearch(Actor):
    def __init__(
        self,
        store: Store,
        writer: Writes,
        embeddings: Embeddings,
        index_bytes: int,
        corpus: CorpusKey,
    ) -> None:
        super().__init__()
        self._embeddings, self._index = embeddings, CorpusIndex(store, writer, corpus, index_bytes)

    def reset(self) -> None:
        self._index.drop()

    def handle(self, message: RankEvents) -> list[Hit]:
        index = self._index.current(self._embeddings.model)
        self.cached_bytes = self._index.held_bytes + _OVERHEAD_BYTES
        return ranked(index, message)


def ranked(index: Index, message: RankEvents) -> list[Hit]:
    is_own = index["origin"] == origin_code(message.query.session_id)
    own, allowed = index["sequence"][is_own], ~is_own & ~index["hidden"]
    allowed[is_own] = (own <= message.through) & ~np.isin(own, list(message.hidden))
    hits = message.rank(Matches(index, message.query, allowed)) if allowed.any() else []
    keys = [one.ref.key for hit in hits for one in (hit, *hit.context)]
    rows = index["key"].searchsorted(keys)
    sequences = index["sequence"][rows] * is_own[rows]  # 0 in another thread
    by_key = dict(zip(keys, sequences.tolist(), strict=True))
    return [_placed(hit, by_key) for hit in hits]


def recent_index(store: Store, corpus: CorpusKey) -> Index:
    """The words of the corpus's last segments, which load in a time that does not grow with it."""
    ends, is_last = [0], False
    while not is_last:
        _, segments, is_last = store.outline(corpus, _NO_VERSION, ends[-1])
        ends += (segment.last for segment in segments)
    segments, after, is_last = [], ends[max(0, len(ends) - 1 - _RECENT_SEGMENTS)], False
    while not is_last:
        _, some, is_last = store.outline(corpus, VERSION, after)
        segments, after = segments + some, some[-1].last
    index = Index(of_books=False)
    unbuilt = [segment for segment in segments if not segment.data][-_RECENT_UNBUILT:]
    for segment in segments:
        if segment.data:
            index.add_segment(segment.data)
        elif segment in unbuilt:
            index.add(store.texts_in(corpus, segment, 0).texts)
    return index


def _placed(hit: Hit, sequences: Mapping[int, int]) -> Hit:
    ref = hit.ref._replace(kind=SourceKind.OTHER_THREAD)
    if sequence := sequences[hit.ref.key]:
        ref = hit.ref._replace(key=sequence)
    return Hit(ref, hit.scores, tuple(_placed(one, sequences) for one in hit.context))
