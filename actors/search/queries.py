"""Make a `Query`: start its embedding early, and wait for that only when the search begins."""

import math
import time

from library_of_context.actors.embedding.client import Embeddings, Pending
from library_of_context.embedding.vectors import as_rows
from library_of_context.model.times import day_at, moment
from library_of_context.recall.column import Array
from library_of_context.recall.matches import Query
from library_of_context.recall.passages import gist
from library_of_context.recall.subjects import Subject


def vector_of(pending: Pending | None) -> Array | None:
    """Of one text. None if it has not come in time."""
    return as_rows(found)[0] if (found := pending and pending.result()) else None


def start_embedding(embeddings: Embeddings, text: str, *, patient: bool = True) -> Pending | None:
    """If it is `patient`, it first waits a little for a model that is loading."""
    if patient:
        embeddings.await_model()
    return embeddings.query([gist(text)]) if embeddings.reads(text) else None


def query_for(
    subject: Subject,
    embeddings: Embeddings,
    pending: Pending | None,
    today: int | None = None,
    earlier: Array | None = None,
) -> Query:
    """This waits for `pending`, the embedding of the subject's text, until its deadline.

    `earlier` is the vector of the message that the subject follows up, if the caller has it.
    """
    if pending and earlier is None and embeddings.reads(subject.earlier):
        earlier = vector_of(embeddings.query([gist(subject.earlier)], deadline=pending.deadline))
    if (vector := vector_of(pending)) is not None:
        vector = vector if earlier is None else vector + subject.lean * earlier
        vector = vector / (math.sqrt(vector @ vector) or 1)
    now, model = time.time(), embeddings.model
    return Query(
        subject,
        now,
        today or day_at(*moment(None, now)),
        vector,
        model.calibration if model else None,
        deadline=pending.deadline if pending else 0,
    )
