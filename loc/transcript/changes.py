"""What a transcript changes in its thread: the events that are new, and the new path."""

from collections.abc import Container, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from library_of_context.dialects import Dialect
from library_of_context.dialects.messages import emptied, native_event
from library_of_context.model.counting import MESSAGE_OVERHEAD, Counter
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event, EventHeader
from library_of_context.model.plain import Json
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.text.redaction import redacted
from library_of_context.transcript.alignment import OURS, Aligner, Incoming, parent_after
from library_of_context.transcript.parsing import Transcript
from library_of_context.transcript.quotes import without_hook_text
from library_of_context.transcript.removed_turns import RemovedTurns
from library_of_context.transcript.resuming import Resumption
from library_of_context.transcript.thread import StoredThread


class Changes(NamedTuple):
    drafts: list[Event]  # they follow the thread's last event, in this order
    path: list[int]
    given: dict[int, Json]  # the caller's copy of each event on the path, by sequence
    copies: list[tuple[int, int]]  # an event, and one in which a hook has recorded the same
    removed: RemovedTurns
    has_new_summary: bool


def draft_of(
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


def changes_by(
    transcript: Transcript,
    thread: StoredThread,
    resumed: Resumption,
    dialect: Dialect,
    when: tuple[float, int],
    count: Counter,
    *,
    redact: bool,
) -> Changes:
    messages, parsed, headers = transcript.messages, transcript.parsed, thread.headers
    # A host may keep the user's prompts ahead of its summary. However short, those are not new.
    summary = max((index for index, one in enumerate(parsed) if one.is_summary), default=-1)
    seen = [
        one.seen._replace(distinctive=True)
        if index < summary or index in resumed.same
        else one.seen
        for index, one in enumerate(parsed)
    ]
    aligner = Aligner(seen, thread._replace(path=resumed.path))
    alignment = aligner.align()

    echoing = {call for one in parsed for call in one.echoing_calls}
    matched = set(alignment.matched)

    @cache  # thousands of messages may be the same
    def was_erased(fingerprint: int) -> bool:
        same = thread.known.get(fingerprint, set()) - matched
        return any(headers[sequence - 1].forgotten for sequence in same)

    drafts: list[Event] = []
    copies: list[tuple[int, int]] = []
    path = resumed.path[: alignment.unchanged]
    given = dict(zip(path, messages, strict=False))
    parent = parent_after(path, headers)
    for index in range(len(path), len(seen)):
        sequence, one, message = alignment.matched[index], seen[index], messages[index]
        if sequence == OURS:
            continue
        if sequence is None:
            draft = draft_of(dialect, message, one, when, count, echoing, redact=redact)
            draft = replace(draft, parent=parent)
            # An erased message that comes again stays erased, unless it was just typed.
            resent = one.distinctive or index < len(seen) - 1
            erased = resent and was_erased(one.fingerprint)
            drafts.append(emptied(draft) if erased or index in resumed.erased else draft)
            sequence = len(headers) + len(drafts)
            given[sequence] = message
        elif headers[sequence - 1].fingerprint == one.fingerprint:
            given[sequence] = message
        path.append(sequence)
        copies += [(sequence, copy) for copy in resumed.copies.get(index, ())]
        parent = parent if one.role in INSTRUCTION_ROLES else sequence
    if alignment.echo:
        path = _with_the_paged_out(headers, path, aligner.path, seen, alignment.matched)
    if not path:
        raise InputError("`messages` holds nothing but our own additions. Pass the transcript.")

    removed = RemovedTurns(alignment, seen, thread, dialect, messages)
    has_new_summary = summary >= 0 and alignment.matched[summary] is None
    return Changes(drafts, path, given, copies, removed, has_new_summary)


def _with_the_paged_out(
    headers: Sequence[EventHeader],
    path: list[int],
    old: list[int],
    seen: Sequence[Incoming],
    matched: Sequence[int | None],
) -> list[int]:
    """The transcript is our last prompt and more, so what that prompt left out stays."""
    roles = [one.role for one, sequence in zip(seen, matched, strict=True) if sequence != OURS]
    opening = next((i for i, role in enumerate(roles) if role not in INSTRUCTION_ROLES), len(roles))
    known = set(old)
    first = next(
        (i for i, s in enumerate(old) if headers[s - 1].role not in INSTRUCTION_ROLES), len(old)
    )
    return [*path[:opening], *old[first:], *(s for s in path[opening:] if s not in known)]
