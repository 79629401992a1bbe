"""What providers refuse, written from their rules and with none of the product's code."""

import base64
import hashlib
import json
import struct

from library_of_context.tokenizers import _load

THINKING = ("thinking", "redacted_thinking")
_UNREAD = {
    *("type", "role", "signature", "cache_control", "source", "image_url", "encrypted_content"),
    *("thoughtSignature", "inlineData", "cachePoint", "redactedContent", "prompt_cache_breakpoint"),
}
STALE_THINKING = (
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
)
GEMINI_SIGNATURE = b"signed \xfb\xff"  # its base64 differs between the two alphabets
_UNSIGNED = "skip_thought_signature_validator"
_ANSWERED_BY_CLIENT = (
    *("function_call", "custom_tool_call", "apply_patch_call", "shell_call", "local_shell_call"),
    "computer_call",
)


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
    tools = [tool for tool in tools or () if not tool.get("defer_loading")]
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
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _unmarked(items):
    return [
        {key: value for key, value in item.items() if key != "cache_control"}
        for item in items
        if item.get("type") not in THINKING and not item.keys() & {"cachePoint", "reasoningContent"}
    ]


def signature(thinking, earlier, system=None, tools=None):
    """It covers the thinking and all that came before, but for other thinking and markers."""
    before = [[m["role"], _unmarked(blocks(m))] for m in earlier]
    system = _unmarked(blocks({"content": system})) if system else []
    signed = json.dumps([thinking, before, system, _unmarked(tools or [])], sort_keys=True)
    return hashlib.sha256(signed.encode()).hexdigest()


def check_citations(messages):
    """Sources are numbered along the request, each kind apart."""
    shown = {"document": [], "search_result": []}
    for block in (block for message in messages for block in blocks(message)):
        for each in blocks(block) if block["type"] == "tool_result" else [block]:
            shown.get(each["type"], []).append(each)
        for citation in block.get("citations") or () if block["type"] == "text" else ():
            kind = "document" if "document_index" in citation else "search_result"
            require(citation[f"{kind}_index"] < len(shown[kind]), f"Invalid {kind} index")
            source = shown[kind][citation[f"{kind}_index"]]
            if citation["type"] == "char_location":
                start, end = citation["start_char_index"], citation["end_char_index"]
                there = source["source"]["data"][start:end]
            elif citation["type"] == "search_result_location":
                there = source["content"][citation["start_block_index"]]["text"]
            else:
                there = source.get("title") == citation["document_title"] and citation["cited_text"]
            require(there == citation["cited_text"], "a citation of what its source does not say")


MANY_IMAGES = "image dimensions exceed max allowed size for many-image requests: 2000 pixels"


def longest_side(image):
    """Of a PNG in the request; 0 for any other image."""
    start = base64.b64decode(image.get("source", {}).get("data", "")[:32])
    return max(struct.unpack(">16xII", start)) if start.startswith(b"\x89PNG") else 0


def check_anthropic(messages, system=None, tools=None, signed=True):
    require(messages, "no messages")
    every = [block for message in messages for block in blocks(message)]
    is_summary = every and every[0]["type"] == "compaction"
    require(messages[0]["role"] == "user" or is_summary, "does not start with the user")
    signed_summaries = [b for b in every[1:] if b["type"] == "compaction" and b.get("signature")]
    require(not signed_summaries, "compaction_block_misplaced")
    require(messages[-1]["role"] != "assistant", "ends with the assistant")
    waiting, running, programs, markers, images = set(), set(), set(), 0, []
    for index, message in enumerate(messages):
        require(message["role"] in ("user", "assistant", "system"), "unknown role")
        require(
            message["role"] != "system" or messages[index - 1]["role"] == "user", "stray system"
        )
        following = messages[index + 1]["role"] if index + 1 < len(messages) else "assistant"
        require(message["role"] != "system" or following == "assistant", "stray system")
        content = blocks(message)
        require(content or message.get("output_config"), "an empty message")
        results = [block for block in content if block["type"] == "tool_result"]
        require(content[: len(results)] == results, "text before a result")
        answered = [r["tool_use_id"] for r in results if r["tool_use_id"] not in running]
        require(sorted(answered) == sorted(waiting), "unpaired calls")
        running -= {r["tool_use_id"] for r in results}
        running |= {r["tool_use_id"] for r in results if r.get("status") == "running"}
        programs |= {block["id"] for block in content if block["type"] == "server_tool_use"}
        waiting = {block["id"] for block in content if block["type"] == "tool_use"}
        for block in content:
            require(block["type"] != "text" or block["text"].strip(), "an empty text block")
            require(block["type"] != "tool_use" or isinstance(block["input"], dict), "bad input")
            caller = (block.get("caller") or {}).get("tool_id")
            require(not caller or caller in programs, "a call without its caller")
            is_server_result = block["type"].endswith("_tool_result")
            require(not is_server_result or block["tool_use_id"] in programs, "a server's result")
            inside = blocks(block) if block["type"] == "tool_result" else [block]
            images += [each for each in inside if each["type"] == "image"]
            markers += "cache_control" in block
            require(
                block["type"] not in THINKING or "cache_control" not in block, "marked thinking"
            )
            if block["type"] == "thinking" and signed:
                wanted = signature(block["thinking"], messages[:index], system, tools)
                require(block["signature"] == wanted, STALE_THINKING)
    require(not waiting, "a call without its result")
    require(len(images) <= 100, "too many images")
    require(len(images) <= 20 or max(map(longest_side, images)) <= 2000, MANY_IMAGES)
    toolsets = {b["id"]: b.get("toolset_name") for b in every if b["type"] == "tool_use"}
    for result in (block for block in every if block["type"] == "tool_result"):
        require(result.get("toolset_name") == toolsets[result["tool_use_id"]], "toolset_name")
    check_citations(messages)
    outside = [*(system if isinstance(system, list) else []), *(tools or [])]
    lives = [b["cache_control"].get("ttl", "5m") for b in every if "cache_control" in b]
    require(lives == sorted(lives), "a ttl='1h' cache_control block must not come after ttl='5m'")
    require(markers + sum("cache_control" in item for item in outside) <= 4, "too many markers")


def check_responses(items, system=None, tools=None):
    """An item whose id ends in `_r<n>` was produced after the reasoning item `rs_<n>`."""
    require(items, "no input")
    waiting, may_wait, reasoning, programs = set(), set(), set(), set()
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
        programs |= {item["call_id"]} if kind == "program" else set()
        caller = (item.get("caller") or {}).get("caller_id")
        require(not caller or caller in programs, "a call without its caller")
        if kind in _ANSWERED_BY_CLIENT:
            waiting.add(item["call_id"])
            may_wait |= {item["call_id"]} if item.get("async") else set()
            require(
                kind != "function_call" or isinstance(json.loads(item["arguments"]), dict),
                "bad arguments",
            )
        elif kind.removesuffix("_output") in _ANSWERED_BY_CLIENT and item.get("call_id"):
            require(item["call_id"] in waiting, "an output without its call")
            waiting.remove(item["call_id"])
        elif kind == "message":
            require(item["role"] in ("system", "developer", "user", "assistant"), "unknown role")
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            listed = item["content"] if isinstance(item["content"], list) else []
            require(
                all(block["type"] not in (wrong, "text") for block in listed), "wrong text type"
            )
    require(waiting <= may_wait, "a call without its output")


def _is_signed(part):
    given = part.get("thoughtSignature", "")
    if isinstance(given, bytes):
        given = base64.urlsafe_b64encode(given).decode()
    return given == _UNSIGNED or base64.urlsafe_b64decode(given) == GEMINI_SIGNATURE


def check_gemini(contents, system=None, tools=None):
    require(contents, "no contents")
    waiting, unsigned, previous = [], False, None
    for content in contents:
        role, parts = content.get("role", "user"), content["parts"]
        require(role in ("user", "model") and parts, "an unknown role, or no parts")
        require(all(part.get("text") != "" or _is_signed(part) for part in parts), "empty text")
        calls = [part for part in parts if "functionCall" in part]
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        require(sorted(a["name"] for a in answers) == sorted(waiting), "unpaired calls")
        require(all(isinstance(a["response"], dict) for a in answers), "bad response")
        require(all(isinstance(c["functionCall"].get("args", {}), dict) for c in calls), "bad args")
        require(not calls or previous == "user", "a call that follows no user turn")
        if role == "user" and not answers:  # only the current turn's signatures are checked
            unsigned = False
        unsigned |= bool(calls) and not _is_signed(calls[0])
        waiting, previous = [part["functionCall"]["name"] for part in calls], role
    require(not waiting, "a call without its result")
    require(not unsigned, "a call without its thought signature")


def check_bedrock(messages, system=None, tools=None, signed=True):
    require(messages and messages[0]["role"] == "user", "does not start with the user")
    waiting, kinds = [], []
    for index, message in enumerate(messages):
        content = message["content"]
        require(content and all(len(block) == 1 for block in content), "empty or mixed blocks")
        results = [block["toolResult"] for block in content if "toolResult" in block]
        require(sorted(r["toolUseId"] for r in results) == sorted(waiting), "unpaired calls")
        require(all(r["content"] for r in results), "an empty result")
        inside = [*content, *(block for result in results for block in result["content"])]
        require(all(block.get("text", "x").strip() for block in inside), "blank text")
        calls = [block["toolUse"] for block in content if "toolUse" in block]
        require(all(isinstance(call["input"], dict) for call in calls), "bad input")
        waiting, own = [call["toolUseId"] for call in calls], [next(iter(b)) for b in content]
        for before, kind in zip(["start", *own], own, strict=False):
            misplaced = kind == "cachePoint" and before in ("start", "document", "video")
            require(not misplaced, "a misplaced cache point")
        require("document" not in own or "text" in own, "a document with no text")
        kinds += [next(iter(block)) for block in inside]
        for block in content:
            if signed and (thought := block.get("reasoningContent", {}).get("reasoningText")):
                wanted = signature(thought["text"], messages[:index], system, tools)
                require(thought["signature"] == wanted, "reasoning whose prefix has changed")
    require(not waiting, "a call without its result")
    outside = [*(system if isinstance(system, list) else []), *(tools or [])]
    points = kinds.count("cachePoint") + sum("cachePoint" in block for block in outside)
    require(points <= 4, "too many cache points")
    require(kinds.count("image") <= 20 and kinds.count("document") <= 5, "too much media")


CHECKS = {
    "openai": check_openai,
    "anthropic": check_anthropic,
    "responses": check_responses,
    "gemini": check_gemini,
    "bedrock": check_bedrock,
}


def accept(prompt, dialect, tools=None, **options):
    """Fail unless a provider would take this prompt, and it is within its budget."""
    CHECKS[dialect](prompt.messages, prompt.system, tools, **options)
    check_size(prompt, tools)


def check_size(prompt, tools=None):
    real = size(prompt.messages, prompt.system, tools)
    require(real <= prompt.token_count <= prompt.token_budget, f"{real}, {prompt.token_count}")
