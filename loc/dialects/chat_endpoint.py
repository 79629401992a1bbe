"""The request and the response of Chat Completions, for the proxy."""

from collections.abc import Mapping
from typing import ClassVar

from library_of_context.dialects.blocks import inner
from library_of_context.dialects.exchange import Endpoint, Reply, RouteKind
from library_of_context.model.plain import Json


class Completions(Endpoint):
    upstream = "openai"
    # Azure puts a deployment or a version ahead of OpenAI's paths.
    routes: ClassVar[Mapping[RouteKind, str]] = {"turn": "(?:.+/)?chat/completions"}

    def recognises(self, path: str, headers: Mapping[str, str]) -> bool:
        return path.startswith("chat/completions")

    def tools(self, body: Json) -> object:
        return body.get("tools") or body.get("functions") or []

    def reply_schema(self, body: Json) -> object:
        return inner(body, "response_format", "json_schema")

    def reply(self, events: list[Json]) -> Reply:
        message: Json = {"role": "assistant", "content": ""}
        calls: dict[int, Json] = {}
        choices = [c for event in events for c in event.get("choices") or () if not c.get("index")]
        for delta in (choice.get("delta") or {} for choice in choices):
            for key in "content", "refusal":
                if delta.get(key):
                    message[key] = message.get(key, "") + delta[key]
            for piece in delta.get("tool_calls") or ():
                kind = "custom" if piece.get("custom") else "function"
                call = calls.setdefault(piece["index"], {"id": "", "type": kind, kind: {}})
                call["id"] = piece.get("id") or call["id"]
                for key, text in (piece.get(kind) or {}).items():
                    call[kind][key] = call[kind].get(key, "") + (text or "")
        if calls:
            message["tool_calls"] = [*calls.values()]
        usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
        finished = any(choice.get("finish_reason") for choice in choices)
        return Reply([choices[-1].get("message") or message] if finished else [], usage)
