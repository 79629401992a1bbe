"""Find in a host's transcript what hooks or `import` have recorded in another form.

They keep each block as an event, trimmed and redacted, and leave out what the host added. So:

- A message that is one prompt or one reply goes by the fingerprint that they gave it. Their event
  then stands for it, and nothing is stored again.
- A prompt that shares its message with anything else has been cut from it by then (splitting.py).
- Any other message, such as a call with the words before it, is stored whole, since it must be
  paged and read back as the model saw it. Their events for its blocks, or for a script's steps,
  are copies: abandoned, so that recall does not repeat them, and linked to it, so that forgetting
  one erases the other.
- What the transcript no longer holds leaves the path, and can still be recalled.
"""

from bisect import bisect
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from typing import NamedTuple

from library_of_context.dialects import DIALECTS
from library_of_context.hosts.wrappers import own_words, typed
from library_of_context.model.events import Event, call_event_id, id_fingerprint, text_fingerprint
from library_of_context.model.parts import Part
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.text.redaction import redacted
from library_of_context.transcript.scripts import Step, made_by, scripts_in, text_of
from library_of_context.transcript.thread import StoredThread


class Arrival(NamedTuple):
    """A message of the transcript."""

    fingerprint: int
    role: str
    parts: Sequence[Part]


@dataclass
class Resumption:
    """Messages go by their index, and events by their sequence."""

    path: list[int]  # the thread's, with only those recorded events that stand for a message
    same: dict[int, int] = field(default_factory=dict)
    copies: dict[int, list[int]] = field(default_factory=dict)
    erased: set[int] = field(default_factory=set)  # messages with a block that was forgotten

    @property
    def abandoned(self) -> set[int]:
        return {copy for copies in self.copies.values() for copy in copies}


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


def step_marks(part: Part) -> list[int]:
    if part.kind not in ("call", "result"):
        return []
    return [id_fingerprint(call_event_id(part.call_id, result=part.kind == "result") or "")]


def is_in_a_hooks_form(event: Event) -> bool:
    """A thread that was restored from an export has had no request either."""
    match event.native:
        case {"role": _, "content": [_], **others}:
            return not others
    return event.forgotten


def recorded_since(thread: StoredThread, through: int) -> list[int]:
    """The end of the path, from the first prompt after the last event that a request has had."""
    headers = thread.headers
    later = [*takewhile(lambda sequence: sequence > through, reversed(thread.path))]
    native = (s for s in reversed(later) if headers[s - 1].native)
    return [*dropwhile(lambda sequence: headers[sequence - 1].role != "user", native)]


def _steps(events: Iterable[Event]) -> Iterator[tuple[int, Sequence[Part]]]:
    """The calls and results among these events, by sequence. The first part says which."""
    for event in events:
        if event.dialect and event.native:
            parts = DIALECTS[event.dialect].read(event.native)[1]
            if parts := [*dropwhile(lambda part: not step_marks(part), parts)]:
                yield event.sequence, parts[:1] if event.forgotten else parts


def _scripted(
    thread: StoredThread,
    unmatched: Mapping[int, Event],
    messages: Mapping[int, Arrival],
    same: Mapping[int, int],
) -> Iterator[tuple[int, int]]:
    """Pairs of a script's message and a recorded call or result that it repeats."""
    if not (scripts := scripts_in((index, one.parts) for index, one in messages.items())):
        return
    headers = thread.headers
    # A turn goes by the sequence of its prompt, or by 0 if no prompt was recorded before it.
    asked = {index: s for index, s in sorted(same.items()) if headers[s - 1].role == "user"}
    indexes, turn_at = [*asked], [0, *asked.values()]
    prompts = sorted([*turn_at, *(s for s in unmatched if headers[s - 1].role == "user")])
    calls: dict[str, tuple[int, str]] = {}
    turns: dict[int, dict[tuple[int, int], Step]] = {}
    for sequence, parts in _steps(unmatched[s] for s in sorted(unmatched)):
        if parts[0].kind == "call":
            calls[parts[0].call_id] = sequence, text_of(parts)
        elif sequence > thread.compacted and parts[0].call_id in calls:
            call, given = calls.pop(parts[0].call_id)
            steps = turns.setdefault(prompts[bisect(prompts, sequence) - 1], {})
            steps[call, sequence] = Step(given, text_of(parts))
    for turn, steps in turns.items():
        own = [script for script in scripts if turn_at[bisect(indexes, script.call)] == turn]
        texts = {i: text_of(messages[i].parts) for s in own for i in (s.call, *s.outputs)}
        found = made_by([*steps.values()], own, texts)
        for (call, result), its_scripts in zip(steps, found, strict=True):
            for script in its_scripts:
                yield script.call, call
                yield from ((output, result) for output in script.outputs)


def resumed(
    thread: StoredThread,
    recorded: Mapping[int, Event],
    messages: Mapping[int, Arrival],
    tombstones: Container[int],
) -> Resumption:
    """`messages` is the transcript from where it parts with the path that the proxy has had.
    `recorded` holds the events of `recorded_since`, in order.

    The transcript is matched from its end, as a compaction takes the oldest turns, and in no fixed
    order, as an import adds to the end of the thread what the hooks did not see.
    """
    headers, unmatched = thread.headers, dict(recorded)
    by_mark: dict[int, list[int]] = {}
    for sequence, parts in _steps(recorded.values()):
        for mark in (mark for part in parts for mark in step_marks(part)):
            by_mark.setdefault(mark, []).append(sequence)
    for sequence in recorded:
        by_mark.setdefault(headers[sequence - 1].fingerprint, []).append(sequence)

    def take(marks: Sequence[int]) -> int | None:
        for mark in marks:
            while by_mark.get(mark):
                if (sequence := by_mark[mark].pop()) in unmatched:
                    del unmatched[sequence]
                    return sequence
        return None

    result = Resumption([s for s in thread.path if s not in unmatched])
    turns = [index for index, one in messages.items() if one.role not in INSTRUCTION_ROLES]
    last = headers[[*recorded][-1] - 1] if recorded else None
    for index in reversed(turns):
        fingerprint, role, parts = messages[index]
        # The newest message may only repeat an older one, as "yes" does.
        unanswered = last and last.fingerprint == fingerprint and not last.forgotten
        if index == turns[-1] and only_text(role, parts) and not unanswered:
            continue
        if same := take([fingerprint]):
            result.same[index] = same
            continue
        blocks = [
            step_marks(p) or (recorded_as(role, p) if role == "assistant" else []) for p in parts
        ]
        if copies := [copy for marks in blocks if (copy := take(marks))]:
            result.copies[index] = copies
        elif not only_text(role, parts) and any(m in tombstones for ms in blocks for m in ms):
            result.erased.add(index)
    result.path += [result.same[index] for index in sorted(result.same)]
    for index, copy in _scripted(thread, unmatched, messages, result.same):
        result.copies.setdefault(index, []).append(copy)
    for index, copies in result.copies.items():
        if any(headers[copy - 1].forgotten for copy in copies):
            result.erased.add(index)
    return result


def left_of_a_forgotten_thread(messages: Sequence[Arrival], kept: Container[int]) -> set[int]:
    """Its scripts and images. No hook saw them, so they have no tombstones.

    They stand before the first prompt that follows the thread's last message.
    """
    gone = max((index for index in range(len(messages)) if index not in kept), default=-1)
    prompts = (i for i in range(gone + 1, len(messages)) if messages[i].role == "user")
    end = next(prompts, gone) if gone >= 0 else 0
    scripts = scripts_in((index, messages[index].parts) for index in range(end))
    left = {index for script in scripts for index in (script.call, *script.outputs)}
    for index, (_, role, parts) in enumerate(messages[:end]):
        if role == "user" and not any(words(role, part) for part in parts):
            left.update(index for part in parts if part.kind == "media")
    return left
