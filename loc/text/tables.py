"""Find a table among lines of text: CSV and its kin, Markdown, or columns that spaces align."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SEPARATORS = [re.compile(one) for one in (r"\|", r"\t", ",", ";", r"(?<=\S) {2,}(?=\S)")]
_QUOTED = re.compile(r'"[^"]*"')
_RULE = re.compile(r"[-=:+| ]{3,}")  # under a header
_DIGITS = re.compile(r"\d+")
_LINE_NUMBER = re.compile(r" *\d+[→\t]")
_NAME = re.compile(r"\ufeff?(?:[^\W\d]|[ #%./-])+(?:\([^\d()]*\))?")  # of the first column
_HEADER_WITHIN = 10  # lines; a few words may come first
_SAMPLED, _LEAST_ROWS = 20, 2  # the lines after a header that must agree with it
_AGREEING = 0.8  # share of those
_LONGEST_NAME = 60  # characters; a longer cell is prose
_MOST_LINES_A_ROW = 50  # a quoted cell may hold line breaks


class Table(NamedTuple):
    header: range  # its lines
    rows: Iterator[tuple[str, bool]]  # all that follows, each with whether it is a row


def _cells(line: str, separator: re.Pattern[str]) -> list[str]:
    number = _LINE_NUMBER.match(line) if separator.pattern != r"\t" else None
    return separator.split(_QUOTED.sub("q", line[number.end() if number else 0 :].rstrip("\r")))


def _joined(lines: Sequence[str], start: int, stop: int, *, quotes: bool) -> Iterator[str]:
    while start < stop:
        end = start + 1
        if quotes and lines[start].count('"') % 2:
            later = range(end, min(len(lines), start + _MOST_LINES_A_ROW))
            end = next((number + 1 for number in later if lines[number].count('"') % 2), end)
        yield r"\n".join(lines[start:end])
        start = end


def _is_header(names: list[str]) -> bool:
    """The first column has a name. The others may be years."""
    named = [name.strip() for name in names if name.strip()]
    is_short = all(len(name) <= _LONGEST_NAME for name in named)
    return len(named) > 1 and is_short and bool(_NAME.fullmatch(named[0]))


def table_in(lines: Sequence[str]) -> Table | None:
    for at, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            if not _is_header(names := _cells(line[: _LONGEST_NAME**2], separator)):
                continue
            first = at + 1 + bool(at + 1 < len(lines) and _RULE.fullmatch(lines[at + 1]))
            quotes = separator.pattern in ",;"
            sample = list(_joined(lines, first, min(len(lines), first + _SAMPLED), quotes=quotes))
            agreeing = sum(len(_cells(row, separator)) == len(names) for row in sample)
            # A log's lines may have commas too, but its first line is like the others.
            is_unlike = sample and _DIGITS.sub("0", line) != _DIGITS.sub("0", sample[0])
            if is_unlike and agreeing >= max(_LEAST_ROWS, _AGREEING * len(sample)):
                rows = _joined(lines, first, len(lines), quotes=quotes)
                return Table(range(at, first), ((r, bool(separator.search(r))) for r in rows))
    return None
