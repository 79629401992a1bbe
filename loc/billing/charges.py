"""What is kept of each paid request: its usage and cost, and the same without us. No text."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from library_of_context.billing.catalogue import Cost, price
from library_of_context.dialects.usage import Usage

# A turn is a request of the thread's own. A host makes other calls too, such as for a title. A
# refresh is ours, and keeps the provider's cache warm.
Beside = Literal["other", "refresh"]
Purpose = Literal["turn", Beside]


class Priced(NamedTuple):
    usage: Usage
    cost: Cost | None  # None if the model's prices are not known

    @property
    def dollars(self) -> float | None:
        return self.cost.total if self.cost else None


def priced(usage: Usage, model: str | None, at: float) -> Priced:
    return Priced(usage, price(usage, model, at))


class Charge(Struct, frozen=True, omit_defaults=True):
    at: float  # when the request was made
    model: str | None
    paid: Priced  # as the provider reported it
    without: Priced  # an estimate, unless the request was sent as it came
    purpose: Purpose = "turn"
    history: int = 0  # our count of the whole conversation at a turn, with system text and tools
    shadow: Priced | None = None  # if it was sent as it came: an estimate for the request we built
    uncached_turns: int = 0  # how many in a row, up to this one, showed no sign of a cache

    @property
    def with_us(self) -> Priced:
        return self.shadow or self.paid


def charge_beside(usage: Usage, model: str | None, at: float, purpose: Beside) -> Charge:
    """For a request that is no turn. The host would have made its own without us too."""
    without = usage if purpose == "other" else Usage()
    return Charge(at, model, priced(usage, model, at), priced(without, model, at), purpose)


class Totals(NamedTuple):
    """Of a thread or a collection. The sums are in US dollars."""

    requests: int = 0
    unpriced: int = 0  # of those, the ones whose model is not known, which are in neither sum
    paid: float = 0.0
    without: float = 0.0
    with_us: float = 0.0  # what was paid, with an estimate for each request that was only measured
    shadowed: int = 0  # how many those were


def totals_of(charge: Charge) -> Totals:
    paid, without = charge.paid.dollars, charge.without.dollars
    sums = paid or 0.0, without or 0.0, charge.with_us.dollars or 0.0
    return Totals(1, int(paid is None), *sums, shadowed=int(charge.shadow is not None))


def summed(each: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*each, strict=True)))


def columns_of(charge: Charge) -> tuple[bool, float | None, float | None, float | None, bytes]:
    """As a store holds it: what it selects and sums by, and then the whole record."""
    shadow = (charge.shadow.dollars or 0.0) if charge.shadow else None
    sums = charge.paid.dollars, charge.without.dollars, shadow
    return charge.purpose == "turn", *sums, msgspec.msgpack.encode(charge)


def decode_charge(record: bytes) -> Charge:
    return msgspec.msgpack.decode(record, type=Charge)
