"""Which of the text that an agent has seen is still true.

A view is text that a call showed or wrote, cut into passages. Later calls take passages away: an
edit takes the lines that it replaced, a write takes the whole view, and so does a change whose
place is unknown. A later view of the same place takes the passages that it disagrees with. What
is left may be sent as current.

What an application's tool gave, or any large piece of data, is viewed as an outline instead. Its
passages are whole units, the best first. What an action returned stays true, as it is history.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from propcache.api import cached_property

from library_of_context.paging.calls import Change, Slot, ToolCall, holds_new_text
from library_of_context.paging.items import Thread
from library_of_context.paging.markers import LINE_NUMBER, line_numbers
from library_of_context.text.outline import Outline
from library_of_context.text.selection import named, ranked
from library_of_context.text.unwrapping import is_wrapped

# A passage ends at an empty line once it is long enough: sooner before a line with no indent,
# which usually begins a definition. All in characters.
_SHORTEST, _BEFORE_DEFINITION, _AT_EMPTY_LINE, _LONGEST = 100, 300, 900, 1800
MOST_CHARS = 300_000  # a longer text is not cut into passages
_EMPTY_LINE = re.compile(r"\n(?: *\d{1,7}[→\t])?\n(?: *\d{1,7}[→\t])?(?=(\s)?)")
_DATA_CHARS = 20_000  # a shorter file or output is cut into passages, whatever it holds
_INDENTED_ONE_IN = 5  # lines, in code
_ASKED_FOR = 1 / 5  # a unit is asked for if it has a word of the request that at most five have
_FEW_UNITS = 20  # a result with more is a listing
_MOST_OF_AN_OUTLINE = 40_000  # characters of its best units are candidates
_MOST_LATER = 100  # changes and views; one that has had more is given up, to bound the time
_COMMON = 3  # a line that a view has more often than this does not say where an edit was
_CONFIRMATION = 2  # lines; a result with no more only says that an edit went well
_INCOMPLETE = re.compile(r"truncated|abbreviated|omitted", re.IGNORECASE)


def same_file(a: str, b: str) -> bool:
    """One call may give a file's relative path, and another its absolute path."""
    a, b = ("/" + path.replace("\\", "/").removeprefix("./").lstrip("/") for path in (a, b))
    return a.endswith(b) or b.endswith(a)


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _lines_of(text: str) -> set[str]:
    return {line.strip() for line in LINE_NUMBER.sub("", text).splitlines()} - {""}


def _is_code(text: str) -> bool:
    """Whether it is no JSON, and has many indented lines, as logs and tables do not."""
    opening = LINE_NUMBER.sub("", text[:_DATA_CHARS])
    indented = opening.count("\n ") + opening.count("\n\t")
    return _INDENTED_ONE_IN * indented > opening.count("\n") and not text.startswith(("[", "{"))


class Terms(NamedTuple):
    asked: Sequence[str]  # the words of the user's request
    recent: Sequence[str]  # those, and the words of what the assistant last said and did


@dataclass(eq=False)
class CallPassage:
    view: "CallView"
    start: int
    end: int
    # Of an outline: the characters of the units that rank higher, and how well the task names it.
    behind: int = 0
    named: float = 0
    is_asked_for: bool = False  # the request picks it out, as by its id

    @cached_property
    def text(self) -> str:
        return self.view.text[self.start : self.end]

    @cached_property
    def lines(self) -> set[str]:
        return _lines_of(self.text)

    @cached_property
    def numbers(self) -> set[str]:
        return set(LINE_NUMBER.findall(self.text))

    def without(self, lines: Sequence[str]) -> list["CallPassage"]:
        """What stands before the first of these lines, and after the last."""
        found = [line for line in lines if line in self.text]
        if not found:
            return [self]
        first = self.text.rfind("\n", 0, min(map(self.text.index, found))) + 1
        last = self.text.find("\n", max(map(self.text.rindex, found))) + 1 or len(self.text)
        rest = (self.start, self.start + first), (self.start + last, self.end)
        passages = (CallPassage(self.view, start, end) for start, end in rest)
        return [passage for passage in passages if any(map(str.isalpha, passage.text))]


class CallView:
    """One output of a call, or a text that it wrote."""

    def __init__(self, call: ToolCall, slot: Slot, files: Sequence[str], later: "Files") -> None:
        self.call, self.slot, self.files, self._later = call, slot, files, later
        self.is_written = slot.part.kind in ("argument", "arguments")

    @cached_property
    def outline(self) -> Outline | None:
        """None for code and for a command's output, which keep each of their spaces."""
        call, text = self.call, self.slot.part.text
        if self.is_written:
            return None
        is_own = not call.is_coding or is_wrapped(text)
        if not is_own and (len(text) < _DATA_CHARS or _is_code(text)):
            return None
        outline = self._later.thread[self.slot.position].outline(self.slot.index)
        return outline if is_own or outline.is_data else None

    @cached_property
    def text(self) -> str:
        return self.slot.part.text if self.outline is None else self.outline.text

    @property
    def subject(self) -> Hashable:
        """Equal for views that may repeat each other."""
        return self.files[0] if self.files else self.call.identity

    @cached_property
    def numbers(self) -> set[str]:
        return set(line_numbers(self.text) if self.outline is None else ())

    @cached_property
    def lines(self) -> set[str]:
        return _lines_of(self.text)

    @cached_property
    def as_seen(self) -> list[CallPassage]:
        """Of a numbered file, only its lines: a host puts notices before and after them."""
        if self.outline is not None:
            return list(self._units(self.outline))
        start, end = 0, len(self.text)
        if self.numbers:
            numbered = [found.start() for found in LINE_NUMBER.finditer(self.text)]
            start, end = numbered[0], self.text.find("\n", numbered[-1]) + 1 or end
        ends = _passage_ends(self.text[start:end]) if end <= MOST_CHARS else [end - start]
        return [CallPassage(self, start + a, start + b) for a, b in pairwise([0, *ends])]

    def _units(self, outline: Outline) -> Iterator[CallPassage]:
        scores, asked, behind = named(outline, self._later.terms().recent), [], 0
        # In a small result, or in prose, some word of any request is bound to be rare.
        is_listing = len(outline.units) > _FEW_UNITS and outline.unit != "line"
        if is_listing or (len(self.text) > _DATA_CHARS and outline.is_data):
            exact = named(outline, self._later.terms().asked)
            asked = [line for line, score in exact.items() if score >= _ASKED_FOR]
        for run in ranked(outline, [*asked, *scores]):
            start, end = outline.starts[run.start], outline.starts[run.stop]
            score, is_asked_for = max(scores.get(n, 0) for n in run), any(n in run for n in asked)
            yield CallPassage(self, start, end, behind, score, is_asked_for)
            if (behind := behind + end - start) > _MOST_OF_AN_OUTLINE:
                break

    @cached_property
    def passages(self) -> list[CallPassage]:
        """Those that are still true."""
        passages = self.as_seen
        changes, views = list(self._later.changes_after(self)), self._later.views_after(self)
        if len(changes) + len(views) > _MOST_LATER:
            return []
        for change in changes:
            if change.replaces_all or not change.old:
                return []
            lines = self._located(change)
            passages = [rest for passage in passages for rest in passage.without(lines)]
        for view in views:
            passages = [passage for passage in passages if not view.contradicts(passage)]
        return passages

    @property
    def confirms(self) -> bool:
        """Whether it only says that a change went well, and shows none of the file."""
        return bool(self.call.changes) and not self.is_written and len(self.lines) <= _CONFIRMATION

    @property
    def outdated(self) -> bool:
        """Whether some of it is no longer true."""
        has_later = any(self._later.changes_after(self)) or self._later.views_after(self)
        return bool(has_later) and self.passages != self.as_seen and not self.confirms

    def _located(self, change: Change) -> list[str]:
        """The lines of this view that a change replaced, or put new lines among."""
        old = set(change.old)
        counts = {line: count for line in old if (count := self.text.count(line))}
        if len(counts) == len(old) and min(counts.values()) > _COMMON:
            return list(counts)  # as when a name is replaced everywhere
        rare = {line for line, count in counts.items() if count <= _COMMON}
        # With few of its lines here it was probably elsewhere, but a removed line is never kept.
        return list(rare if 2 * len(counts) >= len(old) else rare.difference(change.new))

    @cached_property
    def _shows_all(self) -> bool:
        return self.call.reads_all and not _INCOMPLETE.search(self.text)

    def contradicts(self, passage: CallPassage) -> bool:
        """Whether this view shows the place of an earlier passage, with other text in it."""
        earlier = passage.view
        if self.numbers and earlier.numbers:
            covers = bool(passage.numbers) and passage.numbers <= self.numbers
        else:
            is_patch = earlier.is_written and not holds_new_text(earlier.slot.part.name)
            covers = self._shows_all and len(earlier.files) == 1 and not is_patch
        same_call = self.call.identity == earlier.call.identity
        return (covers or same_call) and not passage.lines <= self.lines


class Files:
    """The views of a run of calls, which come oldest first."""

    def __init__(
        self,
        thread: Thread,
        calls: Sequence[ToolCall],
        terms: Callable[[], Terms],
    ) -> None:
        """`terms` is called only when the units of an outline are ranked."""
        self.thread, self.terms = thread, terms
        self.views: list[CallView] = []
        self.touched: dict[str, ToolCall] = {}  # the last call that showed or changed each file
        self._order = {call: number for number, call in enumerate(calls)}
        self._paths: dict[str, list[str]] = defaultdict(list)  # by file name
        self._changes: dict[str, list[tuple[ToolCall, Change]]] = defaultdict(list)
        # By file, and by the identity of the call.
        self._outputs: dict[Hashable, list[CallView]] = defaultdict(list)
        for call in calls:
            self._add(call)

    def _add(self, call: ToolCall) -> None:
        shown = [self._path(path) for path in call.shows]
        changed = [self._path(change.file) for change in call.changes]
        for file, change in zip(changed, call.changes, strict=True):
            self._changes[file].append((call, change))
        self.touched |= dict.fromkeys([*shown, *changed], call)
        self.views += (CallView(call, slot, changed, self) for slot in call.written)
        outputs = [CallView(call, s, shown, self) for s in call.outputs if s.part.kind != "media"]
        self.views += outputs
        can_be_stale = call.is_coding or call.looks
        if outputs and call.name and can_be_stale and not (call.failed or outputs[0].confirms):
            for key in (*shown, call.identity):
                self._outputs[key].append(max(outputs, key=lambda view: len(view.slot.part.text)))

    def _path(self, path: str) -> str:
        """One path for each file: the first by which it was called."""
        known = self._paths[file_name(path)]
        for other in known:
            if other == path or same_file(path, other):
                return other
        known.append(path)
        return path

    def _is_after(self, call: ToolCall, view: CallView) -> bool:
        return self._order[call] > self._order[view.call]

    def changes_after(self, view: CallView) -> Iterator[Change]:
        """The changes to its files. A search or a diff may show lines of any file that it names."""
        files = view.files
        if not files and (view.call.is_coding or not view.call.name):
            said = "\n".join([*view.call.identity, view.text])
            names = {file: file_name(file) for file in self._changes}
            files = [file for file, name in names.items() if "." in name and name in said]
        for file in files:
            changes = self._changes.get(file, ())
            yield from (change for call, change in changes if self._is_after(call, view))

    def views_after(self, view: CallView) -> set[CallView]:
        """Later outputs for its files, or of the same call made again."""
        keys = (*view.files, view.call.identity)
        related = (later for key in keys for later in self._outputs.get(key, ()))
        return {later for later in related if self._is_after(later.call, view)}


def _passage_ends(text: str) -> Iterator[int]:
    start, breaks = 0, []
    for found in _EMPTY_LINE.finditer(text):
        least = _AT_EMPTY_LINE if found[1] else _BEFORE_DEFINITION
        breaks.append((text.index("\n", found.start() + 1) + 1, least))
    for end, least in (*breaks, (len(text), 1)):
        while end - start > _LONGEST:
            start = text.rfind("\n", start, start + _AT_EMPTY_LINE) + 1 or start + _AT_EMPTY_LINE
            yield start
        if end - start >= least and not 0 < len(text) - end < _SHORTEST:
            yield (start := end)
