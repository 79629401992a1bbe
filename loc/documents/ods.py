"""ODS. Each cell stores the text that it shows, so the file is only streamed for that."""

from collections.abc import Iterator

from lxml import etree
from openpyxl.utils import get_column_letter

from library_of_context.documents.contents import Contents, Length
from library_of_context.documents.marks import struck
from library_of_context.documents.opendocument import (
    OFFICE,
    TABLE,
    TEXT,
    Styles,
    comment,
    paragraphs,
)
from library_of_context.documents.packages import STREAMED, Element, Package, remove
from library_of_context.documents.sheets import MOST_COLUMNS, Sheet, as_contents

_STYLES, _SHEET = f"{OFFICE}automatic-styles", f"{TABLE}table"
_ROW, _COLUMN, _CELL = (f"{TABLE}table-{name}" for name in ("row", "column", "cell"))
_VALUES = [f"{OFFICE}{kind}value" for kind in ("", "date-", "time-", "boolean-", "string-")]


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{TABLE}number-{what}", 1))


def _is_hidden(element: Element) -> bool:
    return element.get(f"{TABLE}visibility", "visible") != "visible"


def _is_struck(element: Element, styles: Styles) -> bool:
    return styles.get(element, "text-line-through-style") not in ("", "none")


def _text(cell: Element, sheet: Sheet, styles: Styles) -> str:
    """Programs other than a spreadsheet's may store only a value, or only a formula."""
    if len(cell) == 1 and not len(cell[0]):  # by far the most cells
        return cell[0].text or ""
    if len(cell):
        styles.apply(cell)
        for span in cell.iter(f"{TEXT}span"):
            if span.text and _is_struck(span, styles):
                span.text = struck(span.text)
        return paragraphs(cell)
    if (value := next(filter(None, map(cell.get, _VALUES)), None)) is not None:
        return value
    if (formula := cell.get(f"{TABLE}formula")) and cell.get(f"{OFFICE}value-type") is None:
        sheet.lacks_results = True
        return formula.removeprefix("of:")
    return ""


def _add_row(sheet: Sheet, row: Element, numbers: range, styles: Styles) -> None:
    column = 1
    for cell in row:
        columns = range(column, column := column + _count(cell, "columns-repeated"))
        for note in list(cell.iterchildren(f"{OFFICE}annotation")):
            if columns.start not in sheet.hidden_columns:
                sheet.notes.append(
                    comment(note, f"{get_column_letter(columns.start)}{numbers.start}")
                )
            remove(note)
        if cell.tag == _CELL and (text := _text(cell, sheet, styles).strip()):
            text = struck(text) if _is_struck(cell, styles) else text
            for number in numbers:
                for each in columns:
                    sheet.put(number, each, text)
            if (height := _count(cell, "rows-spanned")) > 1:
                sheet.merged.append((columns.start, numbers.start, numbers.start + height - 1))
    if _is_hidden(row) and numbers.start in sheet.rows:
        sheet.hidden_rows.update(numbers)


def _sheets(package: Package) -> Iterator[Sheet]:
    styles, length = Styles(package), Length()
    sheet, row, column = Sheet("", length), 1, 1
    tags = [_STYLES, _SHEET, _COLUMN, _ROW]
    stream = package.open("content.xml")
    for event, element in etree.iterparse(
        stream, ("start", "end"), tag=tags, resolve_entities=False
    ):
        if event == "start":
            if element.tag == _SHEET:
                hidden = styles.get(element, "display") == "false"
                sheet, row, column = Sheet(element.get(f"{TABLE}name", ""), length, hidden), 1, 1
        elif element.tag == _STYLES:
            styles.add(element)
        elif element.tag == _SHEET:
            sheet.notes += styles.margins(element)
            yield sheet
        elif element.tag == _COLUMN:
            columns = range(column, column := column + _count(element, "columns-repeated"))
            if _is_hidden(element):
                sheet.hidden_columns.update(columns[:MOST_COLUMNS])
        else:
            numbers = range(row, row := row + _count(element, "rows-repeated"))
            if not sheet.hidden:
                _add_row(sheet, element, numbers, styles)
            element.clear()


def read_ods(data: bytes) -> Contents:
    return as_contents(_sheets(Package(data, STREAMED)))
