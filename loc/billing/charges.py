"""What is kept of each paid request: its usage and cost, and the same without us. No text."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from library_of_context.billing.catalogue import Cost, price
from library_of_context.dialects.usage import Usage

# A turn is a request of the thread's own. A host makes other calls too, such as for a title. A
# refresh is ours, and keeps the provider's cache warm.
Purpose = Literal["turn", "other", "refresh"]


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


def charge_beside(
    usage: Usage, model: str | None, at: float, purpose: Literal["other", "refresh"]
) -> Charge:
    """For a request that is no turn. The host would have made its own without us too."""
    without = usage if purpose == "other" else Usage()
    return Charge(at, model, priced(usage, model, at), priced(without, model, at), purpose)


class Totals(NamedTuple):
    """Of a thread or a collection. The sums are in US dollars."""

    requests: int = 0
    unpriced: int = 0  # of those, the ones whose model is not known, which are in neither sum
    paid: float = 0.0
    without: float = 0.0


def totals_of(charge: Charge) -> Totals:
    paid, without = charge.paid.dollars, charge.without.dollars
    return Totals(1, int(paid is None), paid or 0.0, without or 0.0)


def summed(each: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*each, strict=True)))


def encode_charge(charge: Charge) -> bytes:
    return msgspec.msgpack.encode(charge)


def decode_charge(record: bytes) -> Charge:
    return msgspec.msgpack.decode(record, type=Charge)
