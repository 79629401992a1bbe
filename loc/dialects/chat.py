"""OpenAI Chat Completions, and Ollama's variant of it."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any, ClassVar

from library_of_context.dialects.base import FORGOTTEN
from library_of_context.dialects.blocks import block_type, inner, objects, opaque, text_field
from library_of_context.dialects.chat_endpoint import Completions
from library_of_context.dialects.exchange import Endpoint
from library_of_context.dialects.families import CLAUDE, DEEPSEEK, Family, KeptReasoning
from library_of_context.dialects.gemini_fields import UNSIGNED
from library_of_context.dialects.openai import OpenAI
from library_of_context.dialects.state import CarriedState, State
from library_of_context.model.counting import Counter
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Kind, Part, Path, as_text, call_parts
from library_of_context.model.plain import Json, loads
from library_of_context.model.values import Role

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_OTHER_REPLIES = ("tool_calls", "function_call", "refusal", "audio", "images")
_OTHER_DIALECTS = ("tool_use", "tool_result", "input_text", "output_text")
# OpenAI's own format has no reasoning. Gateways and frameworks add it as blocks or as fields.
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_THINKING_FIELDS = (
    "thinking_blocks",
    "reasoning_details",
    "reasoning_content",
    "reasoning",
    "thinking",
)
NO_REASONING = "[none]"  # for a server that wants some in every reply
# LangChain repeats a call as a block, and may send the provider that one.
_REPEATED_CALLS = ("function_call", "tool_call", "custom_tool_call")


def _blocks(message: Json) -> list[Json]:
    return objects(message.get("content"))


def _is_thinking(block: Json) -> bool:
    return block_type(block) in _THINKING


def _repeats(block: Json, call: Json) -> bool:
    call_id = block.get("call_id") or block.get("id")
    return block.get("type") in _REPEATED_CALLS and call_id == call.get("id")


def _with_arguments(block: Json, arguments: Any) -> Json:
    """A block that repeats a call, brought up to date with it."""
    named = loads(arguments) if isinstance(arguments, str) else arguments
    if block["type"] == "custom_tool_call":  # its text is the call's one argument
        return block | {"input": as_text(next(iter(named.values())))}
    return block | ({"args": named} if block["type"] == "tool_call" else {"arguments": arguments})


def _is_signed_by_claude(detail: Json) -> bool:
    """One of OpenRouter's `reasoning_details`."""
    if detail.get("format"):
        return str(detail["format"]).startswith("anthropic")
    return bool(detail.get("signature"))


def _with_text_images(message: Any) -> Any:
    """Ollama takes an image as bytes or as base64."""
    if not isinstance(message, dict) or not isinstance(message.get("images"), list):
        return message
    images = [b64encode(i).decode() if isinstance(i, bytes) else i for i in message["images"]]
    return {**message, "images": images}


class Chat(OpenAI):
    name = "openai"
    endpoint: ClassVar[Endpoint | None] = Completions()
    # "None" is the name of a legacy `function_call`, which has no type. Frameworks add the rest.
    known_types = frozenset(
        ("refusal", "None", "compaction", "custom_tool_call_output", *_THINKING, *_REPEATED_CALLS)
    )
    inner_text_fields = ("output",)

    @property
    def kept_reasoning(self) -> KeptReasoning:
        """We cannot tell what a gateway needs of it. Gemini's signatures come this way, for one."""
        kept = self.family.kept_reasoning
        return "all" if kept == "newest" else kept

    def family_shown_by(self, message: Json) -> Family | None:
        details = objects(message.get("reasoning_details"))
        if message.get("thinking_blocks") or any(map(_is_signed_by_claude, details)):
            return CLAUDE
        return DEEPSEEK if isinstance(message.get(DEEPSEEK.reasoning_field), str) else None

    def transcript(self, given: Any) -> Any:
        """LangChain has a form of its own, and its own way to turn that into this one."""
        if not isinstance(given, list | tuple):
            return given
        if any(hasattr(message, "lc_id") for message in given):
            from langchain_core.messages import convert_to_openai_messages

            return convert_to_openai_messages(given)
        return [_with_text_images(message) for message in given]

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = ROLES.get(text_field(message, "role"))
        if role is None:
            raise InputError(f"`role` must be one of {', '.join(ROLES)}")
        content = message.get("content")
        if isinstance(content, str) and len(message) == 2 and role != "tool":  # most are so
            return role, [Part("text", content, ("content",))]
        files = self.extra_media(message, "tool_calls")
        if message["role"] == "tool":
            call_id, name = message.get("tool_call_id", ""), message.get("tool_name", "")
            result = Part("result", name=str(name), call_id=str(call_id))
            return role, [result, *self.content_parts(content, ("content",), "output"), *files]
        if content is None and role not in ("assistant", "tool") and not files:
            raise InputError("`content` is missing")
        parts = self.content_parts(content, ("content",))
        if foreign := next((part.name for part in parts if part.name in _OTHER_DIALECTS), None):
            raise InputError(f"a `{foreign}` block belongs to another dialect")
        calls = message.get("tool_calls") or []
        if not isinstance(calls, list):
            raise InputError("`tool_calls` must be a list")
        for index, call in enumerate(calls):
            parts += self.call_parts(call, ("tool_calls", index))
        if isinstance(legacy := message.get("function_call"), dict):
            parts.append(opaque("other", legacy, ("function_call",)))
        thinks = any(map(message.get, _THINKING_FIELDS)) or any(map(_is_thinking, _blocks(message)))
        if thinks and role == "assistant":
            files.append(Part("reasoning", detail=True))
        return role, parts + files

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        if block.get("type") in _REPEATED_CALLS:
            return [opaque("other", block, path)]
        return super().block_parts(block, path, kind)

    def call_parts(self, call: Json, path: Path = ()) -> list[Part]:
        # Ollama gives its arguments as an object, and its calls no id.
        unnamed = isinstance(inner(call, "function", "arguments"), dict) and not call.get("id")
        call_id = "" if unnamed else text_field(call, "id")
        if custom := call.get("custom"):
            text = Part(
                "argument", text_field(custom, "input"), (*path, "custom", "input"), "input"
            )
            return [Part("call", name=text_field(custom, "name"), call_id=call_id), text]
        function = call.get("function", {})
        name, arguments = text_field(function, "name"), function.get("arguments", "")
        return call_parts(call_id, name, arguments, (*path, "function", "arguments"))

    def carried_state(self, message: Json) -> CarriedState:
        base = super().carried_state(message)
        summary = [State("compaction", "compaction")] * self.compacts(message)
        return base._replace(states=[*base.states, *summary])

    def answers(self, result: Part, call: Part) -> bool:
        if result.name and not result.call_id:  # Ollama's, whose calls may have an id all the same
            return result.name == call.name
        return result.call_id == call.call_id

    def tokens(self, message: Json, count: Counter) -> int:
        if (calls := message.get("tool_calls")) and (blocks := _blocks(message)):
            once = [block for block in blocks if not any(_repeats(block, call) for call in calls)]
            message = {**message, "content": once}
        return super().tokens(message, count)

    def rewritten(self, message: Json, part: Part, text: str) -> Json:
        changed = super().rewritten(message, part, text)
        if part.path[0] != "tool_calls" or part.path[2] != "function" or not _blocks(changed):
            return changed
        call = changed["tool_calls"][part.path[1]]
        arguments = call["function"]["arguments"]
        blocks = [
            _with_arguments(b, arguments) if _repeats(b, call) else b for b in _blocks(changed)
        ]
        return changed | {"content": blocks}

    def loaded_tools(self, transcript: Sequence[Json]) -> set[str]:
        """This format has no item for loading, so a tool counts from its first use."""
        calls = (call for message in transcript for call in objects(message.get("tool_calls")))
        return {str(inner(call, "function", "name")) for call in calls}

    def input_tokens(self, usage: Json) -> int | None:
        """Gateways repeat the cached part of `prompt_tokens` in other fields."""
        tokens: int | None = usage.get("prompt_tokens", usage.get("prompt_eval_count"))
        return tokens

    def tidy(self, message: Json) -> Json | None:
        if message.get("tool_calls") == []:
            message = {key: value for key, value in message.items() if key != "tool_calls"}
        if message["role"] == "tool" and message.get("content") in (None, []):
            return {**message, "content": ""}
        silent = not any(map(message.get, ("content", *_OTHER_REPLIES)))
        if silent and message["role"] == "assistant":
            return None
        return (
            self._with_reasoning_field(message) if message.get("content") == FORGOTTEN else message
        )

    def message(self, role: str, text: str) -> Json:
        return self._with_reasoning_field(super().message(role, text))

    def _with_reasoning_field(self, ours: Json) -> Json:
        """Some servers refuse a reply without it, and others a field that they do not know."""
        field = self.family.reasoning_field
        return {field: NO_REASONING, **ours} if field and ours["role"] == "assistant" else ours

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        def stripped(message: Json) -> Json | None:
            bare = {name: value for name, value in message.items() if name not in _THINKING_FIELDS}
            if blocks := _blocks(message):
                bare["content"] = [block for block in blocks if not _is_thinking(block)] or ""
            return message if bare == message else self.tidy(self._with_reasoning_field(bare))

        return [stripped(message) for message in group]

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        echoed = leading and as_text(leading[0].get("content")).startswith(as_text(system))
        messages = [self.message("system", system), *leading] if system and not echoed else leading
        if not extra:
            return None, messages
        if not messages:
            return None, [self.message("system", extra)]
        return None, [*messages[:-1], self.attach(messages[-1], after=extra)]

    def skeleton(self, message: Json) -> Json:
        kept: Json = {
            key: message[key] for key in ("role", "tool_call_id", "tool_name") if key in message
        }
        calls: list[Json] = [
            {"id": p.call_id, "type": "function", "function": {"name": p.name, "arguments": "{}"}}
            if p.call_id
            else {"function": {"name": p.name, "arguments": {}}}
            for p in self.read(message)[1]
            if p.kind == "call"
        ]
        for ours, own in zip(calls, message.get("tool_calls") or (), strict=False):
            if inner(own, "extra_content", "google", "thought_signature"):  # Gemini needs one
                ours["extra_content"] = {"google": {"thought_signature": UNSIGNED}}
        return {**kept, "content": FORGOTTEN, **({"tool_calls": calls} if calls else {})}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def tool_names(self, definition: Json) -> list[str]:
        name = inner(definition, "function", "name") or inner(definition, "custom", "name")
        return [str(name)] if name else super().tool_names(definition)

    def result(self, call: Part, text: str) -> Json:
        answered = {"tool_call_id": call.call_id} if call.call_id else {"tool_name": call.name}
        return {"role": "tool", **answered, "content": text}
