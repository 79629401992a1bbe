"""Find the whole records, rows or lines of a text that match a regular expression.

The engine is RE2. It never backtracks, and it lets other threads run while it searches. Its worst
time is the pattern's size times the text's, so that product has a limit.
"""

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
    found: list[str]  # the units that match, in order, each on one line
    total: int  # how many units the text has
    unit: Unit  # what they are
    header: str  # of a table; otherwise nothing
    others: list[str]  # matching lines that are in no record or row, such as `"next_page": 2`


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


def matching(text: str, pattern: str) -> Matching:
    """Each unit is searched by itself, as `grep` searches a line."""
    compiled = _compiled(pattern)
    if compiled.programsize * len(text.encode(errors="replace")) > _MOST_WORK:
        raise InputError(
            "`pattern` could take too long on a text of this size. Use fewer alternatives, and "
            "`*` or `+` in place of a counted repeat such as `{0,200}`."
        )
    outline = Outline(text, _LONGEST_UNIT)
    lines = [n for n in range(len(outline)) if compiled.search(outline[n].encode(errors="replace"))]
    units = outline.units if outline.unit == "line" else set(outline.units)
    header = outline.header(outline.units[0]) if outline.unit == "row" else range(0)
    return Matching(
        found=[outline[line] for line in lines if line in units],
        total=len(units),
        unit=outline.unit,
        header="\n".join(outline[line] for line in header),
        others=[outline[line] for line in lines if line not in units and line not in header],
    )
