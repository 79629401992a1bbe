"""Correct our token counts by what the provider says that it counted."""

from contextlib import suppress
from typing import Any

from library_of_context.dialects import PROVIDERS
from library_of_context.model.errors import InputError

_SAFETY = 1.03  # the rate varies with the text, so we assume a little more than was seen
_MOST = 2.5  # beyond this, the report must include work that was never in our request
_MOST_TOKENS = 2**40  # no real count is larger, and sums of these still fit a 64-bit column
_DIGITS = 3  # of a scale; a thousandth is within the safety margin
_LARGE_ENOUGH = 1000  # tokens; in a smaller request, the provider's fixed overhead hides the rate


def input_tokens(usage: Any) -> int | None:
    """All input tokens, cached or not. None if the report does not give the request's size.

    Any provider's form is taken, whatever the dialect: gateways translate between them.
    """
    total = usage
    if isinstance(usage, dict):
        with suppress(TypeError, AttributeError, LookupError):  # a field of the wrong type
            readings = (dialect.input_tokens(usage) for dialect in PROVIDERS)
            total = next((reading for reading in readings if reading is not None), None)
    if not isinstance(total, int) or isinstance(total, bool) or not 0 <= total < _MOST_TOKENS:
        raise InputError("`usage` must be the provider's usage object, or its input tokens.")
    return total or None


def corrected(scale: float, counted: int, reported: int, budget: int) -> float:
    """The new number of provider tokens for each of ours. It rises at once and falls slowly."""
    if reported <= counted and scale == 1:
        return 1.0
    rate = _SAFETY * reported / counted
    filled = min(1.0, counted * scale / budget)  # a request near its budget is better evidence
    weight = 1.0 if rate > scale and counted >= _LARGE_ENOUGH else filled
    return round(min(_MOST, max(1.0, scale + weight * (rate - scale))), _DIGITS)
