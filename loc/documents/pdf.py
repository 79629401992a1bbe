"""PDF. liteparse finds each page's blocks in reading order, and they are written as Markdown."""

import random
import re
from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from liteparse import AnnotationRect, LayoutBlock, LiteParse, ParsedPage, ParseError, TextItem

from library_of_context.documents import marks
from library_of_context.documents.contents import ENCRYPTED, SCAN, TOO_LONG, Contents, Length
from library_of_context.documents.pdf_layout import restore_columns, restore_tables
from library_of_context.documents.pdf_raised import has_uneven_number, mark_raised
from library_of_context.documents.pdf_tables import rows_of
from library_of_context.documents.pdf_text import (
    Hyphens,
    as_written,
    comments,
    form_lines,
    left_out,
    words_in,
)
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_TEXT_CHARS
from library_of_context.text.chapters import Section
from library_of_context.text.table_rows import Row, header_length, is_figure, markdown_table

_MOST_PAGES = 20_000  # a page of prose has 3,000 characters, so few files get this far
_SAMPLED_FROM, _SAMPLE = 1000, 200  # pages; a sample adds about a twentieth to the time
_STANDARD_ERRORS = 6  # by which a sample must pass the limit, so that chance alone does not
_MARGIN = 0.1  # of a page's height, at its top and bottom
_STAMP_CHARS = 50  # a page that is one picture, with less text, is a scan with a number or a stamp


class _Block(NamedTuple):
    text: str
    in_margin: bool = False
    rows: Sequence[Row] = ()  # of a table, which has no `text`


class _Page(NamedTuple):
    blocks: list[_Block]
    may_be_misread: bool
    is_scan: bool


def _check_length(data: bytes, pages: int) -> None:
    """Reading up to the limit on text takes many seconds, so a long file is judged by a sample.

    Where the sample leaves any doubt, the text is counted as it is read.
    """
    if pages > _MOST_PAGES:
        raise InputError(f"it has over {_MOST_PAGES:,} pages. Split it")
    if pages < _SAMPLED_FROM:
        return
    numbers = sorted(random.Random(0).sample(range(1, pages + 1), _SAMPLE))
    parser = LiteParse(ocr_enabled=False, target_pages=",".join(map(str, numbers)), quiet=True)
    chars = [sum(len(item.text) for item in page.text_items) for page in parser.parse(data).pages]
    least_a_page = fmean(chars) - _STANDARD_ERRORS * stdev(chars) / sqrt(_SAMPLE)
    if least_a_page * pages > MAX_TEXT_CHARS:
        raise InputError(TOO_LONG)


def _parsed(data: bytes) -> Iterator[ParsedPage]:
    parser = LiteParse(
        ocr_enabled=False,  # it would download a model
        output_format="markdown",
        image_mode="off",
        extract_links=False,
        extract_blocks=True,
        emit_word_boxes=True,
        extract_annotations=True,
        extract_form_fields=True,
        include_complexity=True,
        keep_headers_footers=True,
        preserve_very_small_text=True,
        max_pages=_MOST_PAGES,
        quiet=True,
    )
    try:
        for batch in parser.parse_batches(data):
            if batch.start_page == 1:
                _check_length(data, batch.total_pages)
            yield from batch.result.pages
    except ParseError as error:
        if re.search("password|security", str(error)):
            raise InputError(ENCRYPTED) from None
        raise


def _text(block: LayoutBlock) -> str:
    if block.kind == "heading":
        return f"{'#' * (block.level or 1)} {block.text}"
    if block.lines:
        return "\n".join(["```", *block.lines, "```"])
    text = as_written(block.text or "")
    if block.kind == "list_item":
        return f"{'  ' * (block.level or 0)}{block.marker or '-'} {text}"
    return marks.escaped(text)


def _in_margin(box: AnnotationRect | TextItem | None, page: ParsedPage) -> bool:
    edge = _MARGIN * page.height
    return bool(box and (box.y + box.height < edge or box.y > page.height - edge))


def _page(page: ParsedPage) -> _Page:
    mark_raised(page)
    restore_columns(page)
    blocks, doubtful = [], not restore_tables(page)
    doubtful |= any(map(has_uneven_number, page.text_items))
    for block in page.blocks or ():
        if block.kind == "table":
            rows, sure = rows_of(block, page.text_items)
            blocks.append(_Block("", rows=rows))
            doubtful |= not sure
        elif text := _text(block):
            blocks.append(_Block(text, _in_margin(block.bbox, page)))
    kept = " ".join(b.text + " ".join(map(" ".join, b.rows)) for b in blocks)
    printed, signals = "".join(words_in(page.text)), page.complexity
    assert signals
    blocks += (_Block(item.text, _in_margin(item, page)) for item in left_out(page, kept))
    doubtful |= signals.is_garbled or marks.UNKNOWN in kept
    is_scan = signals.full_page_image and len(printed) < _STAMP_CHARS
    is_scan |= not printed and bool(signals.image_block_count or signals.uncovered_vector_area)
    blocks += map(_Block, [*form_lines(page), *comments(page)])
    return _Page(blocks, doubtful, is_scan)


def _without_repeated_margins(pages: Sequence[_Page]) -> Iterator[list[_Block]]:
    """A header or footer stays only where it first stands. It may hold its page's number."""
    seen: set[str] = set()
    for number, page in enumerate(pages, 1):
        has_body = not all(block.in_margin for block in page.blocks)
        own_number = re.compile(rf"(?i)(?:^\W*|\bpage ){number}\b|\b{number}\W*$")
        kept = []
        for block in page.blocks:
            text = block.text.lstrip("# ")
            forms = {text, own_number.sub("\0", text, count=1)} if block.in_margin else set()
            if not has_body or seen.isdisjoint(forms):
                kept.append(block)
            seen |= forms
        yield kept


def _sections(pages: Sequence[_Page], hyphens: Hyphens) -> Iterator[Section]:
    """A table that follows another, and begins with figures, is more of that one."""
    header: Sequence[Row] = ()  # of the table that the last block was
    for index, blocks in enumerate(_without_repeated_margins(pages)):
        texts, doubtful = [], pages[index].may_be_misread
        for block in blocks:
            if not (rows := block.rows):
                texts.append(block.text)
                header = header if block.in_margin else ()
                continue
            goes_on = bool(header) and rows[0] != header[0] and any(map(is_figure, rows[0]))
            if goes_on and len(header[0]) == len(rows[0]):
                rows = [*header, *rows]
            else:
                doubtful |= goes_on  # its columns cannot be matched with the header's
                header = rows[: header_length(rows)]
            texts.append(markdown_table(rows, len(header)))
        text = hyphens.restored("\n\n".join(texts), index)
        yield Section(text, "markdown", page=index + 1, may_be_misread=doubtful)


def read_pdf(data: bytes) -> Contents:
    if b"%PDF-" not in data[:1024]:  # liteparse would hand any other file to LibreOffice
        raise InputError("it is damaged, or is not a PDF file. Save or download it again")
    pages, hyphens, length = [], Hyphens(), Length()
    for parsed in _parsed(data[data.index(b"%PDF-") :]):
        hyphens.note([length.add(item.text) for item in parsed.text_items])
        pages.append(_page(parsed))
    scanned = tuple(number for number, page in enumerate(pages, 1) if page.is_scan)
    if scanned and not any(page.blocks for page in pages):
        raise InputError(SCAN)
    return Contents(list(_sections(pages, hyphens)), scanned)
