"""Tell what a tool call read or wrote, from the shape of its arguments.

Hosts name their tools differently, so a tool's name is only a hint. An argument such as
`file_path` or `doc_id` says what a call is about. With old and new text it is an edit, with other
content a write, and with neither a read. Patches and shell commands name their files themselves.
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

_FILE = re.compile(r"(?:\w*(?:path|file|filename|file_name)|uri)", re.IGNORECASE)
_RECORD = re.compile(r"(?:\w+_)?(?:id|key|name|url|slug|title)|\w+Id|doc|document|page|note")
_OLD = re.compile(r"(?:old|search|find|original)_?(?:str|string|text|content|code)?", re.IGNORECASE)
_NEW = re.compile(
    r"new\w*|\w*(?:contents?|text)|body|source|code|data|value|replace(?:ment)?", re.IGNORECASE
)
_DIFF = re.compile(r"diff|patch")
_WRAPS_TEXT = re.compile(r"input|patch|diff|command|cmd|script")
_COMMAND = re.compile(r"command|cmd|script|input")
_QUERY = re.compile(r"pattern|query|regex|glob|search_term")
_LINES = re.compile(r"offset|limit|\w*range|\w*lines?\w*|start|end|pages?|cell\w*", re.IGNORECASE)
_ADDS = re.compile(r"append|insert|add|edit|comment|reply", re.IGNORECASE)
_OVERWRITES = re.compile(r"write|create|save|overwrite|put|set", re.IGNORECASE)
_REMOVES = re.compile(r"delete|remove|undo", re.IGNORECASE)
_TASK_TOOL = re.compile(r"task|to_?do|plan", re.IGNORECASE)
_PROMPT = re.compile(r"prompt")  # a task for a subagent
_MODE = re.compile(r"type|mode")
_REFUSAL = re.compile(
    r"(?<![\w/.-])(?:error|failed|invalid|rejected|denied|cannot|could not|not found|no replacement"
    r"|doesn't want|already exists|exit(?:ed with)? code:? [1-9]\d*)(?![\w/-]|\.\w)",
    re.IGNORECASE,
)
_REFUSAL_CHARS = 120  # of a result; after these it may quote the file
_PATCH_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)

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

    name: str
    step: range  # the group that it is in
    arguments: list[Slot] = field(default_factory=list)
    outputs: list[Slot] = field(default_factory=list)
    answered_at: int | None = None
    failed: bool = False

    @cached_property
    def values(self) -> dict[str, Any]:
        """The arguments by name, with lists and objects decoded."""
        return {slot.part.name: _decoded(slot.part.text) for slot in self.arguments}

    @cached_property
    def _fields(self) -> list[tuple[str, str]]:
        return list(_leaves("", self.values))

    def _texts(self, names: re.Pattern[str]) -> list[str]:
        return [text for name, text in self._fields if names.fullmatch(name)]

    @cached_property
    def output(self) -> str:
        return "\n".join(slot.part.text for slot in self.outputs if slot.part.kind != "media")

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """Equal for calls that ask the same."""
        return self.name, *(slot.part.text for slot in self.arguments)

    @property
    def searches(self) -> bool:
        return bool(self._texts(_QUERY))

    @property
    def plans(self) -> bool:
        """Whether it is about the agent's own to-dos."""
        return bool(_TASK_TOOL.search(self.name)) and not self._texts(_PROMPT)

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
        return next((text for text in self._texts(_RECORD) if len(text) <= shell.LONGEST_PATH), "")

    @cached_property
    def changes(self) -> list[Change]:
        if self.failed:
            return []
        patched = [change for _, text in self._fields for change in _patched(text)]
        if patched or not self._subject:
            return patched or [Change(*one) for one in shell.changes(self.command)]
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

    @property
    def seems_refused(self) -> bool:
        """Most formats have no flag for a failed call. Then neither old nor new text is sure."""
        return bool(self.changes and _REFUSAL.search(self.output, 0, _REFUSAL_CHARS))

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
        return [self._subject] if self._subject else list(shell.reads(self.command))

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
                calls.append(call := ToolCall(part.name, step))
                waiting.append((part, call))
            elif part.kind == "result":
                answered = (pair for pair in waiting if thread.dialect.answers(part, pair[0]))
                if pair := next(answered, None):
                    waiting.remove(pair)
                    call = pair[1]
                else:
                    calls.append(call := ToolCall("", step))
                call.answered_at, call.failed = position, part.failed
            elif index < len(item.clippable) and part is item.clippable[index]:
                if call and (part.kind != "text" or not (item.calls or item.results)):
                    is_argument = part.kind in ("argument", "arguments")
                    slots = call.arguments if is_argument else call.outputs
                    slots.append(Slot(position, index, part))
                index += 1
    return calls


def holds_new_text(argument: str) -> bool:
    return bool(_NEW.fullmatch(argument))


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
