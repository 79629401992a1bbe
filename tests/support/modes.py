"""Servers that speak a provider's format and bring rules of their own."""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

from tests.support import rules
from tests.support.rules import require

_UNSIGNED_FIELDS = ("reasoning", "reasoning_details", "id", "status")


def gateway_signature(earlier, system=None, tools=None):
    """Claude's signature as a gateway hands it on. It covers all but earlier reasoning."""
    said = [
        {key: value for key, value in item.items() if key not in _UNSIGNED_FIELDS}
        for item in earlier
        if item.get("type") != "reasoning"
    ]
    return hashlib.sha256(json.dumps([said, system, tools], sort_keys=True).encode()).hexdigest()


def _opens_with_the_user(items):
    turns = [item for item in items if item.get("role") not in ("system", "developer")]
    require(turns[0].get("role") == "user", "does not start with the user")


def check_claude_chat(messages, system=None, tools=None):
    rules.check_openai(messages)
    _opens_with_the_user(messages)
    for index, message in enumerate(messages):
        for detail in message.get("reasoning_details") or ():
            wanted = gateway_signature(messages[:index], system, tools)
            require(detail["signature"] == wanted, rules.STALE_THINKING)


def check_claude_responses(items, system=None, tools=None):
    rules.check_responses(items)
    _opens_with_the_user(items)
    for index, item in enumerate(items):
        if item.get("type") == "reasoning":
            wanted = gateway_signature(items[:index], system, tools)
            require(item["encrypted_content"] == wanted, rules.STALE_THINKING)


def is_user_turn(message):
    return message["role"] == "user" and rules.blocks(message)[0]["type"] != "tool_result"


def check_manual_thinking(messages, system=None, tools=None):
    """Anthropic would turn thinking off in silence. Only erasing the step is an excuse for that."""
    rules.check_anthropic(messages, system, tools, signed=False)
    asked = max(index for index, message in enumerate(messages) if is_user_turn(message))
    if (turn := messages[asked + 1 :]) and rules.blocks(turn[0])[-1].get("input") != {}:
        require(rules.blocks(turn[0])[0]["type"] == "thinking", "a turn opens with no thinking")


def check_template(messages, system=None, tools=None):
    """Mistral's: but for calls and their results, the user and the assistant take turns."""
    rules.check_openai(messages)
    turns = messages[messages[0]["role"] == "system" :]
    said = [m["role"] for m in turns if m["role"] != "tool" and not m.get("tool_calls")]
    require(
        all(role == ("user", "assistant")[index % 2] for index, role in enumerate(said)),
        "Conversation roles must alternate user/assistant/user/assistant/...",
    )


def check_deepseek(messages, system=None, tools=None):
    rules.check_openai(messages)
    require(
        all(m.get("reasoning_content") for m in messages if m["role"] == "assistant"),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )


class Mode(NamedTuple):
    dialect: str
    model: str | None
    check: Callable


MODES = {
    **{dialect: Mode(dialect, None, check) for dialect, check in rules.CHECKS.items()},
    "claude-chat": Mode("openai", "anthropic/claude-opus-5.5", check_claude_chat),
    "claude-responses": Mode("responses", "anthropic/claude-opus-5.5", check_claude_responses),
    "manual-thinking": Mode("anthropic", "claude-haiku-4-5", check_manual_thinking),
    "template": Mode("openai", "local", check_template),
    "deepseek": Mode("openai", "deepseek-v4-pro", check_deepseek),
}


def accept(prompt, mode, tools=None):
    """As `rules.accept`, for a mode."""
    MODES[mode].check(prompt.messages, prompt.system, tools)
    rules.check_size(prompt, tools)
