"""The request and the response of Chat Completions, for the proxy."""

from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar

from library_of_context.dialects.blocks import inner
from library_of_context.dialects.exchange import Endpoint, Reply, RouteKind
from library_of_context.model.plain import Json


def _joined(pieces: list[Json], field: str) -> str:
    return "".join(piece.get(field) or "" for piece in pieces)


def _call(pieces: list[Json]) -> Json:
    """A tool call, from the pieces in which it was streamed."""
    kind = "custom" if pieces[0].get("custom") else "function"
    call_id = next((piece["id"] for piece in reversed(pieces) if piece.get("id")), "")
    details = [piece.get(kind) or {} for piece in pieces]
    fields = ("name", "input" if kind == "custom" else "arguments")
    return {"id": call_id, "type": kind, kind: {field: _joined(details, field) for field in fields}}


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
        choices = [c for event in events for c in event.get("choices") or () if not c.get("index")]
        deltas = [choice.get("delta") or {} for choice in choices]
        message: Json = {"role": "assistant", "content": _joined(deltas, "content")}
        if refusal := _joined(deltas, "refusal"):
            message["refusal"] = refusal
        calls: dict[int, list[Json]] = defaultdict(list)
        for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
            calls[piece["index"]].append(piece)
        if calls:
            message["tool_calls"] = [_call(pieces) for pieces in calls.values()]
        usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
        finished = any(choice.get("finish_reason") for choice in choices)
        return Reply([choices[-1].get("message") or message] if finished else [], usage)
