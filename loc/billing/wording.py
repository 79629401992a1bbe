"""Totals of money as the command line states them."""

import math

from library_of_context.billing.charges import Totals

_CENTS_MATTER_FROM = 1.0  # dollars; below this a third digit is shown


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= _CENTS_MATTER_FROM else f"${amount:.3f}"


def _counted(requests: int) -> str:
    return f"{requests:,} request{'s' * (requests != 1)}"


def statement(totals: Totals) -> str:
    """Such as "12 requests cost $0.840, against about $1.10 with the whole history (76%)."."""
    if not (priced := totals.requests - totals.unpriced) or not totals.without:
        return f"{_counted(totals.requests)}, to a model whose prices are not known."
    text = f"{_counted(priced)} cost {dollars(totals.paid)}"
    if not totals.shadowed:
        text += f", against about {dollars(totals.without)} with the whole history"
    elif math.isclose(totals.paid, totals.without):
        text += f", sent unchanged. Governed, they would have cost about {dollars(totals.with_us)}"
    else:
        text += (
            f", and {totals.shadowed:,} of them were sent unchanged. All would have cost about "
            f"{dollars(totals.without)} unchanged, and {dollars(totals.with_us)} governed"
        )
    text += f" ({totals.with_us / totals.without:.0%})."
    if totals.unpriced:
        text += f" The prices of {totals.unpriced:,} more are not known."
    return text
