"""List, search, hide and erase what a user's chats may be shown of one another."""

import math
import time
from functools import partial

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.base import wait
from library_of_context.actors.search.queries import query_for, start_embedding
from library_of_context.actors.search.users import RankEvents
from library_of_context.actors.services import Services
from library_of_context.dialects.said import said_in
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import NotFoundError
from library_of_context.model.events import Event
from library_of_context.model.exchanges import exchange_of
from library_of_context.model.refs import OtherEvent
from library_of_context.model.thread_state import ranges, spread
from library_of_context.model.users import Memory, Visibility
from library_of_context.recall import ranking
from library_of_context.recall.subjects import stated
from library_of_context.store.computed import LAST_KEY
from library_of_context.store.lookup import Located, by_record_id
from library_of_context.store.retrying import retrying
from library_of_context.store.writes import ChangeThread

_PASSAGES_A_MESSAGE = 3  # that are ranked for each message wanted, as several may be of one
_LOOK_BACK = 64  # events before an erased one, for the nearest that still has a key


def _memory(found: OtherEvent) -> Memory:
    event = found.event
    text = said_in(event).text or event.content
    return Memory(found.id, found.thread.session_id, text, event.occurred_at, event.role)


class Memories:
    """Any actor may change them: a thread's version puts the changes in one order."""

    def __init__(self, services: Services, collection: str, user_id: str) -> None:
        self._services, self._store = services, services.store
        self._user = CorpusKey.of_user(collection, user_id)

    def _located(self, name: str) -> Located:
        found = by_record_id(self._store, self._user.collection, name)
        if not found or found.thread.user_id != self._user.name:
            raise NotFoundError(f"The user has no memory {name!r}. List or search them for ids.")
        return found

    def _after(self, last: ops.ListedMemory) -> tuple[float, int]:
        """Where the next page starts. The last of this one may have been erased meanwhile."""
        try:
            key, _, event = self._located(last.id)
        except NotFoundError:
            if last.occurred_at is None:
                raise
            return last.occurred_at, LAST_KEY
        if own := self._store.user_keys(key, [event.sequence]):
            return event.occurred_at, own[0]
        earlier = self._store.user_keys(key, [*range(event.sequence - _LOOK_BACK, event.sequence)])
        return event.occurred_at, max(earlier, default=0) + 1

    def page(self, op: ops.ListMemories) -> list[Memory]:
        last = ops.ListedMemory(op.before) if isinstance(op.before, str) else op.before
        before = self._after(last) if last else (math.inf, 0)
        visibility = Visibility.HIDDEN if op.hidden else Visibility.SHARED
        return [
            *map(_memory, self._store.messages_of_user(self._user, visibility, op.limit, before))
        ]

    def search(self, op: ops.SearchMemories) -> list[Memory]:
        services, subject = self._services, stated(op.subject)
        pending = start_embedding(services.embeddings, subject.text)
        rank = partial(ranking.best_said, most=_PASSAGES_A_MESSAGE * op.max_results)
        asked = RankEvents(query_for(subject, services.embeddings, pending), rank, through=0)
        reply = services.user_searches.send(self._user, asked)
        hits = wait(reply, services.settings.request_timeout_seconds)
        keys = [*dict.fromkeys(hit.ref.key for hit in hits if not hit.scores.is_faint)]
        found = {one.key: one for one in self._store.user_events(self._user.collection, keys)}
        return [_memory(found[key]) for key in keys if key in found][: op.max_results]

    def _exchange(self, found: Located) -> list[int]:
        headers = self._store.headers(found.key, 1, max(found.thread.length, found.event.sequence))
        if len(headers) < found.event.sequence:
            raise NotFoundError("That memory has just been erased.")
        return exchange_of(found.event.sequence, headers)

    def set_hidden(self, name: str, *, is_hidden: bool) -> None:
        def attempt() -> None:
            found = self._located(name)
            state, exchange = found.thread.state, set(self._exchange(found))
            before = set(spread(state.hidden))
            hidden = ranges(sorted(before | exchange if is_hidden else before - exchange))
            if hidden != state.hidden:
                state = replace(state, hidden=hidden, hidden_at=time.time_ns())
                self._services.writer.commit(
                    ChangeThread(found.key, found.thread.version, state=state)
                )

        retrying(attempt)

    def erase(self, name: str) -> None:
        def exchange() -> list[Event]:
            found = self._located(name)
            return self._store.events(found.key, self._exchange(found))

        self._services.eraser.erase_events(self._located(name).key, exchange)
        self._services.eraser.finish()
