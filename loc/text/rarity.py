"""Find the lines that stand out among many like ones, with no list of words and in any language.

Lines are alike if they differ only in their values. Among like lines, each place is a column. A
line is rare if few are like it, or if it has a value that few have in its column: one 503 among
200s. Ids and times never count, as all the values in their columns are rare.

Miners of log templates mask numbers first, so they would take that 503 for one more of the same.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)

VALUES = {  # by the unit of the text
    "line": re.compile(r"\w+"),
    "record": re.compile(r'"(?:[^"\\]++|\\.)*+"|[\w.+-]+'),
    "row": re.compile(r'"[^"]*+"| *+[^|\t,; ]++(?: [^|\t,; ]++)*+ *+'),
}
_RARE_ONE_IN = 20
_MOST_VALUES = 256  # a column with more holds ids or measurements
_EXAMPLES = 20  # lines that are kept of each rare kind
_BATCH = 2000  # lines whose values are in memory together


class Rarity(NamedTuple):
    rare: list[int]  # one of each rare kind, the rarest first; then a second of each; and so on
    kinds: list[Sequence[int]]  # like lines, where there are many


def _surprises(counts: Mapping[K, int]) -> Iterator[tuple[K, float]]:
    """Each rare value, with one in how many lines has a value that is as rare."""
    total, commonest, as_rare = sum(counts.values()), max(counts.values(), default=0), 0
    for count, same in groupby(sorted(counts, key=counts.__getitem__), counts.__getitem__):
        values = list(same)
        as_rare += count * len(values)
        if as_rare * _RARE_ONE_IN > total or count * _RARE_ONE_IN > commonest:
            return
        yield from ((value, total / as_rare) for value in values)


def _rare_values(
    lines: Sequence[int], values_of: Callable[[int], list[str]]
) -> Iterator[tuple[float, Sequence[int]]]:
    counts: dict[int, Counter[str]] = defaultdict(Counter)  # by column
    examples: dict[tuple[int, str], list[int]] = defaultdict(list)
    for start in range(0, len(lines), _BATCH):
        batch = lines[start : start + _BATCH]
        for place, column in enumerate(zip(*map(values_of, batch), strict=False)):
            if len(seen := counts[place]) <= _MOST_VALUES:
                seen.update(here := Counter(column))
                few = {value for value, n in here.items() if seen[value] - n < _EXAMPLES}
                for line, value in zip(batch, column, strict=True) if few else ():
                    if value in few and len(examples[place, value]) < _EXAMPLES:
                        examples[place, value].append(line)
    for place, seen in counts.items():
        for value, surprise in _surprises(seen) if len(seen) <= _MOST_VALUES else ():
            yield surprise, examples[place, value]


def rarity(lines: Sequence[int], text_of: Callable[[int], str], unit: str) -> Rarity:
    values = VALUES[unit]
    alike: dict[str, list[int]] = defaultdict(list)
    for line in lines:
        alike[values.sub("_", text_of(line))].append(line)
    sizes = {form: len(like) for form, like in alike.items()}
    found: list[tuple[float, Sequence[int]]] = [
        (surprise, alike[form][:_EXAMPLES]) for form, surprise in _surprises(sizes)
    ]
    kinds: list[Sequence[int]] = [like for like in alike.values() if len(like) > _RARE_ONE_IN]
    for like in kinds:
        found += _rare_values(like, lambda line: values.findall(text_of(line)))
    ranked = sorted(
        (turn, -surprise, line) for surprise, some in found for turn, line in enumerate(some)
    )
    return Rarity(list(dict.fromkeys(line for *_, line in ranked)), kinds)
