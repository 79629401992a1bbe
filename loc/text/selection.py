"""Choose which whole units of a result to show.

The order is: what the subject names most exactly, the first unit and the fields beside the units,
and then errors, rare units and further named ones in turn. The rest follow from the start, but of
a log's like lines one stands for all. A unit always comes with its header or its brackets.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count, islice, zip_longest

from library_of_context.text.excerpts import TROUBLE, CharRanges, merged_ranges
from library_of_context.text.outline import Outline

GAP_TOKENS = 10  # about what the marker between two ranges takes
_MOST_NAMED = 1000  # lines; a word that more have points at nothing,
_NAMED_ONE_IN = 4  # and neither does one that over a quarter of them have
_FIRST_NAMED = 3  # these go before all else
_MOST_FIELDS = 20  # beside the records, such as a total or the next page
_FIELD_CHARS = 200  # a longer one waits for its turn
_SHORT_FIELD, _FIELDS_TOGETHER = 80, 10  # characters, and how many such fields make one unit
_MOST_ERRORS = 20  # from each end
_BLOCK_CHARS = 800  # to either side of a line, within which its paragraph or its item must end
_GIVE_UP_AFTER = 20  # units in a row that are too large for the room left


def named(outline: Outline, terms: Sequence[str]) -> dict[int, float]:
    """The lines that have these lower-case words, best first. A word counts 1, shared out."""
    text = outline.text.lower() if terms else ""
    if len(text) != len(outline.text):
        text = outline.text.replace("İ", "i").lower()  # the one letter that grows
    most = max(1, min(_MOST_NAMED, len(outline) // _NAMED_ONE_IN))
    scores: dict[int, float] = defaultdict(float)
    for term in terms:
        word = re.escape(term)
        if term.isascii():  # other scripts may have no breaks between words
            word += rf"(?<![a-z0-9]{word})(?![a-z0-9])"
        places = [found.start() for found in islice(re.finditer(word, text), _MOST_NAMED + 1)]
        lines = set(map(outline.line_at, places))
        for line in lines if len(lines) <= most and len(places) <= _MOST_NAMED else ():
            scores[line] += 1 / len(lines)
    return dict(sorted(scores.items(), key=lambda pair: (-pair[1], pair[0])))


def _fields(outline: Outline, line: int) -> range:
    """Short fields go together with their neighbours, which often say what they are of."""

    def is_with_it(other: int) -> bool:
        return (
            0 <= other < len(outline)
            and outline.is_field(other)
            and len(outline[other]) <= _SHORT_FIELD
            and (other - outline.parents[line] - 1) // _FIELDS_TOGETHER
            == (line - outline.parents[line] - 1) // _FIELDS_TOGETHER
        )

    if not is_with_it(line):
        return range(line, line + 1)
    start = next(n for n in count(line, -1) if not is_with_it(n - 1))
    return range(start, next(n for n in count(line) if not is_with_it(n)))


def _block(outline: Outline, line: int) -> range:
    """In plain text a record is a short paragraph, or a line with those indented under it."""
    if outline.is_record(line) or not outline[line].strip():
        return range(line, line + 1)
    if outline.is_field(line):
        return _fields(outline, line)
    at = outline.starts[line]
    before = range(line - 1, outline.line_at(at - _BLOCK_CHARS), -1)
    after = range(line + 1, min(len(outline), outline.line_at(at + _BLOCK_CHARS)))

    def indent(number: int) -> int:
        return len(text := outline[number]) - len(text.lstrip())

    blank = [next((n for n in side if not outline[n].strip()), None) for side in (before, after)]
    if blank[0] is not None and blank[1] is not None:
        return range(blank[0] + 1, blank[1] + 1)
    is_head = not indent(line) or outline[line].lstrip().startswith("- ")
    head = line if is_head else next((n for n in before if indent(n) < indent(line)), line)
    return range(
        head, next((n for n in after if indent(n) <= indent(head)), max(line + 1, after.stop))
    )


def _in_turn(*orders: Iterable[int]) -> Iterator[int]:
    return (line for lines in zip_longest(*orders) for line in lines if line is not None)


def _rest(outline: Outline) -> Iterator[int]:
    if outline.unit != "line" or not outline.is_data:
        yield from range(len(outline))
        return
    kinds = outline.rarity.kinds
    like = set(chain.from_iterable(kinds))
    yield from (lines[0] for lines in kinds)
    unlike = [line for line in range(len(outline)) if line not in like]
    yield from _in_turn(unlike, reversed(unlike))  # a run's summary stands at its end


def _order(outline: Outline, wanted: Iterable[int]) -> Iterator[int]:
    wanted, units = iter(wanted), outline.units
    yield from islice(wanted, _FIRST_NAMED)
    yield from units[:1]
    beside = (n for n in range(len(outline)) if not (outline.is_record(n) or n in outline.brackets))
    fields = (
        (n for n in beside if len(outline[n]) <= _FIELD_CHARS) if outline.unit != "line" else ()
    )
    yield from islice(fields, _MOST_FIELDS)
    errors = list(dict.fromkeys(outline.line_at(m.start()) for m in TROUBLE.finditer(outline.text)))
    errors = list(_in_turn(errors[:_MOST_ERRORS], errors[: -_MOST_ERRORS - 1 : -1]))
    if outline.is_data and len(errors) == 2 * _MOST_ERRORS:  # these are like lines too
        errors = errors[:2]
    yield from _in_turn(wanted, outline.rarity.rare, errors, units[-1:])
    yield from _rest(outline)


def ranked(outline: Outline, wanted: Iterable[int]) -> Iterator[range]:
    """Runs of lines, best first, none twice. `wanted` are the lines that the subject names."""
    seen: set[int] = set()
    for line in _order(outline, wanted):
        if line not in seen and line not in outline.brackets:
            block = _block(outline, line)
            start = max((n + 1 for n in block if n < line and n in seen), default=block.start)
            stop = min((n for n in block if n > line and n in seen), default=block.stop)
            seen.update(range(start, stop))
            yield range(start, stop)


def framed(outline: Outline, lines: Iterable[int]) -> set[int]:
    """With their headers and brackets."""
    return {n for line in lines for n in (line, *outline.frame(line))}


def ranges_of(outline: Outline, lines: Iterable[int]) -> CharRanges:
    return merged_ranges((outline.starts[line], outline.starts[line + 1]) for line in lines)


def choose_units(
    outline: Outline, tokens: int, terms: Sequence[str], count: Callable[[str], int]
) -> CharRanges:
    """The ranges of `outline.text` that fit in `tokens`, with their gaps marked."""
    shown: set[int] = set()
    failures = 0
    for run in ranked(outline, named(outline, terms)) if tokens > GAP_TOKENS else ():
        new = framed(outline, run) - shown
        cost = sum(count(f"{outline[line]}\n") for line in new)
        cost += GAP_TOKENS * (run.start - 1 not in shown and run.stop not in shown)
        if cost <= tokens - GAP_TOKENS:
            shown |= new
            tokens, failures = tokens - cost, 0
        elif (failures := failures + 1) == _GIVE_UP_AFTER:
            break
    return ranges_of(outline, shown)
