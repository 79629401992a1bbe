"""Check liteparse's blocks against the printed lines, for two layouts that it often mistakes.

It may read a small table with empty cells column by column, and short columns of prose line by
line. Both are told by plain alignment here, and anything less plain is left as it is.
"""

from collections.abc import Iterator, Sequence

from liteparse import AnnotationRect, LayoutBlock, LayoutCell, ParsedPage, TextItem

from library_of_context.text.table_rows import is_figure

Line = list[TextItem]

_MOST_LABEL_WORDS = 4  # in a table's header; more are prose
_FEWEST_PROSE_WORDS = 3  # in a line of a column
_ROW_GAP = 3  # line heights; a line further down is no longer in the table


def middle(item: TextItem) -> float:
    return float(item.y + item.height / 2)


def lines_of(items: Sequence[TextItem]) -> list[Line]:
    lines: list[Line] = []
    for item in sorted(items, key=middle):
        if not lines or item.y > middle(lines[-1][0]):
            lines.append([])
        lines[-1].append(item)
    return [sorted(line, key=lambda item: item.x) for line in lines]


def _across(a: AnnotationRect | TextItem, b: AnnotationRect | TextItem) -> bool:
    return bool(a.x < b.x + b.width and b.x < a.x + a.width)


def _items_in(block: LayoutBlock, items: Sequence[TextItem]) -> list[TextItem]:
    if not (box := block.bbox):
        return []
    return [i for i in items if box.y <= middle(i) <= box.y + box.height and _across(box, i)]


def _columns_of(line: Line, labels: Line) -> list[int] | None:
    """Under which label each item stands, if each has one of its own."""
    under = [[n for n, label in enumerate(labels) if _across(label, item)] for item in line]
    columns = [each[0] for each in under if len(each) == 1]
    return columns if len(set(columns)) == len(line) else None


def _is_label(item: TextItem) -> bool:
    words = item.text.split()
    return len(words) <= _MOST_LABEL_WORDS and not any(map(is_figure, words[:1]))


def _grids(lines: Sequence[Line]) -> Iterator[list[Line]]:
    """Runs of lines: three labels or more, and then rows with a figure under one of them."""
    grid: list[Line] = []
    for line in *lines, []:
        near = grid and line and line[0].y - grid[-1][0].y < _ROW_GAP * line[0].height
        if near and any(is_figure(item.text) for item in line[1:]) and _columns_of(line, grid[0]):
            grid.append(line)
            continue
        if len(grid) > 1:
            yield grid
        grid = [line] if len(line) > 2 and all(map(_is_label, line)) else []


def _as_table(grid: Sequence[Line]) -> LayoutBlock:
    rows = []
    for line in grid:
        texts = dict(zip(_columns_of(line, grid[0]) or range(len(line)), line, strict=True))
        rows.append([LayoutCell(texts[n].text if n in texts else "") for n in range(len(grid[0]))])
    return LayoutBlock("table", rows=rows)


def restore_tables(page: ParsedPage) -> bool:
    """False if a table's lines lie in blocks that also hold other text, and had to be left."""
    blocks, sure = page.blocks or [], True
    for grid in _grids(lines_of(page.text_items)):
        items = [item for line in grid for item in line]
        places = [n for n, b in enumerate(blocks) if b.kind != "rule" and _items_in(b, items)]
        are_tables = [blocks[n].kind == "table" for n in places]
        if all(are_tables):
            continue
        own = set(map(id, items))
        held = {id(i): i for n in places for i in _items_in(blocks[n], page.text_items)}
        others = lines_of([item for key, item in held.items() if key not in own])
        if others and (any(are_tables) or others[-1][0].y > grid[0][0].y):
            sure = False
            continue
        titles = [LayoutBlock("paragraph", _escaped(line)) for line in others]
        rest = [block for n, block in enumerate(blocks) if n not in places]
        blocks[:] = [*rest[: places[0]], *titles, _as_table(grid), *rest[places[0] :]]
    return sure


def _escaped(items: Sequence[TextItem]) -> str:
    """As liteparse gives a paragraph."""
    return " ".join(item.text for item in items).replace("\\", "\\\\").replace("*", "\\*")


def _is_two_columns(lines: Sequence[Line], *, taken_for_a_table: bool) -> bool:
    if len(lines) < 2 or any(len(line) != 2 for line in lines):
        return False
    gutter = min(b.x for _, b in lines) - max(a.x + a.width for a, _ in lines)
    texts = [item.text.strip() for line in lines for item in line]
    if gutter < lines[0][0].height or any(len(t.split()) < _FEWEST_PROSE_WORDS for t in texts):
        return False
    # A table's header is not made of sentences, and its cells do not all go on in lower case.
    is_prose = all(t.endswith(".") for t in texts[:2]) or all(t[0].islower() for t in texts[2:4])
    return is_prose or not (taken_for_a_table or texts[0].endswith(":"))


def restore_columns(page: ParsedPage) -> None:
    blocks = []
    for block in page.blocks or ():
        plain = block.kind == "table" or (
            block.kind == "paragraph" and "<su" not in str(block.text)
        )
        lines = lines_of(_items_in(block, page.text_items)) if plain else []
        if _is_two_columns(lines, taken_for_a_table=block.kind == "table"):
            blocks += [
                LayoutBlock("paragraph", _escaped(side)) for side in zip(*lines, strict=True)
            ]
        else:
            blocks.append(block)
    page.blocks = blocks
