"""A session's queries. Each leans on the turns before it, whose vectors are seldom made twice."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from library_of_context.actors.embedding.client import Embeddings, Pending
from library_of_context.actors.search.queries import query_for, start_embedding, vector_of
from library_of_context.actors.session.history import History
from library_of_context.actors.session.past import Past
from library_of_context.model.events import Event
from library_of_context.recall.column import Array
from library_of_context.recall.matches import Query
from library_of_context.recall.subjects import Subject, searched_part

_TURNS_READ = 12  # how far back a chain of follow-ups is traced


class Queries:
    def __init__(self, embeddings: Embeddings, history: History, past: Past) -> None:
        self._embeddings, self._history, self._past = embeddings, history, past
        self._expected: tuple[str, Pending | None] = "", None
        self._last: tuple[str, Pending | None] = "", None  # the next turn may follow it up

    def expect(self, message: str) -> None:
        """Start embedding a message, while its request is being laid out."""
        if message:
            pending = start_embedding(self._embeddings, message, patient=False)
            self._expected = searched_part(message), pending

    def make(self, subject: Subject, turns: Sequence[Event] = ()) -> Query:
        """`turns` come from `turns`, if the subject is the user's newest message."""
        (expected, pending), self._expected = self._expected, ("", None)
        if expected != subject.text or not pending:
            pending = start_embedding(self._embeddings, subject.text)
        earlier = self._earlier_vector(subject.earlier, turns[1:]) if pending else None
        self._last = subject.text, pending
        today = turns[0].day if turns else None
        query = query_for(subject, self._embeddings, pending, today, earlier)
        return replace(query, session_id=self._history.key.session_id)

    def _earlier_vector(self, text: str, turns: Sequence[Event]) -> Array | None:
        """This session has just made it, or else the store may have it."""
        last, pending = self._last
        if pending and last == text and pending.is_ready:
            return vector_of(pending)
        if not self._embeddings.reads(text):
            return None
        said = (e for e in turns if e.role == "user" and searched_part(e.content) == text)
        return self._past.stored_vector(event.sequence) if (event := next(said, None)) else None

    def turns(self) -> list[Event]:
        """The user's newest message and the events before it, newest first."""
        newest = self._history.path[: -_TURNS_READ - 1 : -1]
        events = self._history.stored.events(newest)
        return list(dropwhile(lambda event: event.role != "user", map(events.__getitem__, newest)))
