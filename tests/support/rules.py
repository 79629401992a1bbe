"""What providers refuse, written from their rules and with none of the product's code."""

import hashlib
import json

from library_of_context.search.tokenizers import _load

THINKING = ("thinking", "redacted_thinking")
_UNREAD = {"type", "role", "signature", "cache_control", "source", "image_url", "encrypted_content"}


class RefusedError(AssertionError):
    pass


def require(condition, why):
    if not condition:
        raise RefusedError(why)


def tokens(text):
    """tiktoken itself; only the loading of its vocabulary is the product's."""
    return len(_load("o200k_base")(text))


def strings(value):
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in _UNREAD]
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


def text_of(value):
    return "\n".join(strings(value))


def size(messages, system=None, tools=None):
    """OpenAI's recipe: three tokens a message, one for its role, and three for the reply."""
    apart = [{"content": system}] if system else []
    total = 3 + sum(4 + tokens(text_of(message)) for message in [*apart, *messages])
    return total + (tokens(json.dumps(tools, ensure_ascii=False)) if tools else 0)


def check_openai(messages, system=None, tools=None):
    require(messages, "no messages")
    waiting = set()
    for message in messages:
        role = message["role"]
        require(role in ("system", "developer", "user", "assistant", "tool"), "unknown role")
        if role == "tool":
            require(message.get("tool_call_id") in waiting, "a result without its call")
            require(message.get("content") is not None, "a result without content")
            waiting.remove(message["tool_call_id"])
            continue
        require(not waiting, "a call without its result")
        require(message.get("tool_calls") != [], "empty tool_calls")
        waiting = {call["id"] for call in message.get("tool_calls") or ()}
        require(waiting or message.get("content"), "an empty message")
        for call in message.get("tool_calls") or ():
            require(isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments")
    require(not waiting, "a call without its result")


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _unmarked(items):
    return [
        {key: value for key, value in item.items() if key != "cache_control"}
        for item in items
        if item.get("type") not in THINKING
    ]


def signature(thinking, earlier, system=None, tools=None):
    """It covers the thinking and all that came before, but for other thinking and markers."""
    before = [[m["role"], _unmarked(blocks(m))] for m in earlier]
    system = _unmarked(blocks({"content": system})) if system else []
    signed = json.dumps([thinking, before, system, _unmarked(tools or [])], sort_keys=True)
    return hashlib.sha256(signed.encode()).hexdigest()


def check_anthropic(messages, system=None, tools=None, signed=True):
    require(messages and messages[0]["role"] == "user", "does not start with the user")
    require(messages[-1]["role"] != "assistant", "ends with the assistant")
    waiting, markers = set(), 0
    for index, message in enumerate(messages):
        require(message["role"] in ("user", "assistant", "system"), "unknown role")
        require(
            message["role"] != "system" or messages[index - 1]["role"] == "user", "stray system"
        )
        content = blocks(message)
        require(content or message.get("output_config"), "an empty message")
        results = [block for block in content if block["type"] == "tool_result"]
        require(content[: len(results)] == results, "text before a result")
        require(sorted(r["tool_use_id"] for r in results) == sorted(waiting), "unpaired calls")
        waiting = {block["id"] for block in content if block["type"] == "tool_use"}
        for block in content:
            require(block["type"] != "text" or block["text"].strip(), "an empty text block")
            require(block["type"] != "tool_use" or isinstance(block["input"], dict), "bad input")
            markers += "cache_control" in block
            require(
                block["type"] not in THINKING or "cache_control" not in block, "marked thinking"
            )
            if block["type"] == "thinking" and signed:
                wanted = signature(block["thinking"], messages[:index], system, tools)
                require(block["signature"] == wanted, "thinking whose text or prefix has changed")
    require(not waiting, "a call without its result")
    outside = [*(system if isinstance(system, list) else []), *(tools or [])]
    require(markers + sum("cache_control" in item for item in outside) <= 4, "too many markers")


def check_responses(items, system=None, tools=None):
    """An item whose id ends in `_r<n>` was produced after the reasoning item `rs_<n>`."""
    require(items, "no input")
    waiting, reasoning = set(), set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            require(item.get("encrypted_content"), "reasoning that the provider cannot find")
            produced = following.get("role") == "assistant" or following.get("type", "").endswith(
                "_call"
            )
            require(produced, "reasoning without the item that followed it")
            reasoning.add(item.get("id"))
        elif "_r" in (item.get("id") or ""):
            needed = f"rs_{item['id'].rpartition('_r')[2]}"
            require(needed in reasoning, "an item that kept its id and lost its reasoning")
        if kind in ("function_call", "custom_tool_call"):
            waiting.add(item["call_id"])
            require(
                kind != "function_call" or isinstance(json.loads(item["arguments"]), dict),
                "bad arguments",
            )
        elif kind.endswith("_call_output"):
            require(item["call_id"] in waiting, "an output without its call")
            waiting.remove(item["call_id"])
        elif kind == "message":
            require(item["role"] in ("system", "developer", "user", "assistant"), "unknown role")
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            listed = item["content"] if isinstance(item["content"], list) else []
            require(
                all(block["type"] not in (wrong, "text") for block in listed), "wrong text type"
            )
    require(not waiting, "a call without its output")


CHECKS = {"openai": check_openai, "anthropic": check_anthropic, "responses": check_responses}


def accept(prompt, dialect, tools=None, **options):
    """Fail unless a provider would take this prompt, and it is within its budget."""
    CHECKS[dialect](prompt.messages, prompt.system, tools, **options)
    real = size(prompt.messages, prompt.system, tools)
    require(real <= prompt.token_count <= prompt.token_budget, f"{real}, {prompt.token_count}")
