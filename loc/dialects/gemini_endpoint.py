"""The request and the response of Gemini's generateContent, for the proxy."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, ClassVar

from library_of_context.dialects.blocks import inner, objects
from library_of_context.dialects.exchange import Endpoint, Reply, RouteKind
from library_of_context.dialects.gemini_fields import both_spellings, spelled, value_of
from library_of_context.model.plain import Json

_SYSTEM = "systemInstruction"
_WHOLE_REQUEST = "generateContentRequest"  # countTokens takes this, or the contents alone


def _listed(value: Any) -> Any:
    """The API takes one object for a list of one."""
    return [value] if isinstance(value, dict) else value


def _with_listed_parts(content: Any) -> Any:
    is_short = isinstance(inner(content, "parts"), dict)
    return content | {"parts": [content["parts"]]} if is_short else content


def _text_kind(part: Json) -> str | None:
    """None unless it is only text. A part that has a signature must stay as it is."""
    if isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}:
        return "thought" if part.get("thought") else "text"
    return None


def _as_one(chunks: list[Json]) -> Json:
    parts: list[Json] = []
    for kind, run in groupby((p for c in chunks for p in objects(c.get("parts"))), _text_kind):
        pieces = list(run)
        if kind is None:
            parts += pieces
        elif text := "".join(piece["text"] for piece in pieces):
            parts.append(pieces[0] | {"text": text})
    return {"role": "model", "parts": parts}


def _is_reply(content: Any) -> bool:
    parts = inner(content, "parts") or []  # the last chunk may have none
    is_model = inner(content, "role") == "model" and content.keys() <= {"role", "parts"}
    return bool(is_model and objects(parts) == parts)


class GenerateContent(Endpoint):
    upstream, transcript_field = "gemini", "contents"
    routes: ClassVar[Mapping[RouteKind, str]] = {
        "turn": ".+:(?:generateContent|streamGenerateContent)",
        "count": ".+:countTokens",
    }
    continuation_fields = both_spellings("cachedContent")

    def recognises(self, path: str, headers: Mapping[str, str]) -> bool:
        return "x-goog-api-key" in headers or "x-goog-api-client" in headers

    def transcript(self, body: Json) -> Any:
        """A client may keep a streamed reply chunk by chunk. It is one message all the same."""
        given = _listed(inner(value_of(body, _WHOLE_REQUEST) or body, "contents"))
        if not isinstance(given, list):
            return given
        contents: list[Any] = []
        for is_reply, run in groupby(map(_with_listed_parts, given), _is_reply):
            some = list(run)
            contents += [_as_one(some)] if is_reply else some
        return contents

    def system(self, body: Json) -> Any:
        return _with_listed_parts(value_of(body, _SYSTEM))

    def with_transcript(self, body: Json, messages: list[Json], system: Any) -> Json:
        if whole := value_of(body, _WHOLE_REQUEST):
            changed = self.with_transcript(whole, messages, system)
            return body | {spelled(body, _WHOLE_REQUEST): changed}
        body = body | {"contents": messages}
        if not system:
            return body
        field = spelled(body, _SYSTEM) if value_of(body, _SYSTEM) else _SYSTEM
        return body | {field: {"parts": [{"text": system}]} if isinstance(system, str) else system}

    def tools(self, body: Json) -> object:
        return _listed(body.get("tools")) or []

    def reply_schema(self, body: Json) -> object:
        config = value_of(body, "generationConfig")
        return value_of(config, "responseJsonSchema") or value_of(config, "responseSchema")

    def reply(self, events: list[Json]) -> Reply:
        chunks = [
            c for event in events for c in event.get("candidates") or () if not c.get("index")
        ]
        whole = _as_one([chunk.get("content") or {} for chunk in chunks])
        usage = next(filter(None, (event.get("usageMetadata") for event in reversed(events))), None)
        finished = whole["parts"] and any(chunk.get("finishReason") for chunk in chunks)
        return Reply([whole] if finished else [], usage)
