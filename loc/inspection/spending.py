"""Divide what a request cost by what it paid for. The `inspect` and `savings` pages both do so."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from library_of_context.billing.catalogue import Cost
from library_of_context.dialects.usage import Usage

# Providers cache no shorter text, and some cache in steps, so a smaller miss is no broken cache.
_LEAST_MISS = 1024  # tokens


class Split(NamedTuple):
    """US dollars."""

    read: float  # from the cache
    new: float
    again: float  # for tokens that the request before had, and that the cache did not give back
    output: float


def paid_again(size: int, read: int, size_before: int) -> int:
    """The tokens that a warm cache would have given back, besides those that were `read`."""
    missed = min(size, size_before) - read
    return missed if missed >= _LEAST_MISS else 0


def split(usage: Usage, cost: Cost, size_before: int) -> Split:
    fresh = cost.uncached + cost.written + cost.written_1h
    missed = paid_again(usage.input, usage.read, size_before)
    again = missed and fresh * missed / (usage.input - usage.read)
    return Split(cost.read, fresh - again, again, cost.output)


def column(amounts: Sequence[float], digits: int) -> list[str]:
    """These dollars and then their total, rounded so that what is shown adds up."""
    units = [amount * 10**digits for amount in amounts]
    shown, total = list(map(math.floor, units)), round(sum(units))
    by_remainder = sorted(range(len(units)), key=lambda at: shown[at] - units[at])
    for at in by_remainder[: total - sum(shown)]:
        shown[at] += 1
    return [f"${count / 10**digits:,.{digits}f}" for count in (*shown, total)]


def digits_for(total: float) -> int:
    """Below a dollar, cents are too coarse."""
    return 2 if total >= 1 else 3
