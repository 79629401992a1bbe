"""What a turn would have cost without us: the whole history, cached as well as ours was.

The baseline always leaves room for a reply in the model's window. Where it would not, the host is
taken to have compacted its history to the size of our request, and to have paid nothing for that.

In shadow mode the whole history is what was sent, and our own request is what must be estimated.
"""

from collections.abc import Sequence
from typing import NamedTuple

from library_of_context.billing.catalogue import find_model
from library_of_context.billing.charges import Charge, priced
from library_of_context.dialects.usage import Usage
from library_of_context.model.budgets import Budgets

_LEAST_CACHED = 4096  # tokens; some models cache no smaller request
_NEARLY_ALL = 0.9  # of the last request. A cache that gave this much back was warm.


class Turn(NamedTuple):
    """What we knew of a request when we built it. Sizes are by our own count."""

    at: float
    model: str | None
    sent: int
    history: int  # the whole conversation, with system text and tools
    is_changed: bool  # we left something out, or added something
    is_cut: bool  # so it does not extend the last request
    cache_seconds: float
    fixed: int = 0  # the system text and tools, which stay cached through a cut
    is_shadow: bool = False  # the caller sent the whole history


def usage_like(reported: Usage, size: int, read: int) -> Usage:
    """Of a request of another size, whose new tokens are cached in the way that these were."""
    read = max(0, min(read, size))
    if (size, read) == (reported.input, reported.read):
        return reported
    new = size - read
    if not (writes := reported.written + reported.written_1h):
        return Usage(uncached=new, read=read, output=reported.output)
    uncached = min(new, reported.uncached)
    written_1h = (new - uncached) * reported.written_1h // writes
    return Usage(uncached, read, new - uncached - written_1h, written_1h, reported.output)


def _size(turn: Turn, usage: Usage, last: Charge | None) -> int:
    """In the provider's tokens. It grows from the last one, so only new text counts as new."""
    if not turn.is_changed:
        return usage.input
    rate = usage.input / turn.sent
    if last is None or turn.history < last.history:
        return round(rate * turn.history)
    return last.without.usage.input + round(rate * (turn.history - last.history))


def _read(turn: Turn, usage: Usage, last: Charge | None, *, was_refreshed: bool) -> int:
    """What the cache would have given back."""
    if last is None or last.model != turn.model:
        return usage.read
    ours, whole = last.paid.usage, last.without.usage
    has_expired = turn.at - last.at > turn.cache_seconds
    if has_expired and was_refreshed:
        return 0
    if turn.is_cut:  # the miss is our doing, and tells nothing
        has_cache = usage.is_cached or ours.is_cached
        return whole.input if has_cache and not has_expired else usage.read
    if usage.read >= _NEARLY_ALL * ours.input:
        return whole.input - (ours.input - usage.read)
    return usage.read


def _without_us(turn: Turn, usage: Usage, last: Charge | None, *, was_refreshed: bool) -> Usage:
    size, read = _size(turn, usage, last), _read(turn, usage, last, was_refreshed=was_refreshed)
    known = find_model(turn.model)
    if known and known.window and size > Budgets(window=known.window).total:
        return usage
    return usage_like(usage, size, read)


def _with_us(turn: Turn, usage: Usage, last: Charge | None) -> Usage:
    """`usage` is that of the whole history."""
    if not turn.is_changed:
        return usage
    rate = usage.input / turn.history
    if last and not turn.is_cut and usage.read >= _NEARLY_ALL * last.paid.usage.input:
        new = usage.input - usage.read
        size = round(rate * turn.sent)
        return usage_like(usage, size, min(size - new, last.with_us.usage.input))
    return usage_like(usage, round(rate * turn.sent), min(usage.read, round(rate * turn.fixed)))


def _uncached_turns(turn: Turn, usage: Usage, last: Charge | None) -> int:
    """A turn counts only if a cache would have held its start."""
    if usage.is_cached or last is None or last.model != turn.model:
        return 0
    is_recent = turn.at - last.at <= turn.cache_seconds
    was_due = is_recent and not turn.is_cut and last.paid.usage.input >= _LEAST_CACHED
    return last.uncached_turns + was_due


def charge_for(turn: Turn, usage: Usage, before: Sequence[Charge]) -> Charge:
    """`before` has the charge for the thread's last turn, if there is one, and those since."""
    last = next((charge for charge in reversed(before) if charge.purpose == "turn"), None)
    paid = without = priced(usage, turn.model, turn.at)
    shadow = None
    if turn.is_shadow:
        shadow = priced(_with_us(turn, usage, last), turn.model, turn.at)
    else:
        was_refreshed = any(charge.purpose == "refresh" for charge in before)
        estimate = _without_us(turn, usage, last, was_refreshed=was_refreshed)
        without = priced(estimate, turn.model, turn.at)
    uncached_turns = _uncached_turns(turn, usage, last)
    return Charge(turn.at, turn.model, paid, without, "turn", turn.history, shadow, uncached_turns)
