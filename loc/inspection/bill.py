"""What each request of a thread cost, and what broke the provider's cache.

Money comes from the usage that the provider reported. A request with no report has only an estimate
of its cached tokens.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from library_of_context.billing.charges import Charge, Totals, summed, totals_of
from library_of_context.billing.wording import dollars, statement
from library_of_context.dialects.caching import LONG_LIFE_SECONDS, SHORT_LIFE_SECONDS
from library_of_context.inspection.spending import column, digits_for, paid_again, split
from library_of_context.inspection.values import Billed, Money
from library_of_context.paging.records import Request

# The rows of "where the money went", in their order.
_READ, _NEW, _OUTPUT = "Read from the cache", "New input", "Output"
_PAUSE = "Paid again after a pause"
_CUT = "Paid again after a cut"
_MODEL = "Paid again after a change of model"
_TOOLS = "Paid again after a change of tools"
_SYSTEM = "Paid again after a change of system or protected text"
_EDIT = "Paid again after a change to earlier messages"
_NO_CACHE = "Paid again, as no cache was used"
_UNKNOWN = "Paid again, for no cause that we can see"
_BESIDE = {
    "other": "The host's other requests, such as for titles",
    "refresh": "Keeping the cache warm",
    "turn": "Requests that were repeated, or are no longer kept",
}
_ROWS = (
    *(_READ, _NEW, _PAUSE, _CUT, _MODEL, _TOOLS, _SYSTEM, _EDIT, _NO_CACHE, _UNKNOWN, _OUTPUT),
    *_BESIDE.values(),
)
_HOURS_FROM = 120  # minutes


class Likeness(NamedTuple):
    """How a request compares with the one before it, as both were rebuilt."""

    cached: int  # an estimate of the tokens in the beginning that they share
    same_head: bool  # system text and protected text
    extends: bool  # it begins with all of the other's messages


class _Miss(NamedTuple):
    row: str
    told: str


def has_expired(record: Request, before: Request) -> bool:
    return 0 < before.cache_seconds < record.at - before.at


def _pause(seconds: float) -> str:
    minutes = round(seconds / 60)
    length = f"{minutes} minutes" if minutes < _HOURS_FROM else f"{round(minutes / 60):,} hours"
    return f"a pause of {length}"


def _cause(record: Request, before: Request, likeness: Likeness, *, is_kept: bool) -> _Miss | None:
    """Of those that apply, the one that loses the most. After a pause, a cut costs nothing.

    `is_kept` says that the cache lasted longer than the record tells.
    """
    is_ours = not record.shadow
    causes = (
        (has_expired(record, before) and not is_kept, _PAUSE, _pause(record.at - before.at)),
        (record.model != before.model, _MODEL, "the model changed"),
        (record.tokens["tools"] != before.tokens["tools"], _TOOLS, "the tools changed"),
        (not likeness.same_head, _SYSTEM, "the system or protected text changed"),
        (is_ours and record.cut, _CUT, f"a cut ({record.cut})"),
        (is_ours and not likeness.extends, _EDIT, "an earlier message changed"),
    )
    return next((_Miss(row, told) for applies, row, told in causes if applies), None)


def _unexplained(idle: float) -> _Miss:
    """Automatic caches promise no life, and may expire as soon as Claude's does."""
    if idle > SHORT_LIFE_SECONDS:
        return _Miss(_PAUSE, f"probably {_pause(idle)}")
    return _Miss(_UNKNOWN, "no cause that we can see")


class Billing:
    """Give it the requests in order."""

    def __init__(self, charges: Sequence[Charge]) -> None:
        self._charges = charges
        self._turns = {charge.at: charge for charge in charges if charge.purpose == "turn"}
        self._has_cache = any(charge.paid.usage.is_cached for charge in self._turns.values())
        self._before: tuple[Request, int] | None = None  # the last request, and its size
        self._refreshes = sorted(charge.at for charge in charges if charge.purpose == "refresh")
        self._is_long_lived = False  # the last request's cache
        self._rows = Counter[str]()
        self._shown: set[int] = set()  # the ids of the charges that requests have

    def _is_kept(self, record: Request, before: Request) -> bool:
        """By a refresh, or by a marker for an hour that only the usage shows."""
        earlier = bisect_right(self._refreshes, record.at)
        used = max([before.at, *self._refreshes[earlier - 1 : earlier]])
        life = LONG_LIFE_SECONDS if self._is_long_lived else before.cache_seconds
        return record.at - used <= life

    def __call__(self, record: Request, likeness: Likeness) -> Billed:
        before, size_before = self._before or (None, 0)
        miss = before and _cause(record, before, likeness, is_kept=self._is_kept(record, before))
        if (charge := self._turns.pop(record.at, None)) is None:
            self._before = record, record.token_count
            cached, told = likeness.cached, miss.told if miss else None
            return Billed(cached, record.token_count - cached, miss=told)
        usage, cost = charge.paid
        self._before = record, usage.input
        self._is_long_lived = usage.written_1h > usage.written
        self._shown.add(id(charge))
        if not self._has_cache:
            miss = _Miss(_NO_CACHE, "no cache was used")
        miss = miss or _unexplained(record.at - before.at if before else 0)
        again = paid_again(usage.input, usage.read, size_before)
        if parts := cost and split(usage, cost, size_before):
            self._rows.update(dict(zip((_READ, _NEW, miss.row, _OUTPUT), parts, strict=True)))
        new = usage.input - usage.read
        return Billed(usage.read, new, usage.output, parts, miss.told if again else None)

    def money(self, project: Totals) -> Money | None:
        """After the last request. None if no usage was reported."""
        if not self._charges:
            return None
        beside = Counter[str]()
        for charge in self._charges:
            if id(charge) not in self._shown:
                beside.update({_BESIDE[charge.purpose]: charge.paid.dollars or 0})
        every = self._rows + beside
        rows = {name: every[name] for name in _ROWS if every[name]}
        thread = summed(map(totals_of, self._charges))
        *shown, total = column([*rows.values()], digits_for(thread.paid))
        return Money(
            thread=statement(thread),
            project=statement(project),
            total=total,
            project_total=dollars(project.paid),
            rows=list(zip(rows, rows.values(), shown, strict=True)),
            beside=list((+beside).items()),
        )
