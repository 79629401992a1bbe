"""A line for each step that is paged out: the call, and its result in its own words.

We never say how a call ended. A short result is given whole. Of a long one, the line has the part
that is likeliest to tell, or only its size. What is in round brackets is ours.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

from library_of_context.model import values
from library_of_context.model.events import Event
from library_of_context.paging.calls import SHORT_CHARS, ToolCall, calls_in
from library_of_context.paging.items import Thread, group_at, leading
from library_of_context.paging.survey import Survey
from library_of_context.paging.todos import is_listed
from library_of_context.text.excerpts import TROUBLE
from library_of_context.text.outcomes import FAILURE
from library_of_context.text.outline import counted
from library_of_context.text.redaction import redacted

_LAST_CALLS = 4  # these are listed whatever they did, so that the model sees where it stopped
_RARE_ONE_IN = 5  # of a tool's results; a form that fewer have is unusual
_SPACE_ALLOWANCE = 4  # times the characters wanted are read, as runs of spaces will be collapsed
# In characters: how much is quoted of all the arguments, of one, and of a long result; and how much
# of a result's ends is searched.
_ARGUMENTS, _ARGUMENT, _OUTCOME, _OUTPUT_END = 600, 100, 110, 2000
_EXIT = re.compile(r"exit(?:ed with)?[ _](?:code|status)\W{0,3}[1-9]\d*", re.IGNORECASE)
_STATUS = re.compile(r"""\b(?:status|state|result|outcome)\W{1,4}\w+["']?""", re.IGNORECASE)
_WORDED_LINE = re.compile(r"^.*\w.*$", re.MULTILINE)
_BARE = re.compile(r"[\w.@:/+-]+")  # an argument that needs no quotes


class Step(NamedTuple):
    place: int  # among the survey's calls
    call: ToolCall
    line: str
    is_action: bool  # it may have changed something, so it must not be done again
    is_brief: bool  # its line is all that there is to say of it


def brief(text: str, chars: int) -> str:
    """On one line. The card is in every request until the next cut, so it quotes no credential."""
    line = " ".join(redacted(text[: _SPACE_ALLOWANCE * chars]).split())
    return (
        line if len(line) <= chars and len(text) <= _SPACE_ALLOWANCE * chars else line[:chars] + "…"
    )


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_shortened(child) for child in value[:_ARGUMENT]]
    return brief(value, _ARGUMENT) if isinstance(value, str) else value


def _argument(name: str, value: Any) -> str:
    (value,) = redacted({name: _shortened(value)}).values()
    if not (isinstance(value, str) and _BARE.fullmatch(value)):
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return f"{name}={value}" if name else value


def described(call: ToolCall) -> str:
    """A file's old and new text are left out, as they may have changed since."""
    if call.values is not call.given:  # the wrapper's own arguments say where the tool is
        outer = [_argument(*pair) for pair in call.given.items() if pair[1] is not call.values]
    else:
        outer = []
    if call.command:
        said = [brief(call.command, _ARGUMENT)]
    elif call.is_coding and (call.changes or call.shows or call.failed) and call.files:
        said = [brief(", ".join(map(posixpath.basename, call.files)), _ARGUMENT)]
    else:
        said = [_argument(*pair) for pair in call.values.items()]
    return brief(" ".join([call.tool, *outer, *said]), _ARGUMENTS)


def _flag(call: ToolCall) -> str:
    return "(error) " * call.flagged


def call_line(thread: Thread, call: ToolCall, times: int = 1) -> str:
    """A step's line, up to its result."""
    name = thread[call.answered_at or call.step.start].event.event_id
    again = f" ({times} times)" * (times > 1)
    return f"[{name}] {described(call)}{again} -> {_flag(call)}"


def _line_of(found: re.Match[str]) -> str:
    start = found.string.rfind("\n", max(0, found.start() - _ARGUMENT), found.start()) + 1
    return found.string[start or found.start() :].partition("\n")[0]


def _exit_code(call: ToolCall) -> list[str]:
    """The words in which a command's output gives one that is not 0."""
    return _EXIT.findall(call.output, 0, SHORT_CHARS)[:1] if call.command else []


def _gist(call: ToolCall) -> list[str]:
    """Of a command: its exit code, last error and last line. Of others: the start, and any sign."""
    output, end = call.output, call.output[-_OUTPUT_END:]
    errors = [_line_of(found) for found in TROUBLE.finditer(end)][-1:]
    if call.command and not call.failed:
        last = _WORDED_LINE.findall(end)[-1:]
        if errors and last and last[0].endswith(errors[0]):
            last = []
        return [*_exit_code(call), *errors, *last]
    later = output[_OUTCOME : _OUTCOME + _OUTPUT_END] + end
    signs = [_line_of(found) for found in [FAILURE.search(later)] if found]
    return [output, *(errors or signs or _STATUS.findall(later)[:1])]


def outcome(call: ToolCall, *, outdated: bool) -> str:
    """It quotes no text of a file that has changed since."""
    output = call.output.strip()
    if call.answered_at is None:
        return "(no result)"
    if not output:
        media = [slot.part.name for slot in call.outputs if slot.part.kind == "media"]
        return f"({brief(', '.join(media), _ARGUMENT) or 'empty'})"
    lines = output.count("\n") + 1
    shows_a_file = call.is_coding and call.shows and lines > 1
    if call.is_short and not (outdated or shows_a_file):
        return brief(output, SHORT_CHARS)
    if call.is_confirmed and not call.command:
        return brief(output.partition("\n")[0], _OUTCOME)
    size = f"({counted(lines, 'line') if lines > 1 else counted(len(output), 'character')})"
    if not (call.failed or call.seems_refused) and (
        call.shows or call.searches or call.looks or outdated
    ):
        errors = [] if call.shows else TROUBLE.finditer(output[-_OUTPUT_END:])
        said = [_line_of(found) for found in errors][-1:]
        said = [output] if not call.is_coding and FAILURE.search(output, 0, _OUTCOME) else said
        said = [*_exit_code(call), *said]
        return f"{size} {' … '.join(brief(text, _OUTCOME) for text in said)}".rstrip()
    return " … ".join(dict.fromkeys(brief(text, _OUTCOME) for text in _gist(call))).replace(
        "… …", "…"
    )


def warning(call: ToolCall, quoted: str) -> str:
    """The words of an action's result that report a failure, if the part quoted has none."""
    signs = [] if call.looks or call.searches or FAILURE.search(quoted) else _gist(call)
    said = (brief(text, _OUTCOME) for text in signs)
    return next((f"{text} … " for text in said if FAILURE.search(text)), "")


def _is_routine(call: ToolCall) -> bool:
    """The to-dos and the lists of files tell all that matters of such a call."""
    if call.command:
        return bool(call.shows or call.changes)
    reads = call.shows and call.looks and "\n" in call.output.strip()
    return call.is_coding and bool(
        call.is_confirmed or reads or (call.searches and not call.failed)
    )


def steps_of(survey: Survey, out: Collection[int]) -> list[Step]:
    """Best first: actions that ended unusually, other actions, short look-ups, the last calls.

    `out` has the positions that are paged out. A call that was made again is listed once if it
    ended the same way, or if it is a command of an agent that edits files.
    """
    calls = [(n, c) for n, c in enumerate(survey.calls) if c.step.start in out and not is_listed(c)]
    forms, tools = Counter(c.form for _, c in calls), Counter(c.name for _, c in calls)
    times = Counter((call.identity, call.output) for _, call in calls)
    ranked: dict[Hashable, tuple[int, Step]] = {}
    for place, call in reversed(calls):
        is_build = call.is_coding and survey.edits_files
        key = call.identity if is_build and call.name else (call.identity, call.output)
        is_last = len(ranked) < _LAST_CALLS
        if key in ranked or (_is_routine(call) and not is_last):
            continue
        outdated = any(view.outdated for view in survey.views_of[call.step] if view.call is call)
        again = times[call.identity, call.output]
        line = call_line(survey.thread, call, again) + outcome(call, outdated=outdated)
        counts = not (is_build or _is_routine(call))
        is_action = counts and not (call.looks or (call.searches and not call.is_short))
        is_brief = counts and call.is_short and bool(call.output.strip())
        is_rare = _RARE_ONE_IN * forms[call.form] < tools[call.name]
        is_unusual = call.failed or is_rare or FAILURE.search(call.output, 0, SHORT_CHARS)
        rank = [is_action and (is_unusual or is_last), is_action, is_brief, is_last, True]
        ranked[key] = [*map(bool, rank)].index(True), Step(place, call, line, is_action, is_brief)
    return [step for _, step in sorted(ranked.values(), key=lambda pair: pair[0])]


def steps_at(thread: Thread, event: Event, chars: range) -> tuple[values.Step, ...]:
    """The calls that have an argument or a result among these characters of an event's text."""
    if (position := thread.position(event)) is None or position < (first := leading(thread)):
        return ()
    step = group_at(thread, position, first)
    found, offset = [], 0
    for call in (call for call in calls_in(thread, step) if call.tool):
        slots = [slot for slot in (*call.arguments, *call.outputs) if slot.position == position]
        texts = [slot.part.text for slot in slots if slot.part.kind != "media"]
        texts = [f"[call {call.tool}]"] * (call.made_at == position) + texts
        start = event.content.find(texts[0], offset) if texts else -1
        if start < 0:
            continue
        offset = start
        for text in texts:
            offset = at + len(text) if (at := event.content.find(text, offset)) >= 0 else offset
        if start < chars.stop and chars.start < offset:
            other = call.made_at if call.answered_at in (position, None) else call.answered_at
            said = f"{described(call)} -> {_flag(call)}{outcome(call, outdated=False)}"
            found.append(values.Step(thread[other or call.made_at].event.event_id, said))
    return tuple(found)
