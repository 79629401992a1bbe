"""Find in a host's transcript what hooks or `import` have recorded in another form.

They keep each block as an event, trimmed and redacted, and leave out what the host added. So:

- A message that is one prompt or one reply goes by the fingerprint that they gave it. Their event
  then stands for it, and nothing is stored again.
- Any other message, such as a call with the words before it, is stored whole, since it must be
  paged and read back as the model saw it. Their events for its blocks are copies: abandoned, so
  that recall does not repeat them, and linked to it, so that forgetting one erases the other.
- What the transcript no longer holds leaves the path, and can still be recalled.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from typing import NamedTuple

from library_of_context.actors.session.history import History
from library_of_context.core.dialects import DIALECTS
from library_of_context.core.events import Event, call_event_id, id_fingerprint, text_fingerprint
from library_of_context.core.parts import Part
from library_of_context.core.records import Request
from library_of_context.core.redaction import redacted
from library_of_context.core.values import INSTRUCTION_ROLES
from library_of_context.core.wrappers import own_words, typed

_READ_TOGETHER = 256  # events


class Message(NamedTuple):
    """One of the transcript."""

    fingerprint: int
    role: str
    parts: Sequence[Part]
    is_summary: bool


@dataclass
class Resumption:
    """Messages go by their index, and events by their sequence."""

    path: list[int]  # the thread's, with only those recorded events that stand for a message
    same: dict[int, int] = field(default_factory=dict)
    copies: dict[int, list[int]] = field(default_factory=dict)
    erased: set[int] = field(default_factory=set)  # messages with a block that was forgotten
    abandoned: set[int] = field(default_factory=set)


def words(role: str, part: Part) -> str:
    """What a hook would keep of the part, if it is text."""
    text = part.text.strip() if part.kind == "text" else ""
    return text if role == "assistant" else typed(text)


def recorded_as(role: str, part: Part) -> list[int]:
    """The fingerprints that a hook or an import may have given to a block of text."""
    if not (text := words(role, part)):
        return []
    speaker = "assistant" if role == "assistant" else "user"  # a prompt may follow a tool's result
    forms = dict.fromkeys((text, own_words(text), redacted(text), redacted(own_words(text))))
    return [text_fingerprint(speaker, form) for form in forms]


def only_text(role: str, parts: Sequence[Part]) -> Part | None:
    """The prompt or reply, if the message has nothing else but reasoning and the host's text."""
    said = [p for p in parts if p.kind not in ("text", "reasoning") or words(role, p)]
    return said[0] if len(said) == 1 and said[0].kind == "text" else None


def _step_marks(part: Part) -> list[int]:
    if part.kind not in ("call", "result"):
        return []
    return [id_fingerprint(call_event_id(part.call_id, result=part.kind == "result") or "")]


def _is_in_a_hooks_form(event: Event) -> bool:
    """A thread that was restored from an export has had no request either."""
    match event.native:
        case {"role": _, "content": [_], **others}:
            return not others
    return event.forgotten


def recorded_since(history: History, last: Request | None) -> list[int]:
    """The end of the path, from the first prompt that no request has had."""
    through = max((end for _, end in last.path), default=0) if last else 0
    facts = history.facts
    later = [*takewhile(lambda sequence: sequence > through, reversed(history.path))]
    native = (s for s in reversed(later) if facts[s - 1].native)
    found = [*dropwhile(lambda sequence: facts[sequence - 1].role != "user", native)]
    return (
        found if found and _is_in_a_hooks_form(history.stored.events(found[:1])[found[0]]) else []
    )


def _steps(history: History, sequences: Sequence[int]) -> dict[int, list[int]]:
    """The recorded calls and results among these events, by the fingerprint of a step's id."""
    found: dict[int, list[int]] = {}
    for start in range(0, len(sequences), _READ_TOGETHER):
        events = history.stored.events(sequences[start : start + _READ_TOGETHER]).values()
        for event in sorted(events, key=lambda event: event.sequence):
            if event.dialect and event.native:
                for part in DIALECTS[event.dialect].read(event.native)[1]:
                    for mark in _step_marks(part):
                        found.setdefault(mark, []).append(event.sequence)
    return found


def resumed(
    history: History,
    recorded: Sequence[int],
    messages: Mapping[int, Message],
    tombstones: Container[int],
) -> Resumption:
    """`messages` is the transcript from where it parts with the path that the proxy has had.

    It is matched from its end, as a compaction takes the oldest turns, and in no fixed order, as
    an import adds to the end of the thread what the hooks did not see.
    """
    facts, unmatched = history.facts, set(recorded)
    steps = _steps(history, recorded)
    by_mark = {mark: [*sequences] for mark, sequences in steps.items()}
    for sequence in recorded:
        by_mark.setdefault(facts[sequence - 1].fingerprint, []).append(sequence)

    def take(marks: Sequence[int]) -> int | None:
        for mark in marks:
            while by_mark.get(mark):
                if (sequence := by_mark[mark].pop()) in unmatched:
                    unmatched.remove(sequence)
                    return sequence
        return None

    result = Resumption([s for s in history.path if s not in unmatched])
    turns = [index for index, one in messages.items() if one.role not in INSTRUCTION_ROLES]
    last = facts[recorded[-1] - 1] if recorded else None
    for index in reversed(turns):
        message = messages[index]
        # The newest message may only repeat an older one, as "yes" does.
        unanswered = last and last.fingerprint == message.fingerprint and not last.forgotten
        if index == turns[-1] and only_text(message.role, message.parts) and not unanswered:
            continue
        if same := take([message.fingerprint]):
            result.same[index] = same
            continue
        blocks = [_step_marks(p) or recorded_as(message.role, p) for p in message.parts]
        if index == turns[-1] and message.role == "user":  # its last block has just been typed
            blocks = [marks for marks in blocks if marks][:-1]
        copies = [copy for marks in blocks if (copy := take(marks))]
        buried = not only_text(message.role, message.parts) and any(
            mark in tombstones for marks in blocks for mark in marks
        )
        if any(facts[copy - 1].forgotten for copy in copies) or (buried and not copies):
            result.erased.add(index)
        elif copies:
            result.copies[index] = copies
            result.abandoned.update(copies)
    result.path += [result.same[index] for index in sorted(result.same)]

    # A hook names each call that a script makes, where the transcript has only the script.
    summary = max((index for index, one in messages.items() if one.is_summary), default=-1)
    if held := [sequence for index, sequence in result.same.items() if index > summary]:
        first, used = min(held), (s for sequences in steps.values() for s in sequences)
        result.abandoned.update(s for s in used if s > first and s in unmatched)
    return result
