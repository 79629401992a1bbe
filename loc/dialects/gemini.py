"""Gemini's generateContent.

A part has no type: the field that it holds tells its kind. A thought signature sits on a part
and must return on it, so signatures are never removed. They do not cover earlier turns.
"""

from itertools import groupby
from typing import Any

from library_of_context.dialects import media
from library_of_context.dialects.blocks import inline_media, inner, objects, text_field
from library_of_context.dialects.families import GEMINI, GEMINI_IMAGE
from library_of_context.dialects.gemini_endpoint import GenerateContent
from library_of_context.dialects.gemini_fields import UNSIGNED, both_spellings, spelled, value_of
from library_of_context.dialects.turns import Turns
from library_of_context.model.counting import Fields
from library_of_context.model.errors import InputError
from library_of_context.model.parts import (
    MOST_ARGUMENTS,
    Kind,
    Part,
    Path,
    as_lines,
    call_parts,
    digest,
    replaced,
    value_at,
)
from library_of_context.model.plain import Json, plain
from library_of_context.model.values import Role

_SPEAKERS: dict[str, Role] = {
    **dict.fromkeys(("user", "tool", "function"), "user"),  # the SDK's examples use all three
    "model": "assistant",
}
_RUN_BY_PROVIDER = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
# These qualify the field that says what a part is.
_QUALIFIERS = (
    *("thought", "thoughtSignature", "mediaResolution", "mediaProcessing", "audioTranscription"),
    *(f"{of}Metadata" for of in ("part", "video", "speech", "document", "spreadsheet")),
    *("audioMetadata", "imageMetadata"),
)
_RESPONSE_DEPTH = 4  # the path of a whole response: parts, an index, functionResponse, response
_ULTRA_IMAGE = 2240  # tokens, at the highest resolution


def _is_content(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(("parts", "role"))


class Gemini(Turns):
    name = "gemini"
    endpoint = GenerateContent()
    usual_family = GEMINI
    content_field = "parts"
    known_types = frozenset(_RUN_BY_PROVIDER)
    fields = Fields(
        unread=("role",),
        free_form=("args", "response"),
        signatures=both_spellings("thoughtSignature"),
    )
    inner_text_fields = ("code", "output")
    binary_fields = both_spellings("data", "thoughtSignature")

    def transcript(self, given: Any) -> Any:
        """As the SDK does, join a run of bare strings and parts into one turn."""

        def speaker(each: Any) -> str | None:
            if not isinstance(each, dict) or _is_content(each):
                return None
            return "model" if value_of(each, "functionCall") else "user"

        listed = plain(given) if isinstance(given, list | tuple) else [plain(given)]
        items = [self.text_block(e) if isinstance(e, str) else e for e in listed]
        contents: list[Any] = []
        for role, run in groupby(items, speaker):
            parts = list(run)
            contents += [{"role": role, "parts": parts}] if role else parts
        return contents

    def speaker(self, message: Json) -> Role:
        role = message.get("role") or "user"
        if not isinstance(role, str) or role not in _SPEAKERS:
            raise InputError("`role` must be user or model; system text goes in `system`")
        return _SPEAKERS[role]

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        speaker, given = self.speaker(message), message.get("parts")
        is_blocked_reply = given is None and speaker == "assistant" and "content" not in message
        if not isinstance(given, list) and not is_blocked_reply:
            raise InputError("`parts` is missing or is not a list")
        parts = self.content_parts(given, ("parts",))
        return self.role_of(speaker, parts), parts

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        if value_of(block, "functionCall") is not None and kind == "text":
            return self.call_parts(block, path)
        if self.is_result(block) and kind == "text":
            return self._result_parts(block, path)
        if block.get("text") is not None:
            text = text_field(block, "text")
            if block.get("thought"):
                return [Part("reasoning", digest(text), path)]
            return [Part(kind, text, (*path, "text"))]
        if file := value_of(block, "inlineData") or value_of(block, "fileData"):
            medium = media.medium_of_type(str(value_of(file, "mimeType")))
            source = str(value_of(file, "data") or value_of(file, "fileUri"))
            stable = source.replace("-", "+").replace("_", "/")  # base64 has two alphabets
            return [Part("media", digest(stable), path, name=medium, medium=medium)]
        for name in _RUN_BY_PROVIDER:
            if (content := value_of(block, name)) is not None:
                inside = self.inner_parts(content, (*path, spelled(block, name)))
                return [Part("other", digest(content), path, name=name), *inside]
        qualifiers = both_spellings(*_QUALIFIERS)
        unknown = {k: v for k, v in block.items() if v is not None and k not in qualifiers}
        if not unknown:
            return []
        return [
            Part("other", digest(unknown), path, name=min(unknown)),
            *inline_media(unknown, path),
        ]

    def call_parts(self, call: Json, path: Path = ()) -> list[Part]:
        """`call` is a part, or the function call in it."""
        if value_of(call, "functionCall") is not None:
            field = spelled(call, "functionCall")
            call, path = call[field], (*path, field)
        name = text_field(call, "name")
        return call_parts(str(call.get("id") or ""), name, call.get("args") or {}, (*path, "args"))

    def _result_parts(self, block: Json, path: Path) -> list[Part]:
        field = spelled(block, "functionResponse")
        answer, place = block[field], (*path, field, "response")
        name, response = text_field(answer, "name"), answer.get("response") or {}
        if not isinstance(response, dict):
            raise InputError("the `response` of a function must be an object")
        call_id, failed = str(answer.get("id") or ""), bool(response.get("error"))
        output = [
            Part("output", as_lines(response[key]), (*place, key)) for key in sorted(response)
        ]
        if len(response) > MOST_ARGUMENTS:
            output = [Part("output", as_lines(response), place)]
        files = self.content_parts(answer.get("parts"), (*path, field, "parts"), "output")
        return [Part("result", "", path, name, call_id, failed), *output, *files]

    def _system_parts(self, system: Any) -> list[Any]:
        """The SDK takes a content, or else a string, a part or a list of those."""
        if _is_content(system):
            system = system.get("parts")
        return system if isinstance(system, list) else [system] if system else []

    def system_texts(self, system: Any) -> list[str]:
        texts = (p if isinstance(p, str) else inner(p, "text") for p in self._system_parts(system))
        return super().system_texts([self.text_block(text) for text in texts if text is not None])

    def media_tokens(self, message: Json, part: Part) -> int:
        resolution = value_of(value_at(message, part.path), "mediaResolution")
        if part.medium != "image":
            return super().media_tokens(message, part)
        return _ULTRA_IMAGE if "ULTRA" in str(inner(resolution, "level")) else GEMINI_IMAGE

    def input_tokens(self, usage: Json) -> int | None:
        """It includes the cached part, and leaves out what the provider's own tools read."""
        tokens: int | None = value_of(usage, "promptTokenCount")
        return tokens

    def is_result(self, block: Json) -> bool:
        return value_of(block, "functionResponse") is not None

    def is_reasoning(self, block: Json) -> bool:
        return bool(block.get("thought")) and not value_of(block, "thoughtSignature")

    def answers(self, result: Part, call: Part) -> bool:
        if result.call_id and call.call_id:
            return result.call_id == call.call_id
        return result.name == call.name

    def tidy(self, message: Json) -> Json | None:
        """Empty text is refused, unless it is there to carry a signature."""
        kept = [
            block
            for block in self.blocks(message)
            if any(value not in (None, "") for value in block.values())
        ]
        return message if kept and kept == message["parts"] else self.with_blocks(message, kept)

    def bridge(self, before: Json | None, after: Json, text: str) -> list[Json]:
        """A turn with calls must follow the user's, or a turn of results."""
        after_user = before is not None and self.speaker(before) == "user"
        calls = any(value_of(block, "functionCall") for block in self.blocks(after))
        if self.speaker(after) == "assistant" and not after_user and (calls or before is None):
            return [self.message("user", text)]
        return super().bridge(before, after, text)

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        if not extra or isinstance(system, str | None):
            return super().head(system, leading, extra)
        parts = [*self._system_parts(system), self.text_block(extra)]
        return {**system, "parts": parts} if _is_content(system) else parts, []

    def message(self, role: str, text: str) -> Json:
        parts = [self.text_block(text)] if text else []
        return {"role": "model" if role == "assistant" else "user", "parts": parts}

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def rewritten(self, message: Json, part: Part, text: str) -> Json:
        new: Any
        if (
            part.kind == "output"
            and part.path[-1:] == ("response",)
            and len(part.path) == _RESPONSE_DEPTH
        ):
            new = {"output": text}
        elif part.kind == "media" and len(part.path) > 2:  # a result's parts hold only files
            new = {"inlineData": {"mimeType": "image/png", "data": media.BLANK_PNG}}
            if part.medium != "image":
                return message
        else:
            return super().rewritten(message, part, text)
        changed: Json = replaced(message, part.path, new)
        return changed

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parametersJsonSchema": schema}
        return {"functionDeclarations": [function]}

    def tool_names(self, definition: Json) -> list[str]:
        functions = objects(value_of(definition, "functionDeclarations"))
        return [str(function.get("name")) for function in functions] or list(definition)

    def bare_call(self, call: Part) -> Json:
        named = {"id": call.call_id} if call.call_id else {}
        function = {**named, "name": call.name, "args": {}}
        return {"functionCall": function, "thoughtSignature": UNSIGNED}

    def result(self, call: Part, text: str) -> Json:
        named = {"id": call.call_id} if call.call_id else {}
        return {"functionResponse": {**named, "name": call.name, "response": {"output": text}}}
