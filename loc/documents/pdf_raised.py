"""liteparse marks raised text in a paragraph, but not in a heading or a table. This does."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import hypot, inf

from liteparse import LayoutBlock, LayoutCell, ParsedPage, TextItem, WordBox

from library_of_context.documents import marks

_RISE = 0.2  # of a word's height: text that ends this far above it is raised
_TOUCHING = 0.15  # of a word's height, which is less than a space
_SAME = 0.1  # points, between the feet of two words in one font


def _raised_pairs(item: TextItem) -> Iterator[tuple[WordBox, WordBox]]:
    for base, word in pairwise(item.words):
        touches = abs(word.x - base.x - base.width) < _TOUCHING * base.height
        if touches and word.y + word.height < base.y + (1 - _RISE) * base.height:
            yield base, word


def _holders(block: LayoutBlock) -> list[LayoutBlock | LayoutCell]:
    cells = [cell for row in (block.header or (), *(block.rows or ())) for cell in row]
    return [block] if block.kind == "heading" else [*cells]


def _distance(holder: LayoutBlock | LayoutCell, word: WordBox) -> float:
    if (box := holder.bbox) is None:
        return inf
    across = max(0, box.x - word.x - word.width, word.x - box.x - box.width)
    return hypot(across, max(0, box.y - word.y - word.height, word.y - box.y - box.height))


def mark_raised(page: ParsedPage) -> None:
    """Changes the page's blocks and items alike, so that they still agree."""
    for item in page.text_items:
        for base, word in _raised_pairs(item):
            joined = re.compile(rf"(?<![\w^]){re.escape(base.text + word.text)}(?![\w^])")
            apart = marks.spelt_out(base.text + marks.RAISED + word.text + marks.LEVEL)
            around = (block for block in page.blocks or () if not _distance(block, base))
            holders = [
                h for block in around for h in _holders(block) if joined.search(h.text or "")
            ]
            if holders:
                holder = min(holders, key=partial(_distance, word=base))
                holder.text = apart.join(joined.split(holder.text or "", maxsplit=1))
            item.text = apart.join(joined.split(item.text, maxsplit=1))


def has_uneven_number(item: TextItem) -> bool:
    """A digit that is raised, but no smaller, stays in its number and only makes that taller."""
    return any(
        word.text.isdigit()
        and word.height > (1 + _RISE) * before.height
        and abs(word.y + word.height - before.y - before.height) < _SAME
        for before, word in pairwise(item.words)
    )
