"""Where a passage of a chapter lies in its document, by the metadata that `chapters` gave it.

Callers may have put anything in a book's metadata, so each value is checked.
"""

from typing import Any, NamedTuple, TypeVar, get_args

from library_of_context.model.plain import Json
from library_of_context.text.excerpts import quoted
from library_of_context.text.headings import Markup, Structure
from library_of_context.text.table_rows import row_range

T = TypeVar("T")
_MARKUPS = get_args(Markup)


def _if(kind: type[T], value: Any) -> T | None:
    return value if type(value) is kind else None


def _rows(text: str, metadata: Json, start: int, end: int) -> tuple[int, int] | None:
    """A piece of a very long row does not show its number, which the metadata then gives."""
    start = max(start, _if(int, metadata.get("lead_in_chars")) or 0)
    match row_range(text, start, end) or metadata.get("rows"):
        case [int(first), int(last)]:
            return first, last
    return None


class Location(NamedTuple):
    page: int | None
    slide: int | None = None
    sheet: str | None = None
    rows: tuple[int, int] | None = None
    may_be_misread: bool = False

    @classmethod
    def of(cls, text: str, metadata: Json, start: int = 0, end: int | None = None) -> "Location":
        page = _if(int, metadata.get("page"))
        if metadata.get("markup") not in _MARKUPS:
            return cls(page)
        sheet = _if(str, metadata.get("sheet"))
        rows = _rows(text, metadata, start, end or len(text)) if sheet else None
        slide = _if(int, metadata.get("slide"))
        return cls(page, slide, sheet, rows, metadata.get("may_be_misread") is True)

    @property
    def label(self) -> str:
        """As a prompt shows it. It is empty if there is nothing to say."""
        parts = []
        if self.sheet:
            parts.append(f"sheet {quoted(self.sheet)}")
        elif self.slide or self.page:
            parts.append(f"slide {self.slide}" if self.slide else f"page {self.page}")
        if self.rows:
            first, last = self.rows
            parts.append(f"row {first}" if first == last else f"rows {first}-{last}")
        if self.may_be_misread:
            parts.append("may be misread")
        return ", ".join(parts)


def in_context(text: str, metadata: Json, start: int, end: int) -> str:
    """A range of a chapter, under its headings and its table's header, and with its rows whole."""
    if (markup := metadata.get("markup")) not in _MARKUPS or end - start == len(text):
        return text[start:end]
    structure = Structure(text, markup)
    start, end = structure.row(start)[0], structure.row(end)[1]
    return "".join(structure.headings(start)) + structure.header(start) + text[start:end]
