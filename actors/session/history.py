"""A thread as it stands, and the one way to change it.

A change is first staged, which shows it to this session alone, and then committed. So a prompt
can be built on new events, and nothing is stored if it cannot be built. If the commit is stale or
the operation fails, the session drops this object and reads the thread again.
"""

import time
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from library_of_context.actors.indexer import Indexing
from library_of_context.actors.session.stored import StoredEvents
from library_of_context.actors.writer import Writes
from library_of_context.model.books import Shelf, visible
from library_of_context.model.counting import MESSAGE_OVERHEAD
from library_of_context.model.events import Event
from library_of_context.model.exchanges import answers_to
from library_of_context.model.thread_state import ThreadState, ranges, spread
from library_of_context.model.users import check_user
from library_of_context.model.values import ContextScope, ContextWatermarks, ThreadKey
from library_of_context.store.store import Store
from library_of_context.store.values import ThreadChanges
from library_of_context.store.writes import ChangeThread, Pairs
from library_of_context.tokenizers import counter
from library_of_context.transcript.alignment import parent_after

_ID_MASK = 0xFFFF  # four hex digits, so that an id from another thread is unlikely to match here
_SUMMED_BY_THE_STORE = 1024  # events; for more, that is quicker than reading their headers


class History:
    def __init__(self, store: Store, writer: Writes, indexing: Indexing, key: ThreadKey) -> None:
        self._store, self._writer, self._indexing, self.key = store, writer, indexing, key
        self.stored = StoredEvents(store, key)
        self.headers = self.stored.headers
        self.version = 0
        self._bound_to: str | None = None
        self._acting_for: str | None = None
        self._binding = False
        self.has_checked_sources = False  # of the events that are staged
        self.state = self._committed_state = ThreadState()
        self.protected: dict[int, Event] = {}
        # The sequences of the conversation as it now stands. A list would take ten times the room.
        self.path = array("i")
        self.abandoned: set[int] = set()
        self._counted = self._tokens = 0
        self._staged_aliases: Pairs = ()
        self._watermarks: ContextWatermarks | None = None

    def follow(self, changes: ThreadChanges) -> None:
        """Take in what others have committed."""
        self.version, self._bound_to = changes.version, changes.user_id
        self.protected = {event.sequence: event for event in changes.protected}
        self._committed_state = changes.state
        known = len(self.headers)
        self.headers.grow_to(changes.length)
        self._move_to(changes.state, known)

    def _move_to(self, state: ThreadState, length_before: int) -> None:
        if (state.path, state.through) == (self.state.path, self.state.through):
            self.path.extend(range(length_before + 1, len(self.headers) + 1))
        else:
            runs = (range(first, last + 1) for first, last in state.runs(len(self.headers)))
            self.path = array("i", chain.from_iterable(runs))
            self._counted = self._tokens = 0
        if state.abandoned != self.state.abandoned:
            self.abandoned = set(spread(state.abandoned))
        self.state = state

    @property
    def user_id(self) -> str | None:
        """The user whose other threads and notes this operation may see."""
        return self._bound_to or self._acting_for

    def shelves(self, team_ids: Sequence[str] = ()) -> tuple[Shelf, ...]:
        """Those whose books this operation may see."""
        return visible(ContextScope, self.key.session_id, team_ids, self.user_id)

    def act_for(self, user_id: str | None, *, binding: bool, needs_no_user: bool) -> None:
        """With `binding`, the next commit gives a thread that has no user to this one."""
        check_user(self._bound_to, user_id, needs_no_user=needs_no_user)
        self._acting_for, self.has_checked_sources = user_id, False
        self._binding = binding and user_id is not None and self._bound_to is None

    def last_turn(self) -> int:
        """The parent of an event that is appended now."""
        return parent_after(self.path, self.headers)

    def numbered(self, drafts: Iterable[Event]) -> list[Event]:
        """Give drafts their sequences, and ids that are short, as models have to read them."""
        now = time.time()
        return [
            replace(
                draft,
                sequence=sequence,
                event_id=draft.event_id or f"{sequence}-{draft.fingerprint & _ID_MASK:04x}",
                created_at=draft.created_at or now,
            )
            for sequence, draft in enumerate(drafts, len(self.headers) + 1)
        ]

    @property
    def is_staged(self) -> bool:
        binds = self._binding and bool(self.headers)
        return binds or bool(self.stored.uncommitted) or self.state != self._committed_state

    def stage(
        self, new: Sequence[Event] = (), state: ThreadState | None = None, aliases: Pairs = ()
    ) -> None:
        """`new` comes from `numbered`."""
        self._staged_aliases += aliases
        known = len(self.headers)
        self.stored.add(new)
        self.protected |= {e.sequence: e for e in new if e.protected and not e.released}
        state = state or self.state
        if new and state.hidden:  # a reply that comes after its message was hidden is hidden too
            hidden = set(spread(state.hidden))
            hidden |= answers_to(hidden, ((event.sequence, event) for event in new))
            state = replace(state, hidden=ranges(sorted(hidden)))
        self._move_to(state, known)

    def commit(self, *, binds: bool = False, **more: Any) -> None:
        """Store what is staged, and these fields of a `ChangeThread`, in one durable transaction.

        With `binds`, the thread becomes the acting user's even if it has no events.
        """
        binds = self._binding and (binds or bool(self.headers))
        if not (self.is_staged or binds or self._staged_aliases or any(more.values())):
            return
        change = ChangeThread(
            self.key,
            self.version,
            events=tuple(self.stored.uncommitted.values()),
            state=None if self.state == self._committed_state else self.state,
            user_id=self._acting_for if binds else None,
            aliases=self._staged_aliases,
            checked=self.has_checked_sources,
            **more,
        )
        self.version, self._watermarks, _ = self._writer.commit(change)
        self._committed_state, self._staged_aliases = self.state, ()
        self._bound_to, self._binding = self._bound_to or change.user_id, False
        self.stored.after_commit()
        for sequence in change.released:
            del self.protected[sequence]
        if change.events or change.revived:
            self._indexing.nudge()

    def append(self, new: Sequence[Event] = (), state: ThreadState | None = None) -> None:
        self.stage(new, state)
        self.commit()

    def watermarks(self) -> ContextWatermarks:
        """As of the last commit, unless `expire_watermarks` has been called since."""
        return self._watermarks or self._store.watermarks(self.key)

    def expire_watermarks(self) -> None:
        self._watermarks = None

    def tokens(self) -> int:
        """What sending the whole conversation would take. Nothing may be staged."""
        new = self.path[self._counted :]
        if len(new) > _SUMMED_BY_THE_STORE:
            self._tokens, new = 0, self.path
            counted, uncounted = self._store.tokens(self.key, self.state.runs(len(self.headers)))
        else:
            counted = sum(self.headers[sequence - 1].tokens or 0 for sequence in new)
            uncounted = [sequence for sequence in new if self.headers[sequence - 1].tokens is None]
        counted += sum(counter()(self.stored.events([s])[s].content) for s in uncounted)
        self._tokens += counted + MESSAGE_OVERHEAD * len(new)
        self._counted = len(self.path)
        return self._tokens
