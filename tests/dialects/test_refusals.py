"""The servers' own wordings, with small numbers."""

import json

import pytest

from library_of_context.dialects.refusals import refusal_in

LONGEST = "This model's maximum context length is 8000 tokens. However, "
TOO_LONG = {
    "Anthropic": ("prompt is too long: 9000 tokens > 8000 maximum", 9000, 8000),
    "Anthropic's reply": ("`max_tokens` exceed context limit: 7500 + 1000 > 8000, cut", 7500, 7000),
    "Bedrock": ("Input is too long for requested model.", 0, 0),
    "OpenAI": (LONGEST + "your messages resulted in 9000 tokens.", 9000, 8000),
    "Responses": ("Your input exceeds the context window of this model.", 0, 0),
    "llama.cpp": (
        "request (9000 tokens) exceeds the available context size (8000 tokens)",
        9000,
        8000,
    ),
    "xAI": (
        "This model's maximum prompt length is 8000 but the request contains 9000 tokens.",
        9000,
        8000,
    ),
    "Gemini": (
        "The input token count (9000) exceeds the maximum number of tokens allowed (8000).",
        9000,
        8000,
    ),
    "Gemini, no count": (
        "The input token count exceeds the maximum number of tokens allowed 8000.",
        0,
        8000,
    ),
    "vLLM": (
        LONGEST + "you requested 9500 tokens (9000 in the messages, 500 in the completion).",
        9000,
        7500,
    ),
    "vLLM, no count": (
        LONGEST + "you requested 500 output tokens and your prompt contains at least 7501 input "
        "tokens, for a total of at least 8001 tokens.",
        0,
        7500,
    ),
    "vLLM's reply": (
        "'max_tokens' is too large: 500. This model's maximum context length is 8000 tokens and "
        "your request has 7900 input tokens (500 > 8000 - 7900).",
        7900,
        7500,
    ),
    "vLLM's engine": (
        "The decoder prompt (length 9000) is longer than the maximum model length of 8000.",
        9000,
        8000,
    ),
    "OpenRouter": (
        "This endpoint's maximum context length is 8,000 tokens. However, you requested about "
        "9,500 tokens (8800 of text input, 200 of tool input, 500 in the output).",
        9000,
        7500,
    ),
    "vLLM, in characters": (
        LONGEST + "your prompt contains 90000 characters (more than 64000 characters, which is the "
        "upper bound for 8000 input tokens).",
        0,
        8000,
    ),
    "OpenRouter's input limit": (
        "Input length 9000 exceeds the maximum allowed input length of 8000 tokens.",
        9000,
        8000,
    ),
    "LiteLLM": (
        "litellm.ContextWindowExceededError: Context Window exceeded for given call.",
        0,
        0,
    ),
    "LM Studio": (
        "The number of tokens to keep from the initial prompt is greater than the context length",
        0,
        0,
    ),
    "Ollama": ("prompt too long; exceeded max context length by 1000 tokens", 0, 0),
    "Kimi": ("Your request exceeded model token limit: 8000 (requested: 9000)", 0, 8000),
    "Qwen": ("Range of input length should be [1, 8000]", 0, 8000),
    "Mistral": (
        "Prompt contains 9000 tokens, too large for model with 8000 maximum context length",
        9000,
        8000,
    ),
}


@pytest.mark.parametrize(("words", "tokens", "limit"), TOO_LONG.values(), ids=TOO_LONG)
def test_an_overflow_is_read_with_its_numbers_even_inside_a_gateways_error(words, tokens, limit):
    own = json.dumps({"error": {"code": 400, "message": words}}).replace(">", "\\u003e")
    assert refusal_in(own, 400) == (tokens, limit)
    assert refusal_in(json.dumps({"metadata": {"raw": json.dumps(words)}})) == (tokens, limit)


def test_llama_cpps_numbers_may_be_fields():
    error = {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8000}
    assert refusal_in(json.dumps({"error": error})) == (9000, 8000)


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        ("Request payload size exceeds the limit: 20971520 bytes.", "bytes"),
        ("dimensions exceed max allowed size for many-image requests: 2000 pixels", "bytes"),
        ("messages.1.content.0: Invalid `signature` in `thinking` block", "reasoning"),
        ("Item 'fc_1' was provided without its required 'reasoning' item: 'rs_1'.", "reasoning"),
        ("Unexpected role 'user' after role 'tool'", "layout"),
        ("`tool_use` ids were found without `tool_result` blocks immediately after", "layout"),
        (
            "max_tokens is too large: 70000. This model supports at most 16384 completion tokens",
            None,
        ),
        (
            LONGEST + "you requested 8000 output tokens and your prompt contains 9 input tokens",
            None,
        ),
        ("Incorrect API key provided.", None),
    ],
)
def test_other_refusals_are_told_apart(words, refusal):
    assert refusal_in(words, 400) == refusal
