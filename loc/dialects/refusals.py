"""Tell from a provider's error whether another layout of the request could be accepted.

One reader serves every format, since gateways pass a provider's words on inside their own errors.
"""

import re
from typing import Literal, NamedTuple

from library_of_context.model.limits import MIN_TOKEN_BUDGET


class Overflow(NamedTuple):
    """The request has too many tokens. Either number is 0 if it was not given."""

    tokens: int
    limit: int  # the window, less what the request set aside for the reply


# What the pager can do about a refusal: drop all reasoning so far, or lay the request out plainly.
Mend = Literal["reasoning", "layout"]
Refusal = Overflow | Mend | Literal["bytes"]

STATUSES = (400, 413, 422, 500)  # llama.cpp reports what its chat template refuses as a 500
_TOO_LARGE_STATUS = 413
_READ_CHARS = 4000  # the reason comes first, and some servers go on to quote the request


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"(?:prompt|input) (?:is )?too long|prompt_too_long",  # Anthropic, Bedrock, Ollama
    r"exceed context limit",  # Anthropic
    r"context_length_exceeded|exceeds the context window",  # OpenAI
    r"maximum (?:context|model) length|model's context length",  # also OpenRouter, vLLM, Mistral
    r"maximum prompt length",  # xAI
    r"exceed_context_size|available context size",  # llama.cpp
    r"input token count",  # Gemini
    r"reduce the length of the messages",  # Groq
    r"maximum allowed input length",  # OpenRouter
    r"context window exceeded",  # LiteLLM
    r"greater than the context length",  # LM Studio
    r"exceeded model token limit",  # Kimi
    r"range of input length should be",  # Qwen
)
_WINDOW = _any_of(
    r"(?:context|prompt|model|allowed input) length (?:is only |is |of |\()(\d+)",
    r"(?:context size|tokens allowed|configured limit of|supports up to) \(?(\d+)",
    r"(\d+) maximum",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"n_ctx\W+(\d+)",
    r"(?:model token limit:|input length should be \[1,) (\d+)",
)
_FOR_REPLY = _any_of(
    r"(\d+) (?:in|for) the (?:completion|output)",
    r"requested (\d+) output tokens",
    r"context limit: \d+ \+ (\d+)",
    r"is too large: (\d+)",
)
_WITH_REPLY = _any_of(r"requested (?:about )?(\d+) tokens")
# vLLM's "at least" is no count: it stops counting one token past the window.
_COUNTED = _any_of(
    r"(?:too long:|context limit:|resulted in|token count is) (\d+)",
    r"(?:has|contains|passed) (\d+) (?:input )?tokens",
    r"(?:request|input|prompt|token count|length) \((?:length )?(\d+)(?=.*(?:exceeds|longer))",
    r"n_prompt_tokens\W+(\d+)",
    r"input length (\d+) exceeds",
)
_TOO_LARGE = _any_of(
    r"request_too_large|payload size exceeds",
    r"many-image requests",  # Claude's, for a large image that was given by URL or id
)
_REASONING = _any_of(
    r"invalid \W?signature\W? in \W?thinking|bound to a different conversation",
    r"thinking\W? blocks in the latest assistant message cannot be modified",
    r"invalid_encrypted_content|without its required (?:\W+reasoning|following item)",
)
_LAYOUT = _any_of(
    r"roles must alternate|unexpected role|must (?:use the|start with a) \W*user",
    r"ids were found without|unexpected \W?tool_use_id|no tool (?:call|output) found",
    r"must be (?:followed by|a response to) .{0,40}tool",
    r"function (?:call|response) turn comes immediately after",
    r"compaction_block_misplaced|invalid (?:document|search.result) index|citation index",
    r"cache_control block must not come after|must be passed back to the API",
)


def _overflow(error: str) -> Overflow | None:
    def number(pattern: re.Pattern[str]) -> int:
        found = pattern.search(error)
        return int(next(filter(None, found.groups()))) if found else 0

    window, for_reply = number(_WINDOW), number(_FOR_REPLY)
    if window and for_reply and window - for_reply < MIN_TOKEN_BUDGET:
        return None  # no cut makes room for such a reply
    tokens = max(0, number(_WITH_REPLY) - for_reply) or number(_COUNTED)
    return Overflow(tokens, max(0, window - for_reply))


def refusal_in(error: str, status: int = 0) -> Refusal | None:
    """None for any error that a new layout would not help."""
    error = error[:_READ_CHARS].replace("\\u003e", ">").replace("\\u0027", "'")
    if _TOO_LONG.search(error):
        return _overflow(re.sub(r"(?<=\d),(?=\d{3})", "", error))
    if status == _TOO_LARGE_STATUS or _TOO_LARGE.search(error):
        return "bytes"
    if _REASONING.search(error):
        return "reasoning"
    return "layout" if _LAYOUT.search(error) else None
