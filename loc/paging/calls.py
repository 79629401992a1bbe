"""Tell what a tool call read or wrote, from the shape of its arguments.

Hosts name their tools differently, so a tool's name is only a hint. An argument such as
`file_path` or `doc_id` says what a call is about. With old and new text it is an edit, and with
other content a write. Patches and shell commands name their files themselves.

All of this is guesswork. It decides what is kept, and never how a call is said to have ended.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from propcache.api import cached_property

from library_of_context.model.parts import Part
from library_of_context.model.plain import has_too_many_values, nests_deeper
from library_of_context.paging import shell
from library_of_context.paging.items import Thread
from library_of_context.text.outcomes import reads_as_refusal, reads_as_success
from library_of_context.text.unwrapping import FAILED, unwrapped

_FILE = re.compile(r"\w*(?:path|(?<!pro)file|filename|file_name)|uri", re.IGNORECASE)
_RECORD = re.compile(r"(?:\w+_)?(?:id|key|name|url|slug|title)|\w+Id|doc|document|page|note")
_ID = re.compile(r"\w+_id|\w+Id")
_OLD = re.compile(r"(?:old|search|find|original)_?(?:str|string|text|content|code)?", re.IGNORECASE)
_NEW = re.compile(
    r"new\w*|\w*(?:contents?|text)|body|source|code|data|value|replace(?:ment)?", re.IGNORECASE
)
_DIFF = re.compile(r"diff|patch")
_WRAPS_TEXT = re.compile(r"input|patch|diff|command|cmd|script")
_COMMAND = re.compile(r"command|cmd|script|input")
_QUERY = re.compile(r"pattern|query|regex|glob|search_term")
_CODE_QUERY = re.compile(r"pattern|regex|glob")
_LINES = re.compile(r"offset|limit|\w*range|\w*lines?\w*|start|end|pages?|cell\w*", re.IGNORECASE)
_ADDS = re.compile(r"append|insert|add|edit|comment|reply", re.IGNORECASE)
_OVERWRITES = re.compile(r"write|create|save|overwrite|put|set", re.IGNORECASE)
_REMOVES = re.compile(r"delete|remove|undo", re.IGNORECASE)
_TASK_TOOL = re.compile(r"task|to_?do", re.IGNORECASE)
_PROMPT = re.compile(r"prompt")  # a task for a subagent
_MODE = re.compile(r"type|mode")
_QUESTION = re.compile(r"questions?")
# Words of a tool's name, or of its `command`.
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKS = re.compile(
    r"read\w*|get|view|open|cat|show|load|fetch|retrieve|lookup|list|search|find|describe|browse"
    r"|calculate|compute|think"
)
_REWRITES = re.compile(r"(?:over)?write|save|put|set|update|edit\w*|patch|replace|delete|remove")
_WRITES = re.compile(rf"{_REWRITES.pattern}|create|append|insert")
_ASKS = re.compile(r"\b(?:ask|human|clarif\w+|elicit\w*|(?:prompt|confirm with) user|user input)\b")
# A wrapper's arguments: the tool to call, and that tool's own arguments.
_INNER_NAME = re.compile(r"(?:tool|function|action)(?:_?(?:name|slug))?|name", re.IGNORECASE)
_INNER_ARGUMENTS = re.compile(r"(?:tool_?)?(?:param(?:eter)?s|arg(?:ument)?s|input)", re.IGNORECASE)
_USER_ANSWER = re.compile(r"\buser (?:said|has answered|has approved|answered)", re.IGNORECASE)
_ANSWER_CHARS = 400  # a result that relays the user's answer says so within these
SHORT_CHARS = 400  # a result with no more is its own best summary
# The names under which providers put a result's text. Any other is the tool's own.
_PLAIN_FIELDS = "content", "text", "output", "json", "response"
_PATCH_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_WITH_A_DIGIT = re.compile(r"(?<![\w.-])[\w.-]*\d[\w.-]*")

_DEEPEST = 8  # levels; a value that nests deeper is data, and says nothing of the call


class Slot(NamedTuple):
    """A part of a message, and the place by which a layout clips it."""

    position: int
    index: int  # type: ignore[assignment]
    part: Part


class Change(NamedTuple):
    file: str
    replaces_all: bool = False
    old: Sequence[str] = ()  # the lines at its place before; none if the place is unknown
    new: Sequence[str] = ()


@dataclass(eq=False)
class ToolCall:
    """A call with its result."""

    tool: str  # as it was called, which may be a wrapper
    step: range  # the group that it is in
    arguments: list[Slot] = field(default_factory=list)
    outputs: list[Slot] = field(default_factory=list)
    made_at: int = 0  # a position, as is the next
    answered_at: int | None = None
    flagged: bool = False  # the provider's format marks the result as an error

    @cached_property
    def given(self) -> dict[str, Any]:
        """The arguments by name, with lists and objects decoded."""
        return {slot.part.name: _decoded(slot.part.text) for slot in self.arguments}

    @cached_property
    def _inner(self) -> tuple[str, dict[str, Any]]:
        given = self.given.items()
        names = [v for k, v in given if _INNER_NAME.fullmatch(k) and isinstance(v, str)]
        values = [v for k, v in given if _INNER_ARGUMENTS.fullmatch(k) and isinstance(v, dict)]
        return (names[0], values[0]) if names and values else (self.tool, self.given)

    @property
    def name(self) -> str:
        """Of the tool that did the work."""
        return self._inner[0]

    @property
    def values(self) -> dict[str, Any]:
        """That tool's arguments."""
        return self._inner[1]

    @cached_property
    def fields(self) -> list[tuple[str, str]]:
        """Each plain value of its arguments, under the nearest name."""
        return list(_leaves("", self.values))

    def _texts(self, names: re.Pattern[str]) -> list[str]:
        return [text for name, text in self.fields if names.fullmatch(name)]

    @cached_property
    def _words(self) -> list[str]:
        """Those of its name, or else of a `command` such as "view" that goes with a file."""
        names = (self.file and " ".join(self._texts(_COMMAND))) or self.name
        return [word.lower() for word in _NAME_WORD.findall(names[:SHORT_CHARS])]

    def _is_named(self, verbs: re.Pattern[str]) -> bool:
        return any(map(verbs.fullmatch, self._words))

    @cached_property
    def output(self) -> str:
        """What the result says, without its envelope."""
        parts = (slot.part for slot in self.outputs if slot.part.kind != "media")
        return "\n".join(label(part) + unwrapped(part.text) for part in parts)

    @property
    def is_short(self) -> bool:
        return len(self.output) <= SHORT_CHARS

    @property
    def failed(self) -> bool:
        """Whether the result is marked as an error, by the provider's format or by MCP's."""
        return self.flagged or self.output.startswith(FAILED)

    @cached_property
    def form(self) -> tuple[str, str]:
        """Equal for calls of one tool whose results differ only in ids and amounts."""
        return self.name, _WITH_A_DIGIT.sub("0", self.output[:SHORT_CHARS])

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """Equal for calls that ask the same."""
        return self.tool, *(slot.part.text for slot in self.arguments)

    @cached_property
    def searches(self) -> bool:
        return bool(self._texts(_QUERY))

    @cached_property
    def is_coding(self) -> bool:
        """Whether it is about files or commands, and is no tool of an application's own."""
        return bool(self.file or self.command or self._texts(_CODE_QUERY) or self._patches)

    @cached_property
    def looks(self) -> bool:
        """Whether its name says that it changes nothing, as a look-up does not."""
        return self._is_named(_LOOKS) and not (self.changes or self._is_named(_WRITES))

    @cached_property
    def plans(self) -> bool:
        """Whether it is about the agent's own to-dos, and not, say, a customer's plan."""
        own_plan = "plan" in self._words and not self._texts(_ID)
        return bool(own_plan or _TASK_TOOL.search(self.name)) and not self._texts(_PROMPT)

    @cached_property
    def asks_the_user(self) -> bool:
        """Whether the result is what the user answered."""
        is_named = _ASKS.search(" ".join(self._words)) or (
            self._texts(_QUESTION) and not self.looks
        )
        relays = not self.shows or self.changes
        return bool(is_named or (relays and _USER_ANSWER.search(self.output, 0, _ANSWER_CHARS)))

    @cached_property
    def file(self) -> str:
        """The file that an argument names."""
        paths = (text for text in self._texts(_FILE) if len(text) <= shell.LONGEST_PATH)
        return "" if self.searches else next(paths, "")

    @cached_property
    def command(self) -> str:
        """The shell command, without the text of its here-documents."""
        commands = [] if self.file else self._texts(_COMMAND)
        return shell.bare(" ".join(commands))

    @cached_property
    def _subject(self) -> str:
        """The file, or else the record of an application's own tool."""
        if self.file or self.command or self.searches or self.plans:
            return self.file
        if not (self._is_named(_LOOKS) or self._is_named(_REWRITES) or self._texts(_OLD)):
            return ""  # a refund names an order, but neither shows nor rewrites it
        return next((text for text in self._texts(_RECORD) if len(text) <= shell.LONGEST_PATH), "")

    @cached_property
    def _patches(self) -> list[Change]:
        return [change for _, text in self.fields for change in _patched(text)]

    @property
    def files(self) -> list[str]:
        """Those that its arguments or its patches name, however it ended."""
        return [self.file] if self.file else [change.file for change in self._patches]

    @cached_property
    def changes(self) -> list[Change]:
        if self.failed:
            return []
        if self._patches or not self._subject:
            return self._patches or [Change(*one) for one in shell.changes(self.command)]
        verbs = " ".join([self.name, *self._texts(_COMMAND), *self._texts(_MODE)])
        if old := self._texts(_OLD):
            before, after = ("\n".join(texts).splitlines() for texts in (old, self._texts(_NEW)))
            return [Change(self._subject, old=_telling(before), new=_telling(after))]
        if diffs := self._texts(_DIFF):
            return [_diffed(self._subject, "\n".join(diffs))]
        if not (self._texts(_NEW) or _REMOVES.search(verbs)):
            return []
        partly = self._texts(_LINES) or _ADDS.search(verbs.removeprefix(self.name) or verbs)
        surely = self.file or _OVERWRITES.search(verbs)
        return [Change(self._subject, replaces_all=bool(surely and not partly))]

    @cached_property
    def seems_refused(self) -> bool:
        """Most formats have no flag for a failed call. Then neither old nor new text is sure."""
        is_a_notice = self.file and self.is_short and self.output.strip().count("\n") == 0
        return bool(self.changes or is_a_notice) and reads_as_refusal(self.output)

    @cached_property
    def is_confirmed(self) -> bool:
        """Whether it changed files, and its result says so. A shell says so by its silence."""
        if self.answered_at is None or self.seems_refused or not (self.changes and self.is_coding):
            return False
        writes = self._is_named(_WRITES) or self._texts(_OLD) or not self.file
        return bool(writes and (self.command or reads_as_success(self.output)))

    @cached_property
    def written(self) -> list[Slot]:
        """The arguments that hold a file's new text: as it is, in a patch or in a command."""
        arguments = self.arguments if self.changes and not self.seems_refused else []
        plain = [slot for slot in arguments if holds_new_text(slot.part.name)]
        return plain or [
            s for s in arguments if _WRAPS_TEXT.fullmatch(s.part.name) and "\n" in s.part.text
        ]

    @cached_property
    def shows(self) -> list[str]:
        """The files whose text its output shows. An edit's result may show the edited lines."""
        if self.failed or self.seems_refused:
            return []
        if not self._subject:
            return list(shell.reads(self.command))
        return [self._subject] * bool(
            self.looks or (self.file and (self.changes or not self.is_short))
        )

    @property
    def looks_at_files(self) -> bool:
        return bool(self.command or (self.file and self.looks))

    @property
    def reads_all(self) -> bool:
        """Whether it asked for one whole file."""
        words = self.command.split()
        if self.changes:
            return False
        if self.file:
            return not self._texts(_LINES)
        return len(words) == 2 and words[0] == "cat"


def calls_in(thread: Thread, step: range) -> list[ToolCall]:
    """A group's calls. A result that has no call, as in plain text, counts as one with no name."""
    calls: list[ToolCall] = []
    waiting: list[tuple[Part, ToolCall]] = []
    for position in step:
        item, index, call = thread[position], 0, None
        if item.event.role == "tool" and not item.results:
            calls.append(call := ToolCall("", step, answered_at=position))
        for part in item.parts:
            if part.kind == "call":
                calls.append(call := ToolCall(part.name, step, made_at=position))
                waiting.append((part, call))
            elif part.kind == "result":
                answered = (pair for pair in waiting if thread.dialect.answers(part, pair[0]))
                if pair := next(answered, None):
                    waiting.remove(pair)
                    call = pair[1]
                else:
                    calls.append(call := ToolCall("", step))
                call.answered_at, call.flagged = position, part.failed
            elif index < len(item.clippable) and part is item.clippable[index]:
                if call and (part.kind != "text" or not (item.calls or item.results)):
                    is_argument = part.kind in ("argument", "arguments")
                    slots = call.arguments if is_argument else call.outputs
                    slots.append(Slot(position, index, part))
                index += 1
    return calls


def holds_new_text(argument: str) -> bool:
    return bool(_NEW.fullmatch(argument))


def label(part: Part) -> str:
    """Of a result that is an object, each field is a part, and means little without its name."""
    name = part.path[-1] if part.path else ""
    return f"{name}: " if isinstance(name, str) and name not in ("", *_PLAIN_FIELDS) else ""


def _decoded(text: str) -> Any:
    if not text.startswith(("[", "{")) or has_too_many_values(text):
        return text
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
    return text if nests_deeper(value, _DEEPEST) else value


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each value under the nearest name. The content of a JSON file is not taken apart."""
    if isinstance(value, dict) and not (_NEW.fullmatch(name) or _OLD.fullmatch(name)):
        for key, child in value.items():
            yield from _leaves(key, child)
    elif isinstance(value, list) and not (_NEW.fullmatch(name) or _OLD.fullmatch(name)):
        for child in value:
            yield from _leaves(name, child)
    elif value not in (None, "null"):
        yield name, str(value)


def _telling(lines: Sequence[str]) -> list[str]:
    """The lines that can locate an edit. One of brackets alone cannot."""
    return [line.strip() for line in lines if any(map(str.isalnum, line))]


def _diffed(file: str, diff: str) -> Change:
    old, new = (
        _telling([line[1:] for line in diff.splitlines() if line.startswith((sign, " "))])
        for sign in "-+"
    )
    return Change(file, old=old, new=new)


def _patched(text: str) -> Iterator[Change]:
    """The files of a patch in Codex's format."""
    _, *found = _PATCH_HEADER.split(text)
    for verb, file, diff in zip(found[::3], found[1::3], found[2::3], strict=True):
        yield _diffed(file.strip(), diff)._replace(replaces_all=verb != "Update")
