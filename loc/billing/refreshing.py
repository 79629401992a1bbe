"""How often it pays to refresh Anthropic's cache in a pause."""

from library_of_context.billing.catalogue import Cost
from library_of_context.dialects.caching import LONG_LIFE_SECONDS
from library_of_context.dialects.usage import Usage

LEAD_SECONDS = 60  # a refresh is sent so long before the entry expires, as Anthropic advises


def write_price(prices: Cost, life: float) -> float:
    return prices.written_1h if life == LONG_LIFE_SECONDS else prices.written


def refresh_usage(usage: Usage) -> Usage:
    """Of sending a request again, with no output, while it is in the cache."""
    return Usage(uncached=usage.uncached, read=usage.input - usage.uncached)


def worthwhile_refreshes(usage: Usage, prices: Cost, life: float) -> int:
    """So many together still cost less than writing the entry again."""
    refresh = refresh_usage(usage)
    each = prices.read * refresh.read + prices.uncached * refresh.uncached
    return int((write_price(prices, life) - prices.read) * refresh.read / each) if each else 0
