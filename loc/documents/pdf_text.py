"""Put back into a PDF page's text what liteparse leaves out: hyphens, tick boxes and comments."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from math import inf

from liteparse import AnnotationRect, FormField, ParsedPage, TextItem

from library_of_context.documents import marks
from library_of_context.tokenizers import counter

_WORD = re.compile(r"[^\W_]+")
_COMPOUND = re.compile(r"[^\W_]+(?:-[^\W_]+)+")
_BROKEN = re.compile(r"(?<![^\W_])([^\W_]+)-\s*$")
_EMPHASIS = re.compile(r"\\([\\*_])|\*")
_TAGS = {
    "<sup>": marks.RAISED,
    "<sub>": marks.LOWERED,
    "</sup>": marks.LEVEL,
    "</sub>": marks.LEVEL,
}
_SHORTEST_WORD = 4  # letters; shorter endings, such as "ing" and "ed", pass for words too
_NO_COMMENTS = ("link", "widget", "popup")


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def as_written(markdown: str) -> str:
    """A paragraph or a list's item. Headings, cells and code come as they are."""
    text = re.sub("</?u>", "", _EMPHASIS.sub(r"\1", markdown))
    return marks.spelt_out(re.sub("</?su[pb]>", lambda tag: _TAGS[tag[0]], text))


class Hyphens:
    """liteparse drops each hyphen at a line's end, which turns "re-sign" into "resign"."""

    def __init__(self) -> None:
        self._words: set[str] = set()  # and compounds, of the whole document
        self._pages: list[tuple[set[str], set[str]]] = []  # the words before and after breaks

    def note(self, lines: Sequence[str]) -> None:
        text = "\n".join(lines).lower()
        self._words.update(words_in(text), _COMPOUND.findall(text))
        ends = {found[1] for line in lines if (found := _BROKEN.search(line))}
        starts = {found[0] for line in lines if ends and (found := _WORD.match(line.lstrip()))}
        self._pages.append((ends, starts))

    def _is_compound(self, first: str, second: str) -> bool:
        """As the document spells it elsewhere. Failing that, it is if both halves are words."""
        if f"{first}{second}".lower() in self._words:
            return False
        if f"{first}-{second}".lower() in self._words:
            return True
        # The tokenizer is the only word list at hand: a common word is one token after a space.
        are_words = counter()(f" {first.lower()} {second}") == 2
        return are_words and len(second) >= _SHORTEST_WORD

    def restored(self, text: str, page: int) -> str:
        ends, starts = self._pages[page]

        def restore(found: re.Match[str]) -> str:
            for first in ends:
                second = found[0].removeprefix(first)
                if second != found[0] and second in starts and self._is_compound(first, second):
                    return f"{first}-{second}"
            return found[0]

        return _WORD.sub(restore, text) if ends else text


def _value(field: FormField, page: ParsedPage) -> str:
    """Empty if there is none, or if the page's text shows it already."""
    if field.checked is not None:
        return marks.TICKED if field.checked else marks.UNTICKED
    value = " ".join((", ".join(field.selected_options) or field.value or "").split())
    if box := field.rect:
        across = (
            item for item in page.text_items if box.x - item.width < item.x < box.x + box.width
        )
        inside = (item.text for item in across if box.y - item.height < item.y < box.y + box.height)
        if f" {' '.join(words_in(value))} " in f" {' '.join(words_in(' '.join(inside)))} ":
            return ""
    return value


def _is_level(box: AnnotationRect, other: AnnotationRect | TextItem) -> bool:
    apart = abs(other.y + other.height / 2 - box.y - box.height / 2)
    return bool(apart < min(other.height, box.height) / 2)


def form_lines(page: ParsedPage) -> Iterator[str]:
    """Each line that has a tick box or an unprinted value, with those in their places.

    A field's own name is often only `Check Box 7`, so it serves only where nothing is beside it.
    """
    filled = [(f, f.rect, v) for f in page.form_fields or () if f.rect and (v := _value(f, page))]
    while filled:
        field, box, _ = filled[0]
        level = [True, *(_is_level(box, other) for _, other, _ in filled[1:])]
        values = [(other.x, value) for _, other, value in compress(filled, level)]
        filled = [each for each, taken in zip(filled, level, strict=True) if not taken]
        beside = (item for item in page.text_items if _is_level(box, item))
        # A tick is drawn as a character of a symbol font, which is read as a digit or a letter.
        labels = [(item.x, item.text) for item in beside if len(item.text.strip()) > 1]
        labels = labels or [(-inf, f"{field.alternate_name or field.name}:")]
        yield " ".join(text.strip() for _, text in sorted(labels + values))


def left_out(page: ParsedPage, kept: str) -> list[TextItem]:
    """What is printed and in no block, such as a line that runs up the margin."""
    known, letters = set(words := words_in(kept)), "".join(words)
    items = ((item, words_in(item.text)) for item in page.text_items)
    return [
        item
        for item, own in items
        if 2 * sum(word in known for word in own) < len(own) and "".join(own) not in letters
    ]


def comments(page: ParsedPage) -> Iterator[str]:
    for note in page.annotations or ():
        if note.contents and note.subtype.lower() not in _NO_COMMENTS:
            yield marks.comment(note.title, note.contents)
