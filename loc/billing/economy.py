"""When a cut saves money.

A cut is free while the provider's cache is cold, since the whole request is paid for anyway. At
any other time it is an investment: what it keeps is written to the cache again, and each later
request reads less. Nobody knows how many more there will be, so the cut must repay soon.

All sizes are in our own tokens. Only ratios of money are compared, so the margin cancels out.
"""

from typing import NamedTuple

COLD, REPAYS = "the cache was cold", "a shorter request repays its cost"

_LEAST_DROPPED = 5000  # tokens; less is not worth what the model loses
# Requests within which a cut must repay. A thread whose savings cover it can wait longer.
_REPAYS_WITHIN, _COVERED_REPAYS_WITHIN = 4, 8
_AT_RISK = 0.015  # of the input's bill so far, which may be staked besides what has been saved


class Economy(NamedTuple):
    """What decides a cut for money. Prices are for one token."""

    read: float
    write: float
    is_cold: bool  # the last request is not in a cache: it has expired, or there is none
    credit: float = 0.0  # what a cut may cost, with the thread still about as cheap as without us

    def reason_to_cut(self, dropped: int, rewritten: int) -> str | None:
        """`rewritten` is what a cut would keep of the cached conversation."""
        if dropped < _LEAST_DROPPED:
            return None
        if self.is_cold:
            return COLD
        cost = (self.write - self.read) * rewritten
        requests = _COVERED_REPAYS_WITHIN if cost <= self.credit else _REPAYS_WITHIN
        return REPAYS if cost <= requests * self.read * dropped else None

    def credit_after(self, *, whole: int, new: int, dropped: int, rewritten: int) -> float:
        """After a request that is `dropped` tokens shorter than the `whole` history."""
        old_price = self.write if self.is_cold else self.read
        bill = old_price * (whole - new) + self.write * new
        saved = old_price * dropped - (self.write - old_price) * rewritten
        return self.credit + _AT_RISK * bill + saved
