"""What the session and shelves actors both do to search: make a query, and keep vectors current."""

import time
from concurrent.futures import Future
from functools import cache
from itertools import islice

import numpy as np

from library_of_context.actors.embedding import EmbedderPool, Model
from library_of_context.core.passages import gist
from library_of_context.core.words import terms
from library_of_context.search.column import Array
from library_of_context.search.index import Index, Query
from library_of_context.store import outbox
from library_of_context.store.database import Db

_VECTORS_AT_ONCE = 4096


def query_for(
    pool: EmbedderPool,
    subject: str,
    words: list[str] | None = None,
    started: Future[list[bytes]] | None = None,
) -> Query:
    """`words` and `started` are the subject's terms and embedding, if they are at hand."""
    started = started or (pool.query([gist(subject)]) if subject.strip() else None)
    words = words or terms(subject) or terms(subject, ignored=set())

    @cache
    def vector() -> Array | None:
        found = pool.collect(started)
        return np.frombuffer(found[0], np.float16).astype(np.float32) if found else None

    return Query(subject[:4000], words, time.time(), vector)


def load_vectors(db: Db, index: Index, owner: int, model: Model | None) -> None:
    """Call this in the snapshot in which the index's texts were read.

    A runtime has one model for life and only its vectors are read, so two models never meet.
    """
    if model:
        rows = outbox.vectors_after(db, owner, model.id, index.last_vector)
        while some := list(islice(rows, _VECTORS_AT_ONCE)):
            index.add_vectors([(key, data) for _, key, data in some], model.dimensions)
            index.last_vector = some[-1][0]
