"""Lay a workbook's sheets out as Markdown tables whose rows carry their numbers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from library_of_context.documents.contents import Contents, Length
from library_of_context.text.chapters import Section
from library_of_context.text.excerpts import quoted
from library_of_context.text.table_rows import header_length, is_figure, markdown_table, numbered

MOST_COLUMNS = 16_384  # that a sheet can have
_SAMPLED_ROWS = 50  # of a table, to find its header
_BETWEEN_CELLS = " | "  # counts toward the limit on text, for empty cells too


@dataclass
class Sheet:
    """Rows and columns count from 1."""

    name: str
    length: Length
    hidden: bool = False
    rows: dict[int, dict[int, str]] = field(default_factory=dict)  # only cells that show text
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # column, top and bottom
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)  # comments, headers and footers
    lacks_results: bool = False  # of formulas

    def put(self, row: int, column: int, text: str) -> None:
        if text := text.strip():
            self.length.add(text + _BETWEEN_CELLS)
            self.rows.setdefault(row, {})[column] = text


def _repeat_merged(sheet: Sheet, numbers: list[int]) -> None:
    """A cell that is merged down belongs to each of its rows, which may go to different chunks."""
    for column, top, bottom in sheet.merged:
        if text := sheet.rows.get(top, {}).get(column):
            for number in numbers[bisect_right(numbers, top) : bisect_left(numbers, bottom + 1)]:
                sheet.put(number, column, text)


def _grid(sheet: Sheet, numbers: list[int]) -> Iterator[list[str]]:
    columns = sorted({column for n in numbers for column in sheet.rows[n]} - sheet.hidden_columns)
    return ([sheet.rows[n].get(column, "") for column in columns] for n in numbers)


def _starts_a_table(sheet: Sheet, block: list[int]) -> bool:
    """It has labels over figures. Otherwise the empty row before it only parts groups of rows."""
    rows = list(_grid(sheet, block[:_SAMPLED_ROWS]))
    size = header_length(rows)
    labels, data = rows[size - 1], rows[size : size + 1]
    is_labels = sum(map(bool, labels)) > 1 and not any(map(is_figure, labels))
    return is_labels and any(is_figure(cell) for row in data for cell in row)


def _tables(sheet: Sheet, numbers: list[int]) -> list[list[int]]:
    blocks: list[list[int]] = []  # empty rows part them
    for number in numbers:
        if not blocks or blocks[-1][-1] + 1 < number:
            blocks.append([])
        blocks[-1].append(number)
    tables: list[list[int]] = []
    only_titles = False  # in the last table so far
    for block in blocks:
        if not tables or (not only_titles and _starts_a_table(sheet, block)):
            tables.append([])
            only_titles = True
        tables[-1] += block
        only_titles = only_titles and all(len(sheet.rows[n]) == 1 for n in block)
    return tables


def _table(sheet: Sheet, numbers: list[int]) -> str:
    header_rows = header_length(list(_grid(sheet, numbers[:_SAMPLED_ROWS])))
    rows = []
    for number, row in zip(numbers, _grid(sheet, numbers), strict=True):
        sheet.length.add(_BETWEEN_CELLS * row.count(""))
        rows.append(numbered(number, row, hidden=number in sheet.hidden_rows))
    return markdown_table(rows, header_rows)


def as_contents(sheets: Iterable[Sheet]) -> Contents:
    sections, warnings = [], []
    noted: set[str] = set()
    for sheet in sheets:
        name = quoted(sheet.name)
        if sheet.hidden:
            warnings.append(f"has a hidden sheet, {name}, which was left out")
            continue
        if any(not sheet.hidden_columns.isdisjoint(row) for row in sheet.rows.values()):
            warnings.append(f"has hidden columns in sheet {name}, which were left out")
        if sheet.lacks_results:
            warnings.append(
                f"has formulas with no result in sheet {name}, which are given as formulas. "
                "Open it in a spreadsheet program and save it"
            )
        numbers = sorted(n for n, row in sheet.rows.items() if row.keys() - sheet.hidden_columns)
        _repeat_merged(sheet, numbers)
        parts = [_table(sheet, table) for table in _tables(sheet, numbers)]
        parts += (note for note in dict.fromkeys(sheet.notes) if note not in noted)
        noted.update(note for note in sheet.notes if not note.startswith("["))
        if parts:
            text = "\n\n".join([f"# {' '.join(sheet.name.split())}", *parts])
            sections.append(Section(text, "markdown", sheet=sheet.name))
    return Contents(sections, warnings=tuple(warnings))
