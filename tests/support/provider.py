"""A strict stand-in for the LLM providers, on loopback. It speaks every dialect."""

import asyncio
import json
import threading
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import dialogue, rules
from tests.support.cache import Cache, dollars
from tests.support.modes import MODES

ROUTES = {  # how a path ends
    "/chat/completions": "openai",
    "/responses": "responses",
    "/responses/compact": "responses",
    "/v1/messages": "anthropic",
    "/v1/messages/count_tokens": "anthropic",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
    "/converse": "bedrock",
}
MOST_BYTES = 32_000_000
CHARS_A_TOKEN = 4  # of a reply


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: dict
    dialect: str | None = None
    tokens: int = 0
    cached: int = 0  # of those, read from the cache
    written: int = 0
    written_1h: int = 0  # of those
    output: int = 0
    dollars: float = 0.0

    @property
    def messages(self):
        given = next(filter(None, map(self.body.get, ("messages", "input", "contents"))), None)
        return [dialogue.user(given)] if isinstance(given, str) else given

    @property
    def system(self):
        names = "system", "instructions", "systemInstruction"
        return next(filter(None, map(self.body.get, names)), None)

    @property
    def tools(self):
        return self.body.get("toolConfig", {}).get("tools") or self.body.get("tools")


@dataclass
class Says:
    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    items: list | None = None  # the reply in the dialect's own form, in place of the above


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _openai_details(seen):
    return {"cached_tokens": seen.cached, "cache_write_tokens": seen.written}


def _chat(items, seen):
    (message,) = items
    finish = "tool_calls" if "tool_calls" in message else "stop"
    head = {"id": "chat1", "created": 1, "model": "stand-in"}
    usage = {"prompt_tokens": seen.tokens, "completion_tokens": seen.output}
    usage["total_tokens"] = seen.tokens + seen.output
    usage["prompt_tokens_details"] = _openai_details(seen)
    deltas = [
        {"role": "assistant"},
        *({"content": half} for half in _halves(message["content"] or "") if half),
    ]
    deltas += ({key: value} for key, value in message.items() if key.startswith("reasoning"))
    for index, call in enumerate(message.get("tool_calls", ())):
        first, second = _halves(call["function"]["arguments"])
        deltas.append(
            {
                "tool_calls": [
                    {**call, "index": index, "function": {**call["function"], "arguments": first}}
                ]
            }
        )
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": second}}]})
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    choices.append([{"index": 0, "delta": {}, "finish_reason": finish}])
    events = [{**head, "object": "chat.completion.chunk", "choices": some} for some in choices]
    events[-1]["usage"] = usage
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [
        *events,
        "[DONE]",
    ]


def _responses(items, seen):
    usage = {
        "input_tokens": seen.tokens,
        "output_tokens": seen.output,
        "total_tokens": seen.tokens + seen.output,
        "input_tokens_details": _openai_details(seen),
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": "resp1", "object": "response", "created_at": 1, "model": "stand-in"}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}
    ]
    for index, item in enumerate(items):
        events += [
            {"type": f"response.output_item.{s}", "output_index": index, "item": item}
            for s in ("added", "done")
        ]
    events.append({"type": "response.completed", "response": whole})
    return whole, [{**event, "sequence_number": n} for n, event in enumerate(events)]


def _anthropic(items, seen):
    content = items[0]["content"]
    stop = "tool_use" if content and content[-1]["type"] == "tool_use" else "end_turn"
    stop = stop if content else "max_tokens"
    head = {
        "id": f"msg_{uuid.uuid4().hex}",  # Claude Code joins replies that share one
        "type": "message",
        "role": "assistant",
        "model": "stand-in",
        "stop_sequence": None,
    }
    head["usage"] = {
        "input_tokens": seen.tokens - seen.cached - seen.written,
        "cache_read_input_tokens": seen.cached,
        "cache_creation_input_tokens": seen.written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": seen.written - seen.written_1h,
            "ephemeral_1h_input_tokens": seen.written_1h,
        },
        "output_tokens": 1,  # so far
    }
    events = [
        {"type": "message_start", "message": {**head, "content": [], "stop_reason": None}},
        {"type": "ping"},
    ]
    for index, block in enumerate(content):
        if block["type"] == "tool_use":
            start = {**block, "input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": h}
                for h in _halves(json.dumps(block["input"]))
            ]
        elif block["type"] == "compaction" or "citations" in block:
            start, deltas = block, []
        else:
            key = block["type"]
            start = dict.fromkeys(block, "") | {"type": key}
            deltas = [{"type": f"{key}_delta", key: half} for half in _halves(block[key])]
            deltas += (
                [{"type": "signature_delta", "signature": block["signature"]}]
                if key == "thinking"
                else []
            )
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [
            {"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    events.append(
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop, "stop_sequence": None},
            "usage": {"output_tokens": seen.output},
        }
    )
    usage = head["usage"] | {"output_tokens": seen.output}
    whole = {**head, "content": content, "stop_reason": stop, "usage": usage}
    return whole, [*events, {"type": "message_stop"}]


def _gemini(items, seen):
    usage = {"promptTokenCount": seen.tokens, "cachedContentTokenCount": seen.cached}
    usage["candidatesTokenCount"] = seen.output
    pieces = [
        part | ({"text": half} if half else {})
        for part in items[0]["parts"]
        for half in (_halves(part["text"]) if "text" in part else [""])
    ]
    events = [{"candidates": [{"content": {"role": "model", "parts": [one]}}]} for one in pieces]
    events[-1]["candidates"][0]["finishReason"], events[-1]["usageMetadata"] = "STOP", usage
    candidate = {"content": items[0], "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}, events


def _compacted(seen):
    """OpenAI keeps the user's messages, and seals the rest."""
    kept = [{"type": "message", **item} for item in seen.messages if item.get("role") == "user"]
    output = [*kept, {"type": "compaction", "id": "cmp1", "encrypted_content": "sealed"}]
    return _responses(output, seen)[0] | {"object": "response.compaction"}


def _bedrock(items, seen):
    usage = {
        "inputTokens": seen.tokens - seen.cached - seen.written,
        "cacheReadInputTokens": seen.cached,
        "cacheWriteInputTokens": seen.written,
        "outputTokens": seen.output,
        "totalTokens": seen.tokens + seen.output,
    }
    stop = "tool_use" if "toolUse" in items[0]["content"][-1] else "end_turn"
    return {"output": {"message": items[0]}, "stopReason": stop, "usage": usage}, []


_SHAPES = {
    "openai": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
_TOO_LONG = {
    "openai": "This model's maximum context length is {window} tokens. However, your messages "
    "resulted in {tokens} tokens.",
    "responses": "Your input exceeds the context window of this model.",
    "anthropic": "prompt is too long: {tokens} tokens > {window} maximum",
    "gemini": "The input token count ({tokens}) exceeds the maximum number of tokens allowed "
    "({window}).",
    "bedrock": "Input is too long for requested model.",
}


def _check_refresh(body):
    """Each of these implies output."""
    wants_output = (
        body.get("stream")
        or body.get("compaction")
        or body.get("thinking", {}).get("type") == "enabled"
        or body.get("output_config", {}).get("format")
        or body.get("tool_choice", {}).get("type") in ("any", "tool")
    )
    rules.require(not wants_output, "max_tokens: 0 cannot go with these settings")


def _sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Provider:
    """`model(seen)` gives a Says, or an async aiohttp handler to answer in its own way.

    With a `mode`, it keeps to the rules of that server too.
    """

    def __init__(
        self, model=lambda seen: Says("Done."), *, window=None, rate=1.0, mode=None, tls=None
    ):
        self._tls = tls
        self.model, self.window, self.rate, self.mode = model, window, rate, mode
        self.seen, self.refusals, self.cache = [], [], Cache()
        self.most_bytes, self.too_long, self.stream_type = MOST_BYTES, None, "text/event-stream"

    @property
    def bill(self):
        """In US dollars."""
        return sum(seen.dollars for seen in self.seen)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**28)
        app.on_response_prepare.append(self._without_a_default_type)
        app.router.add_route("*", "/{rest:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)
        self._loop.run_until_complete(self._runner.setup())
        site = web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls)
        self._loop.run_until_complete(site.start())
        self.url = f"http{'s' * bool(self._tls)}://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(10)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(10)
        self._loop.close()

    async def _without_a_default_type(self, _, response):
        if response.headers.get("Content-Type") == "":
            del response.headers["Content-Type"]

    async def _handle(self, request):
        body = json.loads(await request.read() or "{}")
        dialect = next((ROUTES[end] for end in ROUTES if request.path.endswith(end)), None)
        seen = Seen(request.method, request.raw_path, dict(request.headers), body, dialect)
        self.seen.append(seen)
        if not (seen.dialect and seen.messages):
            return web.json_response({"data": [], "input_tokens": 1}, headers={"X-Side": "yes"})
        if request.content_length > self.most_bytes:
            self.refusals.append("request_too_large")
            return web.json_response({"error": {"type": "request_too_large"}}, status=413)
        asked, mode = (seen.messages, seen.system, seen.tools), self.mode or dialect
        seen.tokens = int(self.rate * rules.size(*asked))
        try:
            asks_summary = [dialogue.user("Sum up.")] * ("compaction" in body)
            MODES[mode].check([*seen.messages, *asks_summary], *asked[1:])
            if request.path.endswith("count_tokens"):
                return web.json_response({"input_tokens": seen.tokens})
            too_long = self.too_long or _TOO_LONG[dialect]
            too_long = too_long.format(tokens=seen.tokens, window=self.window)
            rules.require(seen.tokens <= (self.window or seen.tokens), too_long)
            uses_tools = dialect == "bedrock" and "'toolUse'" in str(seen.messages)
            rules.require(seen.tools or not uses_tools, "tool blocks with no toolConfig")
            if body.get("max_tokens") == 0:
                _check_refresh(body)
        except rules.RefusedError as error:
            self.refusals.append(str(error))
            return web.json_response(
                {"error": {"type": "invalid_request_error", "message": str(error)}}, status=400
            )
        seen.cached, seen.written, seen.written_1h = self.cache.use(seen)
        seen.dollars = dollars(seen)
        if request.path.endswith("/compact"):
            return web.json_response(_compacted(seen))
        if body.get("max_tokens") == 0:
            return web.json_response(_anthropic([{"content": []}], seen)[0])
        if not isinstance(says := self.model(seen), Says):
            return await says(request)
        items = says.items or dialogue.reply(mode, says.text, says.calls, says.thinking, asked)
        seen.output = len(json.dumps(items)) // CHARS_A_TOKEN
        seen.dollars = dollars(seen)
        whole, events = _SHAPES[seen.dialect](items, seen)
        if request.path.endswith("streamGenerateContent"):
            if request.query.get("alt") != "sse":
                return web.json_response(events)
        elif not body.get("stream"):
            return web.json_response(whole)
        response = web.StreamResponse(headers={"Content-Type": self.stream_type})
        await response.prepare(request)
        for event in events:
            await response.write(_sse(event))
        return response
