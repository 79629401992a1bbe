"""What a reader needs above a piece of a document: its headings, and its table's header."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from library_of_context.text.table_rows import header_length

Markup = Literal["markdown", "csv"]

_LONGEST_HEADING = 200  # characters; a longer one is a paragraph in a heading's style
_LONGEST_ROW = 4000  # characters; a longer row or header is split like any other text
_SAMPLED_ROWS = 50  # of a CSV file, to tell its header from a title
_LINE = re.compile(r"[^\n]+\n?")
_HEADING = re.compile(r"(#{1,6})[ \t]+\S")
_UNDERLINE = re.compile(r"(={3,}|-{3,})\s*$")
_FENCE = re.compile(r" {0,3}(`{3,}+(?!.*`)|~{3,})")
_UNDER_A_HEADER = re.compile(r"(?=.*\|)(?=.*-)[-:| \t]+$")
_QUOTED = r'(?<![^,;\t|\n])"(?:[^"]|"")*+"'  # a field that may hold separators and line breaks
_RECORD = re.compile(rf"(?:{_QUOTED}|[^\n])++\n*")
_FIELD = re.compile(rf"(?:{_QUOTED}|[^,;\t|\n])*+")


class _Scope(NamedTuple):
    """What holds from `start` until the next scope."""

    start: int
    headings: tuple[str, ...]
    opening: int = 0  # the length of the table's header, or of the line that opens a code block
    is_table: bool = False


def _above(headings: Sequence[str], level: int) -> tuple[str, ...]:
    return tuple(each for each in headings if len(each) - len(each.lstrip("#")) < level)


def _scopes(text: str, headings: tuple[str, ...]) -> list[_Scope]:
    scopes = [_Scope(0, headings)]
    fence, block, last_end = "", 0, 0  # `block` is where this run of lines began
    for found in _LINE.finditer(text):
        line, (start, end) = found[0], found.span()
        if fence:
            if line.lstrip().startswith(fence):
                scopes.append(_Scope(end, headings))
                fence, block = "", end
            last_end = end
            continue
        if scopes[-1].is_table and (start > last_end or "|" not in line):
            scopes.append(_Scope(last_end, headings))
            block = start
        if start > last_end or line.isspace():
            block = end if line.isspace() else start
        title, level = line, 0
        if opened := _FENCE.match(line):
            fence = opened[1]
            scopes.append(_Scope(start, headings, len(line)))
        elif heading := _HEADING.match(line):
            level = len(heading[1])
        elif scopes[-1].is_table or block >= start:
            pass
        elif _UNDER_A_HEADER.match(line):
            scopes.append(_Scope(block, headings, end - block, is_table=True))
        elif _UNDERLINE.match(line) and text.find("\n", block) == start - 1:
            level = 1 if line.startswith("=") else 2
            title, start = f"{'#' * level} {text[block:start]}", block
        if level:
            parents = _above(headings, level)
            headings = (*parents, title.rstrip()[:_LONGEST_HEADING] + "\n")
            scopes += _Scope(start, parents), _Scope(end, headings)
            block = end
        last_end = end
    return scopes


def _fields(record: str) -> list[str]:
    fields, at = [], 0
    while at < len(record) and (found := _FIELD.match(record, at)):
        fields.append(found[0].strip('" '))
        at = found.end() + 1
    return fields


class Structure:
    def __init__(self, text: str, markup: Markup | None, headings: tuple[str, ...] = ()) -> None:
        """`headings` are those in force where the text begins, as on a later page."""
        self._text = text
        self._records = array("q")  # where those of a CSV file end
        self._scopes = _scopes(text, headings) if markup == "markdown" else [_Scope(0, ())]
        if markup == "csv":
            self._records.extend(record.end() for record in _RECORD.finditer(text))
            ends = [0, *self._records[:_SAMPLED_ROWS]]
            rows = [_fields(text[a:b].strip("\n")[:_LONGEST_ROW]) for a, b in pairwise(ends)]
            self._scopes = [_Scope(0, (), ends[header_length(rows)], is_table=True)]

    def _scope(self, at: int) -> _Scope:
        return self._scopes[bisect_right(self._scopes, at, key=lambda scope: scope.start) - 1]

    def headings(self, at: int) -> tuple[str, ...]:
        """As lines, the outermost first."""
        return self._scope(at).headings

    def header(self, at: int) -> str:
        """As much of it as lies before that place. A code block's is its opening line."""
        start, _, opening, _ = self._scope(at)
        return self._text[start : min(at, start + opening)] if opening <= _LONGEST_ROW else ""

    def in_table(self, at: int) -> bool:
        return self._scope(at).is_table

    def row(self, at: int) -> tuple[int, int]:
        """The row that a cut here would split, else an empty range. The first has the header."""
        table, _, opening, is_table = self._scope(at)
        if not is_table:
            return at, at
        start, end = self._line(max(at, table + opening))
        if end - start > _LONGEST_ROW:
            return at, at
        if start == table + opening and opening <= _LONGEST_ROW:
            start = table
        return (start, end) if start < at < end else (at, at)

    def _line(self, at: int) -> tuple[int, int]:
        if ends := self._records:
            after = bisect_right(ends, at)
            return ends[after - 1] if after else 0, ends[min(after, len(ends) - 1)]
        low, high = max(0, at - _LONGEST_ROW - 1), at + _LONGEST_ROW + 1
        start = self._text.rfind("\n", low, at) + 1 or low
        return start, self._text.find("\n", at, high) + 1 or min(high, len(self._text))
