"""The catalogue, and the reading of each provider's usage."""

from datetime import UTC, datetime

import pytest

from library_of_context.billing.catalogue import find_model, price
from library_of_context.dialects.usage import Usage, billed_usage

DAY = datetime(2026, 10, 1, tzinfo=UTC).timestamp()
CACHED = Usage(uncached=10, read=900, written=90, output=7)
LONG_LIVED = Usage(uncached=10, read=900, written=30, written_1h=60, output=7)
READ_ONLY = Usage(uncached=100, read=900, output=7)
ANTHROPIC = {
    "input_tokens": 10,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 90,
    "output_tokens": 7,
}
LIVES = {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 60}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 7}
WHOLE = {"input_tokens": 1000, "output_tokens": 7}
MESSAGE_PASS, COMPACTION = ANTHROPIC | {"type": "message"}, WHOLE | {"type": "compaction"}
BEDROCK = {
    "inputTokens": 10,
    "cacheReadInputTokens": 900,
    "cacheWriteInputTokens": 90,
    "outputTokens": 7,
}
GEMINI = {"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 3}


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        (ANTHROPIC, CACHED),
        (ANTHROPIC | {"cache_creation": LIVES}, LONG_LIVED),
        (ANTHROPIC | {"server_tool_use": {"web_search_requests": 1}}, CACHED),
        (ANTHROPIC | {"iterations": [MESSAGE_PASS]}, CACHED),
        (ANTHROPIC | {"iterations": [COMPACTION, MESSAGE_PASS]}, Usage(1010, 900, 90, 0, 14)),
        (CHAT | {"prompt_tokens_details": {"cached_tokens": 900}}, READ_ONLY),
        (CHAT | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 900}, READ_ONLY),
        (CHAT | {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}, CACHED),
        (
            WHOLE | {"input_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 90}},
            CACHED,
        ),
        (WHOLE | {"input_token_details": {"cache_read": 900, "cache_creation": 90}}, CACHED),
        (WHOLE | {"input_token_details": {"cache_read": 900, **LIVES}}, LONG_LIVED),
        (BEDROCK | {"cacheDetails": [{"ttl": "1h", "inputTokens": 60}]}, LONG_LIVED),
        (GEMINI | {"thoughtsTokenCount": 4}, READ_ONLY),
        ({"prompt_eval_count": 1000, "eval_count": 7}, Usage(uncached=1000, output=7)),
        ({"input_tokens": 1000}, None),
        ({"input_tokens": "many", "output_tokens": 7}, None),
        (1000, None),
    ],
)
def test_every_form_of_usage_is_read_with_no_token_counted_twice(reported, usage):
    assert billed_usage(reported) == usage


def test_each_kind_of_token_has_its_list_price():
    cost = price(Usage(*[10_000] * 5), "claude-haiku-4-5-20251001", DAY)
    assert cost == pytest.approx((0.01, 0.001, 0.0125, 0.02, 0.05))


def test_a_large_request_pays_the_higher_tier():
    small, large = (price(Usage(read=n), "claude-sonnet-4-5", DAY) for n in (200_000, 200_001))
    assert large.total == pytest.approx(2 * small.total, rel=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "claude-haiku-4-5",
        "Claude-Haiku-4-5@20251001",
        "anthropic:claude-haiku-4-5",
        "anthropic/claude-haiku-4.5",
        "openrouter/anthropic/claude-haiku-4.5",
        "us.anthropic.claude-haiku-4-5-20251001-v1:0",
        "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0",
    ],
)
def test_a_model_is_found_by_the_names_that_gateways_give_it(name):
    model = find_model(name)
    assert (model.window, model.cache_seconds) == (200_000, 300)


@pytest.mark.parametrize("name", [None, "", "our-own", "ollama/deepseek-r1", "deepseek-r1:8b"])
def test_an_unknown_or_local_model_has_no_price(name):
    assert price(CACHED, name, DAY) is None


def test_older_models_have_the_older_tokenizer():
    names = "gpt-4", "gpt-4-turbo", "gpt-4o", "gpt-4.1"
    assert [find_model(name).tokenizer[:2] for name in names] == ["cl", "cl", "o2", "o2"]
