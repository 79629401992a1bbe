"""Lay a result out with one unit on each line: a record, a table's row, or a line of text.

JSON, and Python's printed form of a value, are split at their brackets and commas and never parsed.
So each number keeps its digits, a value that its host cut short is still read, and memory stays
near the size of the text. Indentation goes, and a long string is unescaped and laid out in turn.
"""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Literal

from propcache.api import cached_property

from library_of_context.text.chapters import natural_end
from library_of_context.text.rarity import VALUES, Rarity, rarity
from library_of_context.text.tables import table_in
from library_of_context.text.unwrapping import STRING, unquoted, unwrapped

Unit = Literal["record", "row", "line"]
TOP = -1  # the parent of a line that stands in no bracket and under no header
LONGEST_UNIT = 4000  # characters; a larger record is opened, and a longer line is broken
_PIECE_CHARS = 500  # of a broken line: a few sentences
_LONG_FIELD = 1000  # characters; a longer string or value is laid out in its own right
_MANY = 8  # members; with more, even plain values are records, and an object is a map of them
_MOST_FIELDS = 200  # an object with more members is a map, whatever they are
_SAMPLED, _ALIKE = 200, 20  # a log has most of such a sample in kinds of this many like lines
_MOST_LEVELS = 12  # are opened, as each reads its text again
_DEEPEST = 32  # levels of brackets; a deeper value is left as plain text

_BRACKETS = "[", "{", "("
_OPENER, _CLOSER, _NO_BRACKET = r"[\[{(]", r"(?:[\]})]|\Z)", r"""[^"'\[\]{}()]++"""
_BRACKETED = rf"{_OPENER}(?:{_NO_BRACKET}|{STRING})*+{_CLOSER}"
for _ in range(_DEEPEST):
    _BRACKETED = rf"{_OPENER}(?:{_NO_BRACKET}|{STRING}|{_BRACKETED})*+{_CLOSER}"
# These two are compiled at their first use, as that would add a tenth to the library's import.
_value = cache(lambda: re.compile(_BRACKETED, re.DOTALL))
_member = cache(
    lambda: re.compile(rf"""\s*+((?:[^"'\[\]{{}}(),]++|{STRING}|{_BRACKETED})*+,?)""", re.DOTALL)
)
# What stands before a member's bracket or string: its key, and the name of its class.
_LABEL = re.compile(rf"(?:{STRING}\s*+:\s*+|\w++\s*+[=:]\s*+)?[\w.]*+", re.DOTALL)
# A value begins its line, or follows a few words such as "Found 12 orders:".
_VALUE_START = re.compile(
    r"""^[^\n\[{"]{0,200}+(?=\{\s*+(?:["']|\d+:)|\[\s*+(?:[\[{("']|[\w.]++\(|-?[\d.]++,))""",
    re.MULTILINE,
)
_NAME_OF_A_LIST = re.compile(r"""\b(\w{1,40})(?:["']\s?:\s?|=)[\[{]\Z""")
_FIRST_KEY = re.compile(rf"\{{\s*+({STRING})")
_LIST_OF_RECORDS = re.compile(r"\[\s*+(?:[\[{(]|[\w.]++\()")
_SPACES = re.compile(rf"({STRING})|(?<=[,:\[{{])\s+|\s+(?=[\]}}])", re.DOTALL)
_INDENT = re.compile(rf"({STRING})|(,?)\s*?\n\s*+", re.DOTALL)
_FOREIGN_ESCAPES = re.compile(r"\\\\|((?:\\u(?!00[0-9]|202[89])[0-9a-f]{4})+)", re.IGNORECASE)


def _on_one_line(value: str) -> str:
    if "\n" in value:
        value = _INDENT.sub(lambda m: m[1].replace("\n", r"\n") if m[1] else m[2] and ", ", value)
    if "\\u" in value:
        value = _FOREIGN_ESCAPES.sub(lambda m: unquoted(f'"{m[1]}"') if m[1] else m[0], value)
    return value.rstrip()


def _are_records(text: str, bracket: str, values: list[int]) -> bool:
    """Whether the members that start there are items of a list or a map, and not fields."""
    nested = sum(text[start : start + 1] in _BRACKETS for start in values)
    if bracket == "[":
        return nested > 0 or len(values) > _MANY
    if nested < len(values) or len(values) > _MANY:
        return nested == len(values) or len(values) > _MOST_FIELDS
    first_keys = {key[1] if (key := _FIRST_KEY.match(text, at)) else at for at in values}
    return len(first_keys) == 1 < len(values)


def _is_opened(text: str, start: int, end: int) -> bool:
    """A long value is, and so is one that holds a list of records."""
    return end - start > _LONG_FIELD or bool(_LIST_OF_RECORDS.search(text, start, end))


class Outline:
    """Lines are numbered from 0. `text` has them all, each with its line break."""

    def __init__(self, result: str, longest: int = LONGEST_UNIT) -> None:
        self._longest = longest
        self._lines: list[str] = []
        self.parents = array("l")  # the line that opens its bracket, or its table's header
        self.closers: dict[int, int] = {}  # by the line that opens the bracket
        self.records = array("l")  # the lines that are whole records or rows
        self._lists = Counter[str]()  # how many of those stand under each key
        self._has_table = self._has_text = False
        self._add_text(said := unwrapped(result), TOP, 0)
        self.was_wrapped = said != result
        self.starts = array("q", accumulate((len(line) + 1 for line in self._lines), initial=0))
        self._lines.append("")
        self.text = "\n".join(self._lines)
        del self._lines

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, line: int) -> str:
        return self.text[self.starts[line] : self.starts[line + 1] - 1]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def is_record(self, line: int) -> bool:
        return self.records_in(range(line, line + 1)) == 1

    def is_field(self, line: int) -> bool:
        """Whether it is a whole member of an object, and no record."""
        parent = self.parents[line]
        is_member = parent in self.closers and self[parent].endswith(("{", "("))
        return is_member and not (line in self.brackets or self.is_record(line))

    def records_in(self, lines: range) -> int:
        return bisect_left(self.records, lines.stop) - bisect_left(self.records, lines.start)

    @cached_property
    def brackets(self) -> set[int]:
        """The lines that open or close a value."""
        return {*self.closers, *self.closers.values()}

    @cached_property
    def unit(self) -> Unit:
        """Records or rows, if they are most of the text."""
        in_records = sum(self.starts[line + 1] - self.starts[line] for line in self.records)
        if 2 * in_records <= len(self.text):
            return "line"
        return "row" if self._has_table else "record"

    @cached_property
    def units(self) -> "range | array[int]":
        """Their lines."""
        return range(len(self)) if self.unit == "line" else self.records

    @cached_property
    def is_data(self) -> bool:
        """Whether it is a value, a table or a log, and not prose or code."""
        if self.unit != "line" or self.closers:
            return True
        sample = [self[line] for line in range(0, len(self), 1 + len(self) // _SAMPLED)]
        forms = Counter(VALUES["line"].sub("_", line) for line in sample if line.strip())
        return 2 * sum(count for count in forms.values() if count >= _ALIKE) > forms.total()

    @cached_property
    def is_one_value(self) -> bool:
        """Whether it is all one value in brackets, with no long string laid out as text."""
        return self.closers.get(0) == len(self) - 1 and not self._has_text

    @cached_property
    def rarity(self) -> Rarity:
        return rarity(self.units, self.__getitem__, self.unit)

    @cached_property
    def shape(self) -> str:
        """Such as `9,000 records in "orders"`."""
        size = counted(len(self.units), self.unit)
        if self.unit != "record":
            return size
        named = [(key, count) for key, count in self._lists.most_common(3) if key]
        if named and named[0][1] == len(self.units):
            return f"{size} in {named[0][0]}"
        return size + "".join(f", {count:,} in {key}" for key, count in named)

    def header(self, line: int) -> range:
        """The lines that say what a line is: its table's header, or what opens its bracket."""
        if (parent := self.parents[line]) == TOP:
            return range(0)
        is_ruled = parent not in self.closers and self.parents[parent + 1] != parent
        return range(parent, parent + 1 + is_ruled)

    def frame(self, line: int) -> Iterator[int]:
        """All the headers and brackets around a line."""
        while header := self.header(line):
            yield from header
            if (line := header.start) in self.closers:
                yield self.closers[line]

    def _add(self, line: str, parent: int, *, is_record: bool = False) -> int:
        if is_record:
            self.records.append(len(self))
        self.parents.append(parent)
        self._lines.append(line)
        return len(self) - 1

    def _add_text(self, text: str, parent: int, level: int) -> None:
        values = list(self._values(text)) if level < _MOST_LEVELS else []
        if 2 * sum(end - start for start, _, end in values) <= len(text):
            values = []  # code or prose, with a value here and there
        done = 0
        for start, bracket, end in values:
            self._add_lines(text[done:start].strip("\n"), parent)
            if end - start > self._longest or 2 * (end - start) > len(text):
                self._add_members(text, range(start, end), bracket, parent, level)
            else:
                record = text[start:bracket] + _on_one_line(text[bracket:end])
                self._add(record, parent, is_record=True)
            done = end
        self._add_lines(text[done:].strip("\n"), parent)

    def _values(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Where each one's line starts, its bracket, and its end. A log's line stays a line."""
        position = 0
        while (lead := _VALUE_START.search(text, position)) and (
            value := _value().match(text, lead.end())
        ):
            (bracket, position), start = value.span(), lead.start()
            fills_its_line = not lead[0] and text[position : position + 1] in ("", "\n")
            is_large = position - start > min(self._longest, len(text) // 2)
            if fills_its_line or is_large or text.find("\n", start, position) >= 0:
                yield start, bracket, position

    def _add_lines(self, text: str, parent: int) -> None:
        lines = text.replace("\r\n", "\n").split("\n") if text else []
        if table := table_in(lines):
            self._has_table = True
            self._add_lines("\n".join(lines[: table.header.start]), parent)
            header = len(self)
            for number in table.header:
                self._add(lines[number], parent)
            for row, is_row in table.rows:
                self._add(row, header if is_row else parent, is_record=is_row)
            return
        for line in lines:
            start = 0
            while len(line) - start > self._longest or 0 < start < len(line) - _PIECE_CHARS:
                self._add(
                    line[start : (start := natural_end(line, start, start + _PIECE_CHARS))], parent
                )
            self._add(line[start:], parent)

    def _add_members(self, text: str, span: range, bracket: int, parent: int, level: int) -> None:
        """Open a value: a line up to its bracket, its members, and a line for what closes it."""
        opener = self._add(label := text[span.start : bracket + 1].strip(), parent)
        members, end = [], bracket + 1
        while (found := _member().match(text, end, span.stop)) and found[1]:
            key = _LABEL.match(text, *found.span(1))
            members.append((found.start(1), key.end() if key else end, end := found.end()))
        holds_records = _are_records(text, text[bracket], [inside for _, inside, _ in members])
        before = len(self.records)
        for start, inside, stop in members:
            first, size = text[inside : inside + 1], stop - start
            is_whole = level >= _MOST_LEVELS or (
                holds_records and len(members) > 1 and size <= self._longest
            )
            if first in _BRACKETS and not is_whole and _is_opened(text, inside, stop):
                self._add_members(text, range(start, stop), inside, opener, level + 1)
            elif first in ('"', "'") and not is_whole and size > _LONG_FIELD:
                self._add_string(text[start:inside], text[inside:stop], opener, level + 1)
            else:
                self._add(_on_one_line(text[start:stop]), opener, is_record=holds_records)
        if holds_records and (name := _NAME_OF_A_LIST.search(label)):
            own = sum(self.parents[line] == opener for line in self.records[before:])
            self._lists[f'"{name[1]}"'] += own
        if closer := text[end : span.stop].strip():
            self.closers[opener] = self._add(_on_one_line(closer), parent)

    def _add_string(self, key: str, string: str, parent: int, level: int) -> None:
        opener, self._has_text = self._add(key + string[0], parent), True
        self._add_text(unwrapped(unquoted(string.rstrip(", \n"))), opener, level)
        self.closers[opener] = self._add(string[0] + "," * string.endswith(","), parent)


def tight(outline: Outline, text: str) -> str:
    """Some lines of an outline. Those of a value lose the spaces between its members."""
    if not outline.is_one_value:
        return text
    return _SPACES.sub(lambda found: found[1] or "", text)


def counted(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"
