"""Check a table that liteparse found in a PDF against the lines that are printed there.

It can take two rows for one that wraps, and give "Paint Rent" and "120 75" as one row's cells.
"""

from collections.abc import Sequence
from itertools import pairwise

from liteparse import LayoutBlock, LayoutCell, TextItem

from library_of_context.documents.pdf_layout import Line, lines_of, middle
from library_of_context.text.table_rows import Row, is_figure

_SLACK = 0.5  # points, by which two equal distances may differ


def _by_line(cells: Sequence[LayoutCell], lines: Sequence[Line]) -> list[Row] | None:
    """The cells' words, on the lines where they stand. None unless all of them are found there."""
    left = [cell.text.split() for cell in cells]
    rows: list[Row] = []
    for line in lines:
        row: list[list[str]] = [[] for _ in cells]
        column = 0
        for item in line:
            for word in item.text.split():
                fitting = [n for n in range(column, len(cells)) if left[n][:1] == [word]]
                if not fitting:
                    return None
                column = min(fitting, key=lambda n: _distance(cells[n], item))
                row[column].append(left[column].pop(0))
        rows.append([" ".join(words) for words in row])
    return None if any(left) else rows


def _distance(cell: LayoutCell, item: TextItem) -> float:
    box = cell.bbox
    return max(0, box.x - item.x - item.width, item.x - box.x - box.width) if box else 0


def _top(cells: Sequence[LayoutCell]) -> float | None:
    return min((cell.bbox.y for cell in cells if cell.bbox and cell.text), default=None)


def _has_stacked_figures(row: Row) -> bool:
    return any(len(words := cell.split()) > 1 and all(map(is_figure, words)) for cell in row)


def rows_of(table: LayoutBlock, items: Sequence[TextItem]) -> tuple[list[Row], bool]:
    """Its rows, and whether they can be trusted."""
    found = [row for row in (table.header, *(table.rows or ())) if row and any(c.text for c in row)]
    texts: list[Row] = [[cell.text for cell in row] for row in found]
    tops, box = [top for row in found if (top := _top(row)) is not None], table.bbox
    if not (box and len(tops) == len(found)):
        return texts, not any(map(_has_stacked_figures, texts))
    inside = [item for item in items if box.x - item.width < item.x < box.x + box.width]
    edges = pairwise([*tops, box.y + box.height])
    printed = [lines_of([item for item in inside if a <= middle(item) < b]) for a, b in edges]
    # The lines of a cell that wraps are closer than two rows are, unless the table is set tight.
    gaps = [b[0][0].y - a[-1][0].y for a, b in pairwise(printed) if a and b]
    rows, sure = [], True
    for cells, text, lines in zip(found, texts, printed, strict=True):
        split = _by_line(cells, lines) if len(lines) > 1 else [text]
        if split is None:
            sure &= not _has_stacked_figures(text)
        elif len(split) > 1:
            pitch = min(b[0].y - a[0].y for a, b in pairwise(lines))
            full = sum(sum(map(bool, row)) > 1 for row in split) > 1
            if _has_stacked_figures(text) or (full and pitch + _SLACK >= min(gaps, default=0)):
                rows += split
                continue
        rows.append(text)
    return rows, sure
