"""Read what the provider says that it counted: for the bill, and to correct our own counts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from library_of_context.dialects import PROVIDERS
from library_of_context.dialects.blocks import objects
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

_SAFETY = 1.03  # the rate varies with the text, so we assume a little more than was seen
_MOST = 2.5  # beyond this, the report must include work that was never in our request
_MOST_TOKENS = 2**40  # no real count is larger, and sums of these still fit a 64-bit column
_DIGITS = 3  # of a scale; a thousandth is within the safety margin
_LARGE_ENOUGH = 1000  # tokens; in a smaller request, the provider's fixed overhead hides the rate


# Where each provider, gateway and framework reports these. The first that is there counts.
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "eval_count"),
    *("candidatesTokenCount", "candidates_token_count"),
)
_THOUGHTS = ("thoughtsTokenCount", "thoughts_token_count")  # only Gemini leaves them out of those
_READ = (
    *("cache_read_input_tokens", "cacheReadInputTokens", "prompt_cache_hit_tokens"),
    *("cachedContentTokenCount", "cached_content_token_count"),
    *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
    "input_token_details.cache_read",
)
_WRITTEN = (
    *("cache_creation_input_tokens", "cacheWriteInputTokens"),
    *("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens"),
    "input_token_details.cache_creation",
)
_WRITTEN_5M = ("input_token_details.ephemeral_5m_input_tokens",)  # LangChain then gives no sum
_WRITTEN_1H = (
    "cache_creation.ephemeral_1h_input_tokens",
    "prompt_tokens_details.cache_creation_token_details.ephemeral_1h_input_tokens",
    "input_token_details.ephemeral_1h_input_tokens",
)


class Usage(NamedTuple):
    """The tokens that one request was billed for. No token is in two fields."""

    uncached: int = 0
    read: int = 0  # from the cache
    written: int = 0  # to the cache, for its usual life
    written_1h: int = 0
    output: int = 0  # reasoning included

    @property
    def input(self) -> int:
        return self.uncached + self.read + self.written + self.written_1h

    @property
    def is_cached(self) -> bool:
        return self.input > self.uncached


def _counts(usage: Json, places: Iterable[str]) -> Iterator[int]:
    for place in places:
        value: Any = usage
        for name in place.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if type(value) is int and 0 <= value < _MOST_TOKENS:
            yield value


def _count(usage: Json, places: Iterable[str]) -> int:
    return next(filter(None, _counts(usage, places)), 0)


def billed_usage(usage: Any) -> Usage | None:
    """From any provider's usage object. None for one that says nothing of the output."""
    if (totals := _totals(usage)) is None:
        return None
    # Anthropic bills the pass that writes a compaction, but leaves it out of the totals.
    compactions = (p for p in objects(usage.get("iterations")) if p.get("type") == "compaction")
    return Usage(*map(sum, zip(totals, *filter(None, map(_totals, compactions)), strict=True)))


def _totals(usage: Any) -> Usage | None:
    if not isinstance(usage, dict) or not [*_counts(usage, (*_OUTPUT, *_THOUGHTS))]:
        return None
    # These hide the request's size from `input_tokens`. The bill is for all of the server's passes.
    totals = {name: v for name, v in usage.items() if name not in ("iterations", "server_tool_use")}
    try:
        whole = input_tokens(totals) or 0
    except InputError:
        return None
    read, written, written_1h = (_count(usage, each) for each in (_READ, _WRITTEN, _WRITTEN_1H))
    for detail in objects(usage.get("cacheDetails")):  # Bedrock's
        written_1h += _count(detail, ["inputTokens"]) if detail.get("ttl") == "1h" else 0
    written = max(written - written_1h, _count(usage, _WRITTEN_5M))
    output = _count(usage, _OUTPUT) + _count(usage, _THOUGHTS)
    return Usage(max(0, whole - read - written - written_1h), read, written, written_1h, output)


def as_reported(whole: int, read: int, written: int, output: int, *, is_one_pass: bool) -> Json:
    """A framework's counts, in Anthropic's form. That can say that the server's own tools ran."""
    return {
        "input_tokens": max(0, whole - read - written),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
        "server_tool_use": {"requests": int(not is_one_pass)},
    }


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
