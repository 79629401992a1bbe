"""XLSX and XLS store a number and its format apart. This gives what the cell shows.

anydoc knows Excel's number formats, but applies them only in a workbook that it reads, and does not
say which row a cell came from. So it is given small workbooks that hold only numbers. It writes
every date in one form, so `cell_dates` writes those.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any
from xml.sax.saxutils import quoteattr

import anydoc
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, to_excel
from openpyxl.xml.constants import PKG_REL_NS, REL_NS, SHEET_MAIN_NS

from library_of_context.documents.cell_dates import LITERAL, as_date
from library_of_context.documents.packages import zipped

Formatted = tuple[Any, str]  # a cell's value, and the code of its format

_DIGITS = 15  # that Excel keeps of a number
_NO_FORMAT = ("general", "standard", "@")  # the second is German; the third is for text
_FIRST_CUSTOM_ID = 164  # lower ids are those of built-in formats
# A file holds only the id of a built-in format. How these dates look depends on the reader's
# country, so they are given in the one order that nobody misreads.
BY_ID = {
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys(range(32, 36), "h:mm:ss"),
    22: "yyyy-mm-dd h:mm",
    44: '"$"#,##0.00;"$"\\(#,##0.00\\);"$""-";@',  # openpyxl's lacks its semicolons
    47: "mm:ss.0",
}
_ERA = re.compile(r"g+e+\b", re.IGNORECASE)  # a year as Japan or Taiwan counts it
_BARE_SYMBOL = re.compile(rf"({LITERAL})|[^\x00-\x7f]|x")  # as in £0.00 or 0.0x


@cache
def code_of(format_id: int, stated: str | None) -> str:
    code = stated or BY_ID.get(format_id) or BUILTIN_FORMATS.get(format_id, "General")
    if is_date_format(code):
        return "yyyy-mm-dd" if _ERA.search(code) else code
    return _BARE_SYMBOL.sub(lambda found: found[1] or f"\\{found[0]}", code)  # for anydoc


_is_date = cache(is_date_format)


def _link(kind: str, target: str) -> str:
    return f'<Relationship Id="{kind}" Type="{REL_NS}/{kind}" Target="{target}"/>'


def _workbook(numbers: Sequence[Formatted]) -> bytes:
    """One column. It begins and ends with a plain 0, as anydoc drops empty rows at the edges."""
    styles = {code: n for n, code in enumerate(dict.fromkeys(code for _, code in numbers), 1)}
    ids = {code: _FIRST_CUSTOM_ID + n for code, n in styles.items()}
    codes = "".join(f'<numFmt numFmtId="{n}" formatCode={quoteattr(c)}/>' for c, n in ids.items())
    uses = "".join(f'<xf numFmtId="{n}"/>' for n in (0, *ids.values()))
    cells = [(0, 0), *((value, styles[code]) for value, code in numbers), (0, 0)]
    rows = "".join(f'<row><c s="{style}"><v>{value!r}</v></c></row>' for value, style in cells)
    main, links = f'xmlns="{SHEET_MAIN_NS}"', f'<Relationships xmlns="{PKG_REL_NS}">'
    return zipped(
        {
            "xl/workbook.xml": f'<workbook {main} xmlns:r="{REL_NS}"><sheets>'
            '<sheet name="a" sheetId="1" r:id="worksheet"/></sheets></workbook>',
            "xl/_rels/workbook.xml.rels": f"{links}{_link('worksheet', 'sheet.xml')}"
            f"{_link('styles', 'styles.xml')}</Relationships>",
            "xl/styles.xml": f"<styleSheet {main}><numFmts>{codes}</numFmts>"
            f"<cellXfs>{uses}</cellXfs></styleSheet>",
            "xl/sheet.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
        }
    )


def _numbers(numbers: Sequence[Formatted]) -> dict[Formatted, str]:
    block: Any = anydoc.to_document(_workbook(numbers), "xlsx").blocks[-1]
    texts = (
        "".join(inline.text for paragraph in slot.cell.blocks for inline in paragraph.content)
        for (slot,) in block.table.grid[1:-1]
    )
    return dict(zip(numbers, map(str.strip, texts), strict=True))


def _is_plain(value: Any, code: str) -> bool:
    """A number with no format keeps all its digits, though a narrow column would round it."""
    return isinstance(value, str | bool) or code.lower() in _NO_FORMAT


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.{_DIGITS}g}" if isinstance(value, int | float) else str(value)


def shown(cells: Sequence[Formatted], *, since_1904: bool) -> list[str]:
    """Give it many at a time. `since_1904` says which day the workbook counts its dates from."""
    epoch = CALENDAR_MAC_1904 if since_1904 else CALENDAR_WINDOWS_1900
    wanted = dict.fromkeys(
        (signed, code)
        for value, code in cells
        if isinstance(value, int | float) and not (_is_plain(value, code) or _is_date(code))
        for signed in (value, abs(value))
    )
    numbers = _numbers(list(wanted)) if wanted else {}

    def written(value: Any, code: str) -> str:
        if _is_plain(value, code):
            return _plain(value)
        if not isinstance(value, int | float):  # a few programs store a date in ISO 8601
            return written(to_excel(value, epoch), code) if _is_date(code) else str(value)
        if _is_date(code):
            try:
                return as_date(value, code, epoch)
            except (ValueError, OverflowError):  # such as a date past the year 9999
                return _plain(value)
        text = numbers[value, code]
        is_only_coloured = value < 0 and text == numbers[-value, code] and re.search("[1-9]", text)
        return f"-{text}" if is_only_coloured else text

    return [written(value, code) for value, code in cells]
