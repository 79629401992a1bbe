"""Read the model's reply and its usage out of a provider's response as it is relayed."""

import json
import re
from typing import Any

from library_of_context.core.plain import Json

_DATA = re.compile(rb"^data: ?(.*)$", re.MULTILINE)
_MOST_BYTES = 32 * 2**20
_OWN_ITEMS = ("message", "reasoning", "function_call", "custom_tool_call")
Reply = tuple[list[Json], Json | None]


def _chat(events: list[Json]) -> Reply:
    message: Json = {"role": "assistant", "content": ""}
    calls: dict[int, Json] = {}
    choices = [c for event in events for c in event.get("choices") or () if not c.get("index")]
    for delta in (choice.get("delta") or {} for choice in choices):
        message["content"] += delta.get("content") or ""
        for piece in delta.get("tool_calls") or ():
            empty = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            call = calls.setdefault(piece["index"], empty)
            call["id"] = piece.get("id") or call["id"]
            for key in "name", "arguments":
                call["function"][key] += (piece.get("function") or {}).get(key) or ""
    message = choices[-1].get("message") or message | (
        {"tool_calls": [*calls.values()]} if calls else {}
    )
    usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
    return [message] if any(choice.get("finish_reason") for choice in choices) else [], usage


def _responses(events: list[Json]) -> Reply:
    response = events[-1].get("response", events[-1])
    if response.get("status", "completed") != "completed" or "id" not in response:
        return [], None
    items = response.get("output") or [
        e["item"] for e in events if e.get("type") == "response.output_item.done"
    ]
    # What a built-in tool read is billed as input, though it was never in our request.
    return items, response.get("usage") if all(
        item["type"] in _OWN_ITEMS for item in items
    ) else None


def _anthropic(events: list[Json]) -> Reply:
    message = events[0].get("message", events[0])
    blocks, usage = dict(enumerate(message["content"])), message.get("usage") or {}
    arguments: dict[int, str] = {}
    for event in events[1:]:
        index, delta = event.get("index", 0), event.get("delta", {})
        usage |= {key: value for key, value in (event.get("usage") or {}).items() if value}
        if event["type"] == "content_block_start":
            blocks[index] = event["content_block"]
        elif event["type"] == "content_block_delta":
            arguments[index] = arguments.get(index, "") + delta.get("partial_json", "")
            for key in {"text", "thinking", "signature"} & delta.keys():
                blocks[index][key] = blocks[index].get(key, "") + delta[key]
    for index, text in arguments.items():
        blocks[index] |= {"input": json.loads(text)} if text else {}
    finished = events[-1]["type"] in ("message", "message_stop")
    return [{"role": "assistant", "content": [*blocks.values()]}] if finished else [], usage


_READERS = {"openai": _chat, "responses": _responses, "anthropic": _anthropic}


class Tap:
    def __init__(self, dialect: str, *, streamed: bool) -> None:
        self._read, self._streamed, self._data = _READERS[dialect], streamed, bytearray()

    def feed(self, chunk: bytes) -> None:
        if len(self._data) < _MOST_BYTES:
            self._data += chunk

    def reply(self) -> Reply:
        """Nothing, for a response that broke off or that we cannot read. Nothing is lost by that:
        the host's next request holds the reply too.
        """
        texts: list[Any] = _DATA.findall(self._data) if self._streamed else [self._data]
        try:
            return self._read([json.loads(text) for text in texts if text.strip() != b"[DONE]"])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return [], None
