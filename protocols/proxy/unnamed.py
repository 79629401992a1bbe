"""Find the thread of a request that names none, by its transcript.

A request continues a thread if it holds most of that thread and also its newest turn. Any other
starts a new thread. So two conversations that open alike stay apart, and so do calls that share
only their examples. An edit further back starts a new thread, and the old one stays as it was.
"""

import threading
import uuid
from collections.abc import Sequence
from itertools import islice

from library_of_context.dialects import Dialect
from library_of_context.dialects.messages import read_message
from library_of_context.hosts.profile import UNNAMED
from library_of_context.model.plain import Json
from library_of_context.model.thread_state import spread
from library_of_context.model.values import INSTRUCTION_ROLES, ThreadKey
from library_of_context.store.store import Store
from library_of_context.store.values import Seen
from library_of_context.transcript.alignment import Incoming
from library_of_context.transcript.parsing import parse

_ID_CHARS = 12
_MOST_THREADS = 256  # the latest that can be found again
_MOST_COMPARED = 32  # of those that share a turn with a request; each costs a read

Turns = Sequence[Incoming]


def turns_of(dialect: Dialect, messages: Sequence[Json]) -> Turns:
    read = (parse(*read_message(dialect, m, index)).seen for index, m in enumerate(messages))
    return [turn for turn in read if turn.role not in INSTRUCTION_ROLES]


def _fingerprints(turns: Turns) -> set[int]:
    return {turn.fingerprint for turn in turns}


def _last(turns: Turns, *, by_the_model: bool) -> Incoming | None:
    return next((t for t in reversed(turns) if (t.role == "assistant") == by_the_model), None)


def _continues(request: Turns, thread: Turns) -> bool:
    ours, theirs = _fingerprints(request), _fingerprints(thread)
    if (reply := _last(request, by_the_model=True)) is None:
        return ours == theirs  # it is sent again, as it has had no reply
    has_the_reply = reply.fingerprint == thread[-1].fingerprint
    if has_the_reply and reply.distinctive:
        return True
    asked = _last(thread, by_the_model=False)
    has_most = 2 * len(ours & theirs) > min(len(ours), len(theirs))
    return has_most and (has_the_reply or (asked is not None and asked.fingerprint in ours))


class UnnamedThreads:
    """Requests are read on several threads, so it has a lock."""

    def __init__(self, store: Store, collection: str, user_id: str, host: str) -> None:
        self._store, self._collection, self._lock = store, collection, threading.Lock()
        self._user_id, self._host = user_id, host
        self._known: dict[str, Turns] | None = None  # each one's last request; the latest last

    def _stored(self, session_id: str) -> Turns:
        key = ThreadKey(self._collection, session_id)
        thread = self._store.changes(key, Seen())
        if not thread or not thread.length or thread.state.origin.host != self._host:
            return []
        headers = self._store.headers(key, 1, thread.length)
        path = (
            headers[s - 1] for s in spread(thread.state.runs(thread.length)) if s <= len(headers)
        )
        return [
            Incoming(h.fingerprint, h.role, False) for h in path if h.role not in INSTRUCTION_ROLES
        ]

    def _threads(self) -> dict[str, Turns]:
        if self._known is None:
            latest = self._store.threads(self._collection, self._user_id, _MOST_THREADS, None)
            stored = ((t.session_id, self._stored(t.session_id)) for t in reversed(latest))
            self._known = {session_id: turns for session_id, turns in stored if turns}
        return self._known

    def _nearest(self, request: Turns) -> list[tuple[str, Turns]]:
        """Those that share a turn with it: the closest first, and of equals the latest."""
        asked, found = _fingerprints(request), []

        def distance(candidate: tuple[str, Turns]) -> tuple[int, int]:
            held = _fingerprints(candidate[1])
            return -len(asked & held), len(held - asked)

        latest_first = reversed(self._threads().items())
        sharing = ((name, sent) for name, sent in latest_first if asked & _fingerprints(sent))
        for session_id, sent in islice(sharing, _MOST_COMPARED):
            stored = self._stored(session_id)  # it has the reply, unless the thread was erased
            is_stored = sent[-1].fingerprint in _fingerprints(stored)
            found.append((session_id, stored if is_stored else sent))
        return sorted(found, key=distance)

    def nearest(self, request: Turns) -> str | None:
        """For a side call, which quotes a thread and is no turn of it."""
        with self._lock:
            return next((session_id for session_id, _ in self._nearest(request)), None)

    def _continued(self, request: Turns) -> str | None:
        return next((name for name, t in self._nearest(request) if _continues(request, t)), None)

    def thread_of(self, request: Turns, known: str | None = None) -> str:
        """`known` is its thread's id, if the host's own files tell it."""
        with self._lock:
            session_id = known or self._continued(request) or UNNAMED + uuid.uuid4().hex[:_ID_CHARS]
            threads = self._threads()
            threads.pop(session_id, None)
            threads[session_id] = request
            if len(threads) > _MOST_THREADS:
                del threads[next(iter(threads))]
            return session_id
