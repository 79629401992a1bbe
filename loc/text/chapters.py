"""Split a document into overlapping chapters at natural breaks, keeping all its whitespace.

Counting tokens is slow, so a chapter is cut by characters and then counted. If it is too large,
it is cut again, shorter in proportion. The next chapter starts from that proportion.

In Markdown and CSV, a chapter begins with a lead-in: the headings and the table header that stand
above it. Its rows are whole, and do not overlap with the next chapter's.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct, to_builtins

from library_of_context.text.headings import Markup, Structure
from library_of_context.text.table_rows import row_range

Counter = Callable[[str], int]

_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_WORD_START = re.compile(r"(?<=\s)\S")
_SHORTEST_OVERLAP = 12  # characters; a shorter match may be chance
_CHARS_A_TOKEN = 4  # the first guess, which is right for English prose
_MOST_CHARS_A_TOKEN = 16  # so that a run of spaces does not make the next guess huge
_MOST_TRIES = 64  # bounds the search in text that repeats itself


class Section(Struct, frozen=True, omit_defaults=True):
    """A page, a slide, a sheet, or all of a document that has none. No chapter spans two."""

    text: str
    markup: Markup | None = None
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    may_be_misread: bool = False


def markup_of(name: str) -> Markup | None:
    """Of a text file. In others, such as code, a `#` starts no heading."""
    if name.lower().endswith((".csv", ".tsv")):
        return "csv"
    return "markdown" if name.lower().endswith((".md", ".markdown", ".mdx")) else None


def natural_end(text: str, start: int, limit: int) -> int:
    """The best break in the second half of `text[start:limit]`, else `limit`."""
    if limit >= len(text):
        return len(text)
    for separator in _BREAKS:
        if (found := text.rfind(separator, (start + limit) // 2, limit)) >= 0:
            return found + len(separator)
    return limit


def _lead_in(structure: Structure, at: int, tokens: int, count: Counter) -> str:
    """The outer headings give way if they would take over half of a chapter."""
    headings = structure.headings(at)
    while headings and count("".join(headings)) > tokens // 2:
        headings = headings[1:]
    return "".join(headings) + structure.header(at)


def _ranges(
    text: str, structure: Structure, tokens: int, overlap: int, count: Counter
) -> Iterator[tuple[str, int, int]]:
    """Each chapter's lead-in, start and end. Only a wide table makes one larger than `tokens`."""
    start = 0  # of this chapter
    done = 0  # the end of the last one
    chars = _CHARS_A_TOKEN * tokens
    while done < len(text):
        lead_in = _lead_in(structure, start, tokens, count)
        taken = count(lead_in) if lead_in else 0
        room = max(tokens - taken, tokens // 2)
        row_start, row_end = structure.row(natural_end(text, start, start + chars))
        end = row_start if row_start > start else row_end
        size = count(lead_in + text[start:end]) - taken
        if size > room and 1 < end - start <= chars:  # beyond `chars`, it is one row
            chars = max(1, min((end - start) * room // size, end - start - 1))
            continue
        if end <= done:  # the overlap left no room for anything new
            start = done
            continue
        if text[start:end].strip():
            yield lead_in, start, end
        chars = max(1, min((end - start) * room // max(1, size), _MOST_CHARS_A_TOKEN * tokens))
        # The next starts about `overlap` tokens back: at a line if it can, or else at a word.
        back = end - (end - start) * overlap // tokens
        line = text.find("\n", back, end - 1) + 1
        word = _WORD_START.search(text, back, end)
        start, done = max(start + 1, line or (word.start() if word else back)), end
        if structure.in_table(start):
            start = end


def chapters(
    sections: Iterable[Section], tokens: int, overlap: int, count: Counter
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each chapter's text, and the metadata that says where it lies."""
    headings: tuple[str, ...] = ()
    for section in sections:
        text, place = section.text, to_builtins(section)
        del place["text"]
        structure = Structure(text, section.markup, headings)
        for lead_in, start, end in _ranges(text, structure, tokens, overlap, count):
            more: dict[str, Any] = {"lead_in_chars": len(lead_in)} if lead_in else {}
            if section.sheet is not None and (rows := row_range(text, start, end)):
                more["rows"] = list(rows)
            yield lead_in + text[start:end], place | more
        if section.slide is None and section.sheet is None:  # a page goes on from the last one
            headings = structure.headings(len(text))


def shared_length(first: str, second: str) -> int:
    """How much of the end of one chapter the next one repeats."""
    start = 0
    for _ in range(_MOST_TRIES):
        if (start := first.find(second[:_SHORTEST_OVERLAP], start + 1)) < 0:
            break
        if second.startswith(first[start:]):
            return len(first) - start
    return 0
