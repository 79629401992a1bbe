"""A model's window, tokenizer, cache life and prices, by its name.

Windows and list prices come from the table that genai-prices bundles, so nothing is fetched.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from library_of_context.dialects.caching import SHORT_LIFE_SECONDS
from library_of_context.dialects.families import CLAUDE, CLAUDE_4, family_named
from library_of_context.dialects.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_MILLION = 10**6
_REMEMBERED = 256  # names
_OPENAI_PAID_LIFE_SECONDS = 1800  # from GPT-5.6 on, which charge for a write
# Other caches last from minutes to a day. To assume the longest never overstates a saving.
_UNKNOWN_LIFE_SECONDS = 86_400
_OLDER_TOKENIZER = re.compile(r"gpt-(?:3\.5|35|4)(?:-|$)")
_PROVIDER_FIRST = re.compile(r"([\w-]+)[:/](.+)")  # as frameworks and gateways write a name
_ON_BEDROCK = re.compile(r"(?:[a-z-]+\.)+[a-z]")  # such as us.anthropic.claude-sonnet-4-6
_LOCAL_SERVERS = ("ollama", "ollama_chat", "lm_studio", "hosted_vllm", "llamafile")
_LOCAL_TAG = re.compile(r":(?:latest|[\dx.]+b\b)")  # Ollama's, as in deepseek-r1:8b


class Cost(NamedTuple):
    """US dollars, for each kind of token in a `Usage`."""

    uncached: float = 0.0
    read: float = 0.0
    written: float = 0.0
    written_1h: float = 0.0
    output: float = 0.0

    @property
    def total(self) -> float:
        return sum(self)


@dataclass(frozen=True)
class Model:
    name: str  # the catalogue's
    provider: str
    window: int | None  # tokens; the catalogue lacks it for some models
    tokenizer: Literal["o200k_base", "cl100k_base"]
    cache_seconds: int  # unless a request's markers say otherwise
    _entry: "ModelInfo" = field(repr=False, compare=False)

    def prices(self, at: float, input_tokens: int = 0) -> Cost:
        """Of one token of each kind, at that time. Some models charge more in a large request."""
        listed = self._entry.get_prices(datetime.fromtimestamp(at, UTC))

        def of(kind: str, otherwise: float) -> float:
            if (price := getattr(listed, f"{kind}_mtok")) is None:
                return otherwise
            passed = [t.price for t in getattr(price, "tiers", ()) if input_tokens > t.start]
            return float(passed[-1] if passed else getattr(price, "base", price)) / _MILLION

        uncached = of("input", 0.0)
        written = of("cache_write", uncached)
        read, written_1h = of("cache_read", uncached), of("cache_write_1h", written)
        return Cost(uncached, read, written, written_1h, of("output", 0.0))

    def cost(self, usage: Usage, at: float) -> Cost:
        prices = self.prices(at, usage.input)
        return Cost(*(tokens * price for tokens, price in zip(usage, prices, strict=True)))


def _readings(name: str) -> Iterator[tuple[str | None, str]]:
    """Each provider and model that a name may stand for, the likeliest first."""
    if _ON_BEDROCK.match(name):
        yield "aws", name
    if not (split := _PROVIDER_FIRST.fullmatch(name)):
        yield None, name
    elif split[1] not in _LOCAL_SERVERS:
        yield split[1], split[2]
        yield "openrouter", name
        yield from _readings(split[2])
        yield None, name


def _look_up(provider: str | None, model: str) -> tuple["Provider", "ModelInfo"]:
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().find_provider_model(model, None, provider, None)


@lru_cache(_REMEMBERED)
def find_model(name: str | None) -> Model | None:
    """None for a name that the catalogue lacks, and for a model on the user's own machine."""
    if not name or _LOCAL_TAG.search(name := name.lower()):
        return None
    for provider, model in _readings(name):
        with suppress(LookupError):
            maker, entry = _look_up(provider, model)
            is_older = _OLDER_TOKENIZER.match(entry.id.rpartition("/")[2])
            tokenizer: Literal["o200k_base", "cl100k_base"]
            tokenizer = "cl100k_base" if is_older else "o200k_base"
            window = entry.context_window or _window_at_a_gateway(maker.id, entry.id)
            return Model(entry.id, maker.id, window, tokenizer, _cache_seconds(entry), entry)
    return None


def _window_at_a_gateway(maker: str, model: str) -> int | None:
    """The catalogue has it there for some models, such as Gemini 2.5 Pro, and not at the maker."""
    with suppress(LookupError):
        return _look_up("openrouter", f"{maker}/{model}")[1].context_window
    return None


def _cache_seconds(entry: "ModelInfo") -> int:
    if family_named(entry.id) in (CLAUDE, CLAUDE_4):
        return SHORT_LIFE_SECONDS
    charges_writes = entry.get_prices(datetime.max.replace(tzinfo=UTC)).cache_write_mtok
    is_openais = "gpt-" in entry.id and charges_writes
    return _OPENAI_PAID_LIFE_SECONDS if is_openais else _UNKNOWN_LIFE_SECONDS


def price(usage: Usage, model: str | None, at: float) -> Cost | None:
    """What a request cost at the list prices of its time. None if the model is not known."""
    known = find_model(model)
    return known.cost(usage, at) if known else None
