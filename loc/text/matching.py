"""Find the whole records, rows or lines of a text that match a regular expression.

The engine is RE2. It never backtracks, and it lets other threads run while it searches. Its worst
time is the pattern's size times the text's, so that product has a limit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import re2

from library_of_context.model.errors import InputError
from library_of_context.text.outline import Outline, Unit

MAX_PATTERN_CHARS = 2000  # room for a hundred ids
# RE2's instructions times bytes of text. The worst patterns take about 5 ns for each; most take
# a thousandth of that.
_MOST_WORK = 2 * 10**9
_LONGEST_UNIT = 20_000  # characters: the largest page that a model reads back


class Matching(NamedTuple):
    # Those that match, each on one line, under a table's header. A line that is in no record or
    # row, such as `"next_page": 2`, is among them if it matches, but is not counted.
    lines: list[str]
    found: int  # how many units match
    total: int  # how many there are
    unit: Unit  # what they are


def _compiled(pattern: str) -> "re2._Regexp":
    if len(pattern) > MAX_PATTERN_CHARS:
        raise InputError(f"`pattern` may have {MAX_PATTERN_CHARS:,} characters. Shorten it.")
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        raise InputError(
            f"`pattern` is not a regular expression that RE2 takes: "
            f"{error.args[0].decode(errors='replace')}. Put a backslash before a sign that is "
            "meant literally, and use no lookaround or backreference."
        ) from None


def _in_one(text: str, compiled: "re2._Regexp") -> Matching:
    outline = Outline(text, _LONGEST_UNIT)
    lines = [n for n in range(len(outline)) if compiled.search(outline[n].encode(errors="replace"))]
    is_plain = outline.unit == "line"
    found = {line for line in lines if is_plain or outline.is_record(line)}
    header = outline.header(outline.units[0]) if outline.unit == "row" and found else range(0)
    shown = [outline[line] for line in sorted({*header, *lines})]
    return Matching(shown, len(found), len(outline.units), outline.unit)


def matching(texts: Sequence[str], pattern: str) -> Matching:
    """Each unit is searched by itself, as `grep` searches a line. Give at least one text."""
    compiled = _compiled(pattern)
    if compiled.programsize * sum(len(t.encode(errors="replace")) for t in texts) > _MOST_WORK:
        raise InputError(
            "`pattern` could take too long on a text of this size. Use fewer alternatives, and "
            "`*` or `+` in place of a counted repeat such as `{0,200}`."
        )
    each = [_in_one(text, compiled) for text in texts]
    return Matching(
        lines=[line for one in each for line in one.lines],
        found=sum(one.found for one in each),
        total=sum(one.total for one in each),
        unit=max(each, key=lambda one: one.total).unit,
    )
