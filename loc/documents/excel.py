"""XLSX and XLS. openpyxl and xlrd give each cell's value, and `cell_formats` what it shows."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import xlrd
from openpyxl.cell.rich_text import CellRichText
from openpyxl.reader.strings import read_rich_text
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHEET_MAIN_NS

from library_of_context.documents import marks
from library_of_context.documents.cell_formats import BY_ID, code_of, shown
from library_of_context.documents.contents import ENCRYPTED, Contents, Length
from library_of_context.documents.packages import STREAMED, Package, attribute, one_line, text_of
from library_of_context.documents.sheets import MOST_COLUMNS, Sheet, as_contents
from library_of_context.documents.symbols import in_font
from library_of_context.model.errors import InputError

_CELLS_TOGETHER = 5000  # are formatted in one call
_XLS_SHIFTS = {1: marks.RAISED, 2: marks.LOWERED}
_TRUE = ("1", "true")
# A thread is also stored as a plain comment, with a notice for older programs and no real author.
_THREADED = re.compile(r"^\[.*?linkid=870924\s*\S*:", re.DOTALL)
_MARGIN_CODES = re.compile(r'&(?:"[^"]*"|\d+|K[0-9A-F+-]{6}|[A-Z])')


class _Cell(NamedTuple):
    row: int
    column: int
    value: Any
    code: str = "General"  # of its number format
    is_struck: bool = False


def _fill(sheet: Sheet, cells: Iterator[_Cell], *, since_1904: bool) -> None:
    while some := list(islice(cells, _CELLS_TOGETHER)):
        texts = shown([(cell.value, cell.code) for cell in some], since_1904=since_1904)
        for cell, text in zip(some, texts, strict=True):
            sheet.put(cell.row, cell.column, marks.struck(text) if cell.is_struck else text)


def _styled(text: str, font: str | None, shift: str | None, is_struck: bool) -> str:
    text = in_font(font, text)
    text = marks.struck(text) if is_struck else text
    return shift + text + marks.LEVEL if shift else text


def _xlsx_run(run: Any) -> str:
    if isinstance(run, str):
        return run
    return _styled(run.text, run.font.rFont, marks.SHIFTS.get(run.font.vertAlign), run.font.strike)


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's streaming mode runs this, but passes on no merged or hidden cells."""

    lacks_results = False

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        value = cell["value"]
        if isinstance(value, CellRichText):
            value = marks.spelt_out("".join(map(_xlsx_run, value)))
        elif value is None and cell["data_type"] != "str" and element.find(FORMULA_TAG) is not None:
            formula = self.parse_formula(element)
            value, self.lacks_results = getattr(formula, "text", None) or str(formula), True
        cell["value"] = unescape(value) if isinstance(value, str) else value
        return cell


def _xlsx_notes(package: Package, part: str, parser: _Parser, sheet: Sheet) -> Iterator[str]:
    for comments in map(package.tree, package.linked(part, "comments")):
        authors = {str(n): author.text for n, author in enumerate(comments.iter("{*}author"))}
        for comment in comments.iter("{*}comment"):
            author, cell = authors.get(comment.get("authorId", "")), comment.get("ref", "")
            if range_boundaries(cell)[0] not in sheet.hidden_columns:
                text, threaded = _THREADED.subn("", "".join(map(text_of, comment.iter("{*}t"))))
                yield marks.comment(None if threaded else author, text, cell)
    for drawing in map(package.tree, package.linked(part, "drawing")):
        for box in drawing.iter("{*}txBody"):
            if text := one_line(box):
                yield f"Text box: {text}"
    for kind in "Header", "Footer":
        if margin := getattr(getattr(parser, "HeaderFooter", None), f"odd{kind}", None):
            texts = (side.text or "" for side in (margin.left, margin.center, margin.right))
            if text := " ".join(_MARGIN_CODES.sub("", " ".join(texts)).split()):
                yield f"{kind}: {text}"


class _Workbook:
    def __init__(self, data: bytes) -> None:
        self.package = package = Package(data, STREAMED)
        main = package.main_part("xl/workbook.xml")
        self.tree, self.parts = package.tree(main), package.parts_by_id(main)
        if not self.tree.tag.startswith(f"{{{SHEET_MAIN_NS}"):
            raise InputError("it is in the Strict variant of XLSX. Save it as an Excel Workbook")
        self.since_1904 = attribute(self.tree.find("{*}workbookPr"), "date1904") in _TRUE
        self.strings, self._formats = [], []
        self._struck: set[int] = set()  # styles
        for part in package.linked(main, "sharedStrings"):
            self.strings = read_rich_text(package.open(part))
        for styles in map(package.tree, package.linked(main, "styles")):
            custom = styles.iterfind("{*}numFmts/{*}numFmt")
            codes = {each.get("numFmtId"): each.get("formatCode") for each in custom}
            lines = (font.find("{*}strike") for font in styles.iterfind("{*}fonts/{*}font"))
            struck = {
                n for n, x in enumerate(lines) if x is not None and x.get("val", "1") in _TRUE
            }
            for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                format_id = style.get("numFmtId", "0")
                self._formats.append(code_of(int(format_id), codes.get(format_id)))
                if int(style.get("fontId", "0")) in struck:
                    self._struck.add(number)

    def cell(self, parsed: dict[str, Any]) -> _Cell:
        style = parsed["style_id"] or 0
        code = self._formats[style] if style < len(self._formats) else "General"
        return _Cell(parsed["row"], parsed["column"], parsed["value"], code, style in self._struck)


def _xlsx_cells(sheet: Sheet, book: _Workbook, parser: _Parser) -> Iterator[_Cell]:
    """It also notes in `sheet` which rows are hidden."""
    for number, cells in parser.parse():
        if parser.row_dimensions.pop(str(number), {}).get("hidden") in _TRUE:
            sheet.hidden_rows.add(number)
        yield from (book.cell(cell) for cell in cells if cell["value"] is not None)


def _fill_from_xlsx(sheet: Sheet, book: _Workbook, part: str) -> None:
    with book.package.open(part) as stream:
        parser = _Parser(stream, book.strings, data_only=True, rich_text=True)
        _fill(sheet, _xlsx_cells(sheet, book, parser), since_1904=book.since_1904)
    for span in parser.column_dimensions.values():
        if span.get("hidden") in _TRUE:
            last = min(int(span["max"]), MOST_COLUMNS)
            sheet.hidden_columns.update(range(int(span["min"]), last + 1))
    if parser.merged_cells:
        sheet.merged = [(m.min_col, m.min_row, m.max_row) for m in parser.merged_cells.mergeCell]
    sheet.lacks_results = parser.lacks_results
    sheet.notes += _xlsx_notes(book.package, part, parser, sheet)


def _xlsx_sheets(data: bytes) -> Iterator[Sheet]:
    book, length = _Workbook(data), Length()
    for listed in book.tree.iterfind("{*}sheets/{*}sheet"):
        sheet = Sheet(listed.get("name", ""), length, listed.get("state", "visible") != "visible")
        if not sheet.hidden:
            _fill_from_xlsx(sheet, book, book.parts[attribute(listed, "id") or ""])
        yield sheet


def read_xlsx(data: bytes) -> Contents:
    return as_contents(_xlsx_sheets(data))


def _xls_cell(source: Any, row: int, column: int) -> _Cell:
    """xlrd counts rows and columns from 0."""
    cell, book, place = source.cell(row, column), source.book, (row + 1, column + 1)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return _Cell(*place, xlrd.error_text_from_code[cell.value])
    if runs := source.rich_text_runlist_map.get((row, column)):
        text = cell.value[: runs[0][0]]
        for (start, index), (end, _) in zip(runs, [*runs[1:], (None, None)], strict=True):
            font = book.font_list[index]
            shift = _XLS_SHIFTS.get(font.escapement)
            text += _styled(cell.value[start:end], font.name, shift, font.struck_out)
        return _Cell(*place, marks.spelt_out(text))
    style = book.xf_list[cell.xf_index]
    format_id = style.format_key
    stated = getattr(book.format_map.get(format_id), "format_str", None)
    code = code_of(format_id, None if format_id in BY_ID else stated)  # xlrd makes those up
    value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
    return _Cell(*place, value, code, book.font_list[style.font_index].struck_out)


def _xls_sheets(book: Any) -> Iterator[Sheet]:
    length = Length()
    for source in book:
        sheet = Sheet(source.name, length, hidden=bool(source.visibility))
        cells = (
            _xls_cell(source, row, column)
            for row in range(0 if sheet.hidden else source.nrows)
            for column, value in enumerate(source.row_values(row))
            if value != ""
        )
        _fill(sheet, cells, since_1904=bool(book.datemode))
        sheet.merged = [(left + 1, top + 1, end) for top, end, left, _ in source.merged_cells]
        sheet.hidden_rows = {n + 1 for n, row in source.rowinfo_map.items() if row.hidden}
        sheet.hidden_columns = {n + 1 for n, column in source.colinfo_map.items() if column.hidden}
        for (row, column), note in source.cell_note_map.items():
            if column + 1 not in sheet.hidden_columns:
                cell = f"{get_column_letter(column + 1)}{row + 1}"
                sheet.notes.append(marks.comment(note.author, note.text, cell))
        yield sheet
        book.unload_sheet(source.name)


def read_xls(data: bytes) -> Contents:
    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            logfile=io.StringIO(),
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise InputError(ENCRYPTED) from None
        raise
    return as_contents(_xls_sheets(book))
