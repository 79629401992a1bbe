"""Store what is new in a caller's transcript, and follow it onto its present branch.

This reads and stages. The matching itself is in `loc/transcript/`, whose way in is `changes_by`.
"""

import time
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from library_of_context.actors.session.erased import link_copies, without_erased_quotes
from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.actors.session.recognising import Recogniser
from library_of_context.actors.session.requests import RequestLog
from library_of_context.dialects import Dialect
from library_of_context.model.counting import Counter
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event
from library_of_context.model.parts import readable
from library_of_context.model.plain import Json
from library_of_context.model.thread_state import ThreadState, ranges
from library_of_context.model.times import moment
from library_of_context.model.values import INSTRUCTION_ROLES, Dropped
from library_of_context.recall.subjects import is_small_talk
from library_of_context.store.store import Store
from library_of_context.transcript import resuming
from library_of_context.transcript.alignment import OURS, Incoming
from library_of_context.transcript.changes import changes_by, draft_of
from library_of_context.transcript.parsing import Parsed, Transcript
from library_of_context.transcript.splitting import SplitMessage, rejoined
from library_of_context.transcript.thread import StoredThread
from library_of_context.transcript.tombstones import Resent, unforgotten


def _arrival(dialect: Dialect, message: Json, parsed: Parsed) -> resuming.Arrival:
    return resuming.Arrival(parsed.seen.fingerprint, *dialect.read(message))


class Transcripts:
    def __init__(
        self, store: Store, history: History, fingerprints: Fingerprints, requests: RequestLog
    ) -> None:
        self._store, self._history = store, history
        self._fingerprints, self._requests = fingerprints, requests
        self._tombstones = store.tombstones(history.key)
        self._recogniser = Recogniser(store, history, fingerprints, self._tombstones)

    def _thread(self) -> StoredThread:
        history, last = self._history, self._requests.last
        start = last.layout.start if last else 0
        return StoredThread(
            history.path,
            history.headers.every(),
            self._fingerprints.known,
            history.abandoned,
            history.path[start] if start < len(history.path) else 0,
            history.state.compacted,
        )

    def _recorded_by_hooks(self, thread: StoredThread) -> dict[int, Event]:
        """The events at the end of the path that no request has had, if hooks recorded them."""
        last, events = self._requests.last, self._history.stored.events
        through = max((end for _, end in last.path), default=0) if last else 0
        later = resuming.recorded_since(thread, through)
        if not (later and resuming.is_in_a_hooks_form(events(later[:1])[later[0]])):
            return {}
        found = events(later)
        return {sequence: found[sequence] for sequence in later}

    def _take_in(
        self, dialect: Dialect, given: Sequence[Json], *, keep: bool
    ) -> tuple[Transcript, resuming.Resumption]:
        """The transcript less a forgotten thread's messages, and what hooks have recorded of it."""
        messages, parsed, splits = read = self._recogniser.read(dialect, given, keep=keep)
        if not self._tombstones:
            return read, self._resumption(dialect, messages, parsed)
        kept = self._unforgotten(dialect, messages, [one.seen for one in parsed])
        read = Transcript([messages[i] for i in kept], [parsed[i] for i in kept], splits)
        resumed = self._resumption(dialect, read.messages, read.parsed)
        if not self._requests.last:
            arrivals = [*map(partial(_arrival, dialect), messages, parsed)]
            left = resuming.left_of_a_forgotten_thread(arrivals, set(kept))
            resumed.erased.update(place for place, index in enumerate(kept) if index in left)
        return read, resumed

    def _resumption(
        self, dialect: Dialect, messages: Sequence[Json], parsed: Sequence[Parsed]
    ) -> resuming.Resumption:
        history, last, thread = self._history, self._requests.last, self._thread()
        recorded = self._recorded_by_hooks(thread)
        tombstones = () if last else self._tombstones
        if not (recorded or tombstones):
            return resuming.Resumption(history.path.tolist())
        start, unsent = 0, set(recorded)
        for one, s in zip(parsed, history.path, strict=False):
            if s in unsent or history.headers[s - 1].fingerprint != one.seen.fingerprint:
                break
            start += 1
        rest = {i: _arrival(dialect, messages[i], parsed[i]) for i in range(start, len(parsed))}
        return resuming.resumed(thread, recorded, rest, tombstones)

    def _turns(self, dialect: Dialect, messages: Sequence[Json]) -> list[int]:
        parsed = self._recogniser.read(dialect, messages, keep=False).parsed
        return [one.seen.fingerprint for one in parsed if one.seen.role not in INSTRUCTION_ROLES]

    def is_stranger(self, dialect: Dialect, messages: Sequence[Json]) -> bool:
        turns, known = self._turns(dialect, messages), self._fingerprints.known
        return bool(self._history.headers) and not any(turn in known for turn in turns)

    def is_latest(self, dialect: Dialect, messages: Sequence[Json]) -> bool:
        turns, known = self._turns(dialect, messages), self._fingerprints.known
        return bool(turns) and self._history.last_turn() in known.get(turns[-1], ())

    def _unforgotten(
        self, dialect: Dialect, messages: Sequence[Json], seen: Sequence[Incoming]
    ) -> list[int]:
        """The places of the messages that `forget_thread` did not erase."""
        known = self._fingerprints.known

        def said(one: Incoming, message: Json) -> Resent:
            short = one.fingerprint in self._tombstones and not one.distinctive
            small_talk = short and is_small_talk(readable(dialect.read(message)[1]))
            return Resent(one, small_talk, len(known.get(one.fingerprint, ())))

        kept = unforgotten(list(map(said, seen, messages)), self._tombstones)
        if len(kept) < len(seen) and all(seen[index].role in INSTRUCTION_ROLES for index in kept):
            raise InputError(
                "This thread was forgotten, with all of these messages. Use a new session id."
            )
        return kept

    def without_erased(self, dialect: Dialect, messages: Sequence[Json]) -> list[Json]:
        """For a request that is passed on but is not of the thread. It stores nothing."""
        (messages, parsed, splits), resumed = self._take_in(dialect, messages, keep=False)
        known, headers = self._fingerprints.known, self._history.headers

        marks = [one.seen.fingerprint for one in parsed]
        erased = {
            mark
            for mark in set(marks)
            if any(headers[s - 1].forgotten for s in known.get(mark, ()) if s != OURS)
        }

        def cleared(index: int) -> Json:
            is_erased = index in resumed.erased or marks[index] in erased
            return dialect.skeleton(messages[index]) if is_erased else messages[index]

        return rejoined([*map(cleared, range(len(messages)))], splits)

    def sync(
        self,
        dialect: Dialect,
        messages: Sequence[Json],
        state: ThreadState,
        count: Counter,
        dropped: Dropped | None,
        *,
        redact: bool,
    ) -> tuple[dict[int, Json], list[SplitMessage]]:
        """Stage what is new.

        Returns the caller's copy of each event on the path, by sequence, and what to join again.
        """
        history, thread = self._history, self._thread()
        transcript, resumed = self._take_in(dialect, messages, keep=True)
        now = moment(None, time.time())
        changes = changes_by(transcript, thread, resumed, dialect, now, count, redact=redact)
        new = history.numbered(without_erased_quotes(self._store, history, changes.drafts))
        if changes.path != [*history.path, *(event.sequence for event in new)]:
            dropped = dropped or ("trimmed" if changes.has_new_summary else None)
            compared = history.stored.events(changes.removed.compared)
            edited = changes.removed.newly_abandoned(dropped, compared)
            abandoned = (history.abandoned | edited | resumed.abandoned) - set(changes.path)
            state = replace(
                state,
                path=ranges(changes.path),
                through=len(history.headers) + len(new),
                abandoned=ranges(sorted(abandoned)),
            )
        history.stage(new, state)
        link_copies(history, changes.copies)
        return changes.given, transcript.splits

    def follow(
        self, dialect: Dialect, reply: Sequence[Json], count: Counter, *, redact: bool
    ) -> None:
        """Append the model's reply, which the next transcript will then match."""
        history, when = self._history, moment(None, time.time())
        drafts: list[Event] = []
        parent = history.last_turn()
        for index, message in enumerate(reply):
            seen = self._recogniser.seen(dialect, message, index)
            draft = draft_of(dialect, message, seen, when, count, redact=redact)
            drafts.append(replace(draft, parent=parent))
            parent = len(history.headers) + len(drafts)
        history.append(history.numbered(drafts))
