"""Store what is new in a caller's transcript, and follow it onto its present branch.

`sync` parses the messages and leaves out those of a forgotten thread. `Aligner` matches the rest
with stored events, and each message with no match becomes a draft. If the path has changed in any
other way than by growing, `RemovedTurns` says which of the events that left it were edited away.
"""

import time
from collections.abc import Container, Sequence
from functools import partial

from msgspec.structs import replace

from library_of_context.actors.session import resuming
from library_of_context.actors.session.erased import link_copies, without_erased_quotes
from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.actors.session.recognising import Parsed, Recogniser, Transcript
from library_of_context.actors.session.requests import RequestLog
from library_of_context.dialects import Dialect
from library_of_context.dialects.messages import emptied, native_event
from library_of_context.model.counting import MESSAGE_OVERHEAD, Counter
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event
from library_of_context.model.parts import readable
from library_of_context.model.plain import Json
from library_of_context.model.thread_state import ThreadState, ranges
from library_of_context.model.times import moment
from library_of_context.model.values import INSTRUCTION_ROLES, Dropped
from library_of_context.recall.subjects import is_small_talk
from library_of_context.store.store import Store
from library_of_context.text.redaction import redacted
from library_of_context.transcript.alignment import OURS, Aligner, Incoming, parent_after
from library_of_context.transcript.quotes import without_hook_text
from library_of_context.transcript.removed_turns import RemovedTurns
from library_of_context.transcript.splitting import SplitMessage, rejoined
from library_of_context.transcript.tombstones import Resent, unforgotten


def _draft(
    dialect: Dialect,
    message: Json,
    seen: Incoming,
    when: tuple[float, int],
    count: Counter,
    echoing: Container[str] = (),
    *,
    redact: bool,
) -> Event:
    """Whatever is left out of it, it keeps the fingerprint of what its host will send again."""
    draft = native_event(dialect, message, when, echoing)
    cleaned = without_hook_text(dialect, redacted(message) if redact else message)
    if cleaned != message:
        draft = native_event(dialect, cleaned, when, echoing)
    tokens = dialect.tokens(message, count) - MESSAGE_OVERHEAD
    return replace(draft, fingerprint=seen.fingerprint, tokens=tokens)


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
        history, last = self._history, self._requests.last
        recorded = resuming.recorded_since(history, last)
        tombstones = () if last else self._tombstones
        if not (recorded or tombstones):
            return resuming.Resumption(history.path.tolist())
        start, unsent = 0, set(recorded)
        for one, s in zip(parsed, history.path, strict=False):
            if s in unsent or history.headers[s - 1].fingerprint != one.seen.fingerprint:
                break
            start += 1
        rest = {i: _arrival(dialect, messages[i], parsed[i]) for i in range(start, len(parsed))}
        return resuming.resumed(history, recorded, rest, tombstones)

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

        def cleared(index: int) -> Json:
            mark = parsed[index].seen.fingerprint
            same = (headers[s - 1] for s in known.get(mark, ()) if s != OURS)
            erased = index in resumed.erased or any(header.forgotten for header in same)
            return dialect.skeleton(messages[index]) if erased else messages[index]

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
        history, known, last = self._history, self._fingerprints.known, self._requests.last
        (messages, parsed, splits), resumed = self._take_in(dialect, messages, keep=True)
        # Codex keeps the user's prompts ahead of its summary. However short, those are not new.
        summary = max((index for index, one in enumerate(parsed) if one.is_summary), default=-1)
        seen = [
            one.seen._replace(distinctive=True)
            if index < summary or index in resumed.same
            else one.seen
            for index, one in enumerate(parsed)
        ]

        start = last.layout.start if last else 0
        window_start = history.path[start] if start < len(history.path) else 0
        aligner = Aligner(seen, resumed.path, history.headers, known, window_start)
        alignment = aligner.align()
        if summary >= 0 and alignment.matched[summary] is None:
            dropped = dropped or "trimmed"

        echoing = {call for one in parsed for call in one.echoing_calls}
        when, matched = moment(None, time.time()), set(alignment.matched)
        drafts: list[Event] = []
        copies: list[tuple[int, int]] = []
        path = resumed.path[: alignment.unchanged]
        given = dict(zip(path, messages, strict=False))
        parent = parent_after(path, history.headers)
        for index in range(len(path), len(seen)):
            sequence, one, message = alignment.matched[index], seen[index], messages[index]
            if sequence == OURS:
                continue
            if sequence is None:
                draft = _draft(dialect, message, one, when, count, echoing, redact=redact)
                draft = replace(draft, parent=parent)
                # An erased message that comes again stays erased, unless it was just typed.
                same = known.get(one.fingerprint, set()) - matched
                resent = one.distinctive or index < len(seen) - 1
                erased = resent and any(history.headers[s - 1].forgotten for s in same)
                drafts.append(emptied(draft) if erased or index in resumed.erased else draft)
                sequence = len(history.headers) + len(drafts)
                given[sequence] = message
            elif history.headers[sequence - 1].fingerprint == one.fingerprint:
                given[sequence] = message
            path.append(sequence)
            copies += [(sequence, copy) for copy in resumed.copies.get(index, ())]
            parent = parent if one.role in INSTRUCTION_ROLES else sequence
        if alignment.echo:
            path = self._with_the_paged_out(path, aligner.path, seen, alignment.matched)
        if not path:
            raise InputError("`messages` holds nothing but our own additions. Pass the transcript.")

        new = history.numbered(without_erased_quotes(self._store, history, drafts))
        if path != [*history.path, *(event.sequence for event in new)]:
            edited = RemovedTurns(
                alignment,
                seen,
                history.headers,
                history.abandoned,
                lambda index: readable(dialect.read(messages[index])[1]),
                lambda sequence: history.stored.events([sequence])[sequence].content,
            ).newly_abandoned(dropped)
            abandoned = ranges(sorted((history.abandoned | edited | resumed.abandoned) - set(path)))
            state = replace(
                state,
                path=ranges(path),
                through=len(history.headers) + len(new),
                abandoned=abandoned,
            )
        history.stage(new, state)
        link_copies(history, copies)
        return given, splits

    def _with_the_paged_out(
        self,
        path: list[int],
        old: list[int],
        seen: Sequence[Incoming],
        matched: Sequence[int | None],
    ) -> list[int]:
        """The transcript is our last prompt and more, so what that prompt left out stays."""
        roles = [one.role for one, sequence in zip(seen, matched, strict=True) if sequence != OURS]
        opening = next(
            (i for i, role in enumerate(roles) if role not in INSTRUCTION_ROLES), len(roles)
        )
        headers, known = self._history.headers, set(old)
        first = next(
            (i for i, s in enumerate(old) if headers[s - 1].role not in INSTRUCTION_ROLES), len(old)
        )
        return [*path[:opening], *old[first:], *(s for s in path[opening:] if s not in known)]

    def follow(
        self, dialect: Dialect, reply: Sequence[Json], count: Counter, *, redact: bool
    ) -> None:
        """Append the model's reply, which the next transcript will then match."""
        history, when = self._history, moment(None, time.time())
        drafts: list[Event] = []
        parent = history.last_turn()
        for index, message in enumerate(reply):
            seen = self._recogniser.seen(dialect, message, index)
            draft = _draft(dialect, message, seen, when, count, redact=redact)
            drafts.append(replace(draft, parent=parent))
            parent = len(history.headers) + len(drafts)
        history.append(history.numbered(drafts))
