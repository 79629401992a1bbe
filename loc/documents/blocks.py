"""Have anydoc read a file, and write its blocks as Markdown.

Its own Markdown escapes the author's text, keeps link targets and gives some tables an empty
header. Here the words stay as they were written, and a note follows the block that refers to it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import anydoc

from library_of_context.documents.contents import ENCRYPTED, Contents
from library_of_context.documents.marks import TICKED, UNTICKED, escaped, spelt_out, struck
from library_of_context.model.errors import InputError
from library_of_context.text.chapters import Section
from library_of_context.text.table_rows import header_length, markdown_table

_LONGEST_CELL = 2000  # characters; a longer one with headings or tables in it is a page's layout
_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_STRUCTURE = re.compile(r"^(?:#+|\|) ", re.MULTILINE)


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    label = str(number)
    if kind.endswith("alpha") and number > 0:
        label = ""
        while number:
            number, letter = divmod(number - 1, 26)
            label = chr(ord("a") + letter) + label
    elif kind.endswith("roman") and 0 < number < 4000:  # as far as Roman numerals go
        label = ""
        for value, numeral in _ROMAN:
            times, number = divmod(number, value)
            label += numeral * times
    return f"{label.upper() if kind.startswith('upper') else label}."


def _is_struck(inline: Any) -> bool:
    return bool(inline.kind == "text" and inline.style.strike)


class _Writer:
    """A block's kind decides which of its fields are set, which their types cannot say."""

    def __init__(self, notes: Iterable[anydoc.Note]) -> None:
        self._notes = {note.id: note for note in notes}
        self._numbers: dict[str, int] = {}
        self._due: list[str] = []  # the notes that the last block refers to

    def document(self, blocks: Iterable[anydoc.Block]) -> Iterator[str]:
        for block in blocks:
            yield self._block(block)
            while self._due:
                note = self._notes[self._due.pop(0)]
                yield f"[^{self._numbers[note.id]}]: {self._blocks(note.blocks)}"

    def _blocks(self, blocks: Iterable[anydoc.Block], gap: str = "\n\n") -> str:
        return gap.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Any) -> str:
        match block.kind:
            case "heading":
                title = " ".join(self._inlines(block.content).split())
                return title and f"{'#' * block.level} {title}"
            case "paragraph":
                return escaped(self._inlines(block.content).strip())
            case "list":
                return "\n".join(self._items(block.list))
            case "table":
                return self._table(block.table)
            case "block_quote":
                return "\n".join(f"> {line}" for line in self._blocks(block.blocks).splitlines())
            case "code_block":
                fence = "~~~" if "```" in block.text else "```"
                return f"{fence}\n{spelt_out(block.text).strip(chr(10))}\n{fence}"
            case "math":
                return f"$${block.text}$$"
        return ""

    def _items(self, listed: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(listed.items, listed.start):
            marker = item.marker_label or _marker(listed.marker, number)
            if text := self._blocks(item.blocks, "\n"):
                yield f"{marker} " + text.replace("\n", "\n  ")

    def _table(self, table: anydoc.Table) -> str:
        rows: list[list[str]] = []
        for slots in table.grid:
            rows.append([self._cell(slot, column, rows) for column, slot in enumerate(slots)])
        rows = [row for row in rows if any(row)]
        cells = [cell for row in rows for cell in row if cell]
        lays_out = any(len(cell) > _LONGEST_CELL and _STRUCTURE.search(cell) for cell in cells)
        if lays_out or max(map(len, rows), default=0) <= 1:
            return "\n\n".join(cells)
        declared = table.header_rows if table.header_rows < len(rows) else 0
        return markdown_table(rows, max(declared, header_length(rows)))

    def _cell(self, slot: Any, column: int, above: Sequence[Sequence[str]]) -> str:
        """One that is merged down is repeated, as its rows may go to different chunks."""
        if slot.cell:
            return self._blocks(slot.cell.blocks)
        return str(above[slot.origin_row][column]) if slot.origin_col == column else ""

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> str:
        pieces = []
        for is_struck, run in groupby(inlines, _is_struck):
            text = "".join(map(self._inline, run))
            pieces.append(struck(text) if is_struck else text)
        return spelt_out("".join(pieces))

    def _inline(self, inline: Any) -> str:
        match inline.kind:
            case "text":
                return str(inline.text)
            case "link":
                return self._inlines(inline.content)
            case "image":
                return f" [Picture: {inline.alt}] " if inline.alt else ""
            case "math":
                return f"${inline.text}$"
            case "line_break":
                return "\n"
            case "checkbox":
                return TICKED if inline.checked else UNTICKED
            case "note_ref" if inline.note_id in self._notes:
                if inline.note_id not in self._numbers:
                    self._numbers[inline.note_id] = len(self._numbers) + 1
                    self._due.append(inline.note_id)
                return f"[^{self._numbers[inline.note_id]}]"
        return ""


def markdown(data: bytes, kind: anydoc.Format) -> str:
    try:
        document = anydoc.to_document(data, kind)  # unlike `to_markdown`, it has no hosted mode
    except anydoc.EncryptedError:
        raise InputError(ENCRYPTED) from None
    except anydoc.ResourceLimitError as error:
        if "depth" in error.limit:
            raise InputError("its tags nest too deep to be read whole. Save it as text") from None
        raise InputError(f"it is too large to read ({error.limit}). Split it") from None
    return "\n\n".join(filter(None, _Writer(document.notes).document(document.blocks)))


def as_one_section(text: str, margins: Iterable[str] = ()) -> Contents:
    """`margins` are the headers and footers, each of which is kept once."""
    text = "\n\n".join(filter(None, [text, *dict.fromkeys(margins)]))
    return Contents([Section(text, "markdown")])
