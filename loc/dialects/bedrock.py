"""Amazon Bedrock's Converse. Each block has one field, whose name tells its kind.

Converse serves many models. We keep to the order of turns that the strictest wants.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from library_of_context.dialects.blocks import inline_media, inner, objects, text_field
from library_of_context.dialects.citations import Cited, Source, bedrock_cited, bedrock_sources
from library_of_context.dialects.families import CLAUDE
from library_of_context.dialects.state import CarriedState, State
from library_of_context.dialects.turns import Turns
from library_of_context.model.counting import Fields
from library_of_context.model.errors import InputError
from library_of_context.model.parts import (
    Kind,
    Medium,
    Part,
    Path,
    as_lines,
    call_parts,
    digest,
    replaced,
    strings,
)
from library_of_context.model.plain import Json
from library_of_context.model.values import Role

_MEDIA: dict[str, Medium] = {
    "image": "image",
    "document": "document",
    "video": "video",
    "audio": "audio",
    "guardContent": "image",
}
_TOOL_CHANGES = ("toolAddition", "toolRemoval")
_NO_OUTPUT = "[no output]"
# These are given for a message, and some models apply them to the whole request.
_MEDIA_LIMITS = {"image": 20, "document": 5}
_REQUEST_BYTES = 20 * 10**6


def _is_blank(block: Json) -> bool:
    return "text" in block and not block["text"].strip()


def _is_server_side(content: Any) -> bool:
    return bool(inner(content, "type") == "server_tool_use")


class Bedrock(Turns):
    name = "bedrock"
    usual_family = CLAUDE
    known_types = frozenset(("toolUse", "toolResult", "searchResult", "document", *_TOOL_CHANGES))
    fields = Fields(
        unread=("role",),
        free_form=("input", "json"),
        signatures=("signature",),
        encrypted=("redactedContent",),
    )
    data_fields = ("bytes",)
    inner_text_fields = ("text",)
    binary_fields = ("bytes", "redactedContent")
    sdk_needs_bytes = True

    @property
    def media_limits(self) -> Mapping[str, int]:
        return _MEDIA_LIMITS

    @property
    def request_bytes(self) -> int:
        return _REQUEST_BYTES

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = message.get("role")
        if role not in ("user", "assistant", "system"):
            raise InputError("`role` must be user, assistant or system")
        if not isinstance(message.get("content"), list):
            raise InputError('`content` must be a list of blocks, such as [{"text": "Hello"}]')
        parts = self.content_parts(message["content"], ("content",))
        server_calls = any(_is_server_side(block.get("toolUse")) for block in message["content"])
        if server_calls and role == "assistant":  # their results are in the same turn
            answered = {part.call_id for part in parts if part.kind == "result"}
            parts = [part for part in parts if part.call_id not in answered]
        return self.role_of(role, parts), parts

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        if len(block) != 1:
            raise InputError("a block must have exactly one field, such as `text` or `toolUse`")
        ((name, content),) = block.items()
        place = (*path, name)
        match name:
            case "text":
                return [Part(kind, text_field(block, "text"), place)]
            case "json" if kind == "output":
                return [Part(kind, as_lines(content), place)]
            case "cachePoint":  # callers move it at each request
                return []
            case "toolUse" if kind == "text" and not _is_server_side(content):
                return self.call_parts(block, path)
            case "toolResult" if kind == "text":
                call_id = text_field(content, "toolUseId")
                if not isinstance(content.get("content"), list):
                    raise InputError("the `content` of a `toolResult` must be a list of blocks")
                output = self.content_parts(content["content"], (*place, "content"), "output")
                failed = content.get("status") == "error"
                return [Part("result", path=path, call_id=call_id, failed=failed), *output]
            case "reasoningContent":
                return [Part("reasoning", digest(content), path)]
            case "guardContent" | "citationsContent" if not inner(content, "image"):
                texts = ((at, text) for at, field, text in strings(content) if field == "text")
                return [
                    Part(kind, text, (*place, *at)) for at, text in texts if at[0] != "citations"
                ]
        is_text = inner(content, "source", "text") or inner(content, "source", "content")
        if (medium := _MEDIA.get(name)) and not is_text:
            return [Part("media", digest(content), path, name=medium, medium=medium)]
        whole = Part("other", digest(content), path, name=name)
        if name in ("searchResult", "document"):
            return [whole, *self.inner_parts(content, place)]
        return [whole, *inline_media(content, path)]

    def call_parts(self, call: Json, path: Path = ()) -> list[Part]:
        """`call` is a block, or the tool use in it."""
        if inner(call, "toolUse") is not None:
            call, path = call["toolUse"], (*path, "toolUse")
        call_id, name = text_field(call, "toolUseId"), text_field(call, "name")
        return call_parts(call_id, name, call.get("input", {}), (*path, "input"))

    def system_texts(self, system: Any) -> list[str]:
        if not isinstance(system, list) or objects(system) != system:
            return super().system_texts(system)
        return [text for _, field, text in strings(system) if field == "text"]

    def carried_state(self, message: Json) -> CarriedState:
        base = super().carried_state(message)
        changes = [inner(b, name, "tool") for b in self.blocks(message) for name in _TOOL_CHANGES]
        offers = [State("tools", digest(tool)) for tool in changes if tool]
        return base._replace(states=[*base.states, *offers])

    def input_tokens(self, usage: Json) -> int | None:
        names = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
        return sum(usage.get(name) or 0 for name in names) if "inputTokens" in usage else None

    def is_result(self, block: Json) -> bool:
        return "toolResult" in block

    def is_reasoning(self, block: Json) -> bool:
        return "reasoningContent" in block

    def sources(self, block: Json) -> Iterable[Source]:
        return bedrock_sources(block)

    def citations(self, block: Json) -> list[tuple[Json, Cited | None]]:
        given = objects(inner(block, "citationsContent", "citations"))
        return [(each, bedrock_cited(each)) for each in given]

    def with_citations(self, block: Json, citations: list[Json]) -> list[Json]:
        cited = block["citationsContent"]
        if citations:
            return [{"citationsContent": cited | {"citations": citations}}]
        return objects(cited.get("content"))

    def with_blocks(self, message: Json, blocks: list[Json]) -> Json | None:
        while blocks and "cachePoint" in blocks[0]:  # it cannot open a message
            blocks = blocks[1:]
        if message["role"] == "assistant" and blocks:  # a server's result stays after its call
            return message if blocks == message["content"] else {**message, "content": blocks}
        return super().with_blocks(message, blocks)

    def tidy(self, message: Json) -> Json | None:
        def with_output(block: Json) -> Json:
            if not self.is_result(block):
                return block
            output = [each for each in block["toolResult"]["content"] if not _is_blank(each)]
            return {
                "toolResult": {**block["toolResult"], "content": output or [{"text": _NO_OUTPUT}]}
            }

        blocks = [with_output(block) for block in message["content"] if not _is_blank(block)]
        return self.with_blocks(message, blocks)

    def bridge(self, before: Json | None, after: Json, text: str) -> list[Json]:
        """Some models also want the user and the assistant to take turns."""
        if before and before["role"] == after["role"] != "system":
            return [self.message("assistant" if after["role"] == "user" else "user", text)]
        return super().bridge(before, after, text)

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        placed, messages = super().head(system or [], leading, extra)
        return placed or system, messages

    def marked(self, message: Json, marker: Json) -> Json | None:
        blocks = message["content"]
        if blocks[-1].keys() & {"document", "video", "reasoningContent"}:  # it cannot follow these
            return None
        return {**message, "content": [*blocks, marker]}

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": [self.text_block(text)] if text else []}

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def rewritten(self, message: Json, part: Part, text: str) -> Json:
        if part.kind == "output" and part.path[-1] == "json":  # an excerpt is not JSON
            changed: Json = replaced(message, part.path[:-1], self.text_block(text))
            return changed
        return super().rewritten(message, part, text)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        spec = {"name": name, "description": description, "inputSchema": {"json": schema}}
        return {"toolSpec": spec}

    def tool_names(self, definition: Json) -> list[str]:
        return [str(name) for spec in definition.values() if (name := inner(spec, "name"))]

    def bare_call(self, call: Part) -> Json:
        return {"toolUse": {"toolUseId": call.call_id, "name": call.name, "input": {}}}

    def result(self, call: Part, text: str) -> Json:
        return {"toolResult": {"toolUseId": call.call_id, "content": [self.text_block(text)]}}
