"""Shorten a text to its start, its ending, its errors and the parts that match a subject.

The start and the ending each get a quarter of the room. The notable lines between them get as much
of the other half as they need, and what is left goes back to the two ends. Sizes are worked out in
characters, and the result is counted in tokens and made again if it is too large.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

CharRanges = tuple[tuple[int, int], ...]  # of a text: where each starts and ends

TROUBLE = re.compile(
    r"\b(?:[A-Z]\w{0,40}(?:Error|Exception)|ERROR|FAIL(?:ED|URE)?|FATAL|Traceback|[Ee]rror:|[Ff]atal:|panic:"
    r"|[1-9]\d{0,6} failed|(?:command|file) not found|No such file|Permission denied)(?!\w)"
)
_LINE_BREAKS = frozenset("\x85\u2028\u2029")  # those that JSON need not escape
_AROUND = 120  # characters kept on each side of a match, within its line
_MOST_MATCHES = 40  # of each kind; a word that occurs more often points at nothing
_SEARCHED_CHARS = 1_000_000  # bounds the time that one search result's excerpt takes
_GAP_CHARS = 8  # about what the marker between two ranges takes
_MOST_CHARS_A_TOKEN = 12  # so that a run of spaces does not make the first guess huge
_SHORTEST = 16  # characters of an excerpt; fewer would say less than its marker
_EDGE_ONE_IN = 4  # of the room, for the start and again for the ending
_BEFORE_MATCH_ONE_IN = 3  # of a search result's excerpt; what follows a match says more
_START_FIFTHS, _ENDING_FIFTHS = 3, 2  # of the room that the notable lines leave
_SHRUNK_PERCENT = 95  # at most, at each new attempt, so that the attempts end soon


def quoted(name: str) -> str:
    """On one line, whatever it holds."""
    return json.dumps(name, ensure_ascii=not _LINE_BREAKS.isdisjoint(name))


def _line_around(text: str, start: int, end: int) -> tuple[int, int]:
    low, high = max(0, start - _AROUND), min(len(text), end + _AROUND)
    line_end = text.find("\n", end, high)
    return max(low, text.rfind("\n", low, start) + 1), high if line_end < 0 else line_end + 1


def _notable(text: str, terms: Sequence[str]) -> list[tuple[int, int]]:
    """Lines worth keeping, best first: errors and the subject's rarest words, in turn."""
    lowered = text.lower() if terms else ""
    haystack = lowered if len(lowered) == len(text) else text
    counts = {term: haystack.count(term) for term in terms if len(term) > 2 or not term.isascii()}
    rare = sorted(
        (term for term in counts if 0 < counts[term] <= _MOST_MATCHES), key=counts.__getitem__
    )
    matches: Iterator[re.Match[str]] = (
        m for t in rare for m in re.finditer(re.escape(t), haystack)
    )
    wanted = [m.span() for m in islice(matches, _MOST_MATCHES)]
    errors = [m.span() for m in TROUBLE.finditer(text)]
    errors = errors[:1] + errors[:-_MOST_MATCHES:-1]  # the cause, then from the last back
    ranked = sorted((rank, span) for found in (errors, wanted) for rank, span in enumerate(found))
    return list(dict.fromkeys(_line_around(text, *span) for _, span in ranked))


def around_match(text: str, terms: Sequence[str], chars: int) -> str:
    """A short range that shows the rarest of the terms."""
    if len(text) <= chars:
        return text
    lowered = text[:_SEARCHED_CHARS].lower()
    found = min(
        ((lowered.count(t), lowered.find(t)) for t in terms if t in lowered), default=(0, 0)
    )
    start = max(0, min(found[1] - chars // _BEFORE_MATCH_ONE_IN, len(text) - chars))
    return text[start : start + chars]


def merged_ranges(ranges: Iterable[tuple[int, int]]) -> CharRanges:
    """In order, with those that touch or overlap made one, and with no empty one."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        elif end > start:
            merged.append((start, end))
    return tuple(merged)


def _ranges(text: str, chars: int, notable: Sequence[tuple[int, int]]) -> CharRanges:
    edge = chars // _EDGE_ONE_IN
    middle, room = [], chars - 2 * edge
    for start, end in notable:
        if end > edge and start < len(text) - edge and end - start <= room:
            middle.append((start, end))
            room -= end - start + _GAP_CHARS
    head, tail = edge + room * _START_FIFTHS // 5, len(text) - edge - room * _ENDING_FIFTHS // 5
    # Either gives up as much as a quarter of itself, to break at the end of a line.
    head = text.rfind("\n", head * 3 // 4, head) + 1 or head
    tail = text.find("\n", tail, tail + (len(text) - tail) // 4) + 1 or tail
    return merged_ranges([(0, head), *middle, (tail, len(text))])


def choose_ranges(
    text: str, tokens: int, terms: Sequence[str], count: Callable[[str], int]
) -> CharRanges:
    """The ranges that fit in `tokens`, with their gaps marked; none if not even a line does."""
    chars = min(
        len(text) * tokens // max(1, count(text)), _MOST_CHARS_A_TOKEN * tokens, len(text) - 1
    )
    notable = _notable(text, terms) if chars >= _SHORTEST else []
    while chars >= _SHORTEST:
        ranges = _ranges(text, chars, notable)
        size = count("\n[…]\n".join(text[start:end] for start, end in ranges))
        if size <= tokens:
            return ranges
        chars = min(chars * tokens // size, chars * _SHRUNK_PERCENT // 100)
    return ()
