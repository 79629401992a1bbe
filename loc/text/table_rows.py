"""Write a table as Markdown, and tell its header from its data."""

import re
from collections.abc import Sequence

Row = Sequence[str]

_MOST_TITLE_ROWS = 10  # above a header; beyond that, the first row serves as one
_FIGURE = re.compile(r"\W*\d[\d\W]*")  # such as 12, (1,200.50), $4, 7% or 2024-03-05
_ROW_NUMBER = re.compile(r"^\| row (\d+)", re.MULTILINE)


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _filled(row: Row) -> set[int]:
    return {column for column, cell in enumerate(row) if cell.strip()}


def header_length(rows: Sequence[Row]) -> int:
    """How many rows stand above the data: any titles, and then one or two rows of labels.

    The labels are in the first row that fills over half as many cells as most rows do, or all but
    the corner. Labels that span columns leave gaps, which a second row of words then fills.
    """
    if not (sizes := sorted(size for row in rows if (size := len(_filled(row))))):
        return 0
    usual = sizes[len(sizes) // 2]
    top = map(_filled, rows[: _MOST_TITLE_ROWS + 1])
    labelled = (2 * len(row) > usual or row == set(range(1, usual)) != set() for row in top)
    first = next((n for n, is_labels in enumerate(labelled) if is_labels), 0)
    match rows[first : first + 3]:
        case [upper, lower, data] if (
            _filled(lower) - _filled(upper)
            and not any(map(is_figure, lower))
            and any(map(is_figure, data))
        ):
            return first + 2
    return first + 1


def _line(row: Row) -> str:
    cells = (" ".join(cell.split()).replace("|", "\\|") for cell in row)
    return f"| {' | '.join(cells)} |"


def markdown_table(rows: Sequence[Row], header_rows: int = 1) -> str:
    """Each row is one line, and all of the header stands above the rule."""
    lines = [_line(row) for row in rows]
    lines.insert(header_rows, _line(["---"] * max(map(len, rows[:header_rows]))))
    return "\n".join(lines)


def numbered(number: int, row: Row, *, hidden: bool) -> Row:
    """A sheet's row begins with its number, so that any piece of the sheet can be cited."""
    return [f"row {number}" + " (hidden)" * hidden, *row]


def row_range(text: str, start: int, end: int) -> tuple[int, int] | None:
    """The first and last of the `numbered` rows that a range touches."""
    numbers = _ROW_NUMBER.findall(text, text.rfind("\n", 0, start) + 1, end)
    return (int(numbers[0]), int(numbers[-1])) if numbers else None
