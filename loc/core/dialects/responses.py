"""OpenAI Responses."""

from collections.abc import Sequence
from typing import Any

from library_of_context.core.dialects.base import FORGOTTEN, INTERRUPTED, Dialect, text_field
from library_of_context.core.errors import InputError
from library_of_context.core.parts import Part, call_parts, opaque
from library_of_context.core.plain import Json
from library_of_context.core.values import Role

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")


def _type(item: Json) -> str:
    return str(item.get("type") or "message")


class Responses(Dialect):
    name = "responses"
    text_types = ("input_text", "output_text")
    itemised = True

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        kind = _type(message)
        if kind == "message":
            role = message.get("role")
            if role not in ("system", "developer", "user", "assistant") or "tool_calls" in message:
                raise InputError("`role` must be system, developer, user or assistant")
            if message.get("content") is None:
                raise InputError("`content` is missing")
            return role, self.content_parts(message["content"], ("content",))
        if kind == "reasoning":
            seal = message.get("encrypted_content") or message.get("id")
            return "assistant", [Part("reasoning", str(seal))]
        if kind in _CALLS:
            return "assistant", self.call_parts(message)
        if kind in _OUTPUTS:
            result = Part("result", call_id=text_field(message, "call_id"))
            return "tool", [
                result,
                *self.content_parts(message.get("output"), ("output",), "output"),
            ]
        # Built-in tools: their items pass through whole, and page in and out with their group.
        answers = kind.endswith(("_output", "_response"))
        if answers and isinstance(message.get("output"), str):
            name = Part("other", str(message.get("call_id")))
            return "tool", [name, Part("output", message["output"], ("output",))]
        return "tool" if answers else "assistant", [opaque("other", message, ())]

    def call_parts(self, call: Json) -> list[Part]:
        call_id, name = text_field(call, "call_id"), text_field(call, "name")
        if _type(call) == "custom_tool_call":
            text = Part("argument", text_field(call, "input"), ("input",), "input")
            return [Part("call", name=name, call_id=call_id), text]
        return call_parts(call_id, name, call.get("arguments", ""), ("arguments",))

    def tidy(self, message: Json) -> Json | None:
        return None if message == {"type": "reasoning"} else message

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        """An item that keeps its server id needs its reasoning, so the ids go too.

        Built-in tools' items cannot do without their ids; a group with one stays whole.
        """
        if any(_type(item) not in ("message", "reasoning", *_CALLS, *_OUTPUTS) for item in group):
            return list(group)
        return [
            None if _type(item) == "reasoning" else {k: v for k, v in item.items() if k != "id"}
            for item in group
        ]

    def _close(
        self, paired: list[tuple[int | None, Json]], waiting: dict[str, Json]
    ) -> list[tuple[int | None, Json]]:
        closers = [
            {**self.result(call_id, INTERRUPTED), "type": f"{_type(call)}_output"}
            for call_id, call in waiting.items()
        ]
        return [*paired, *((None, closer) for closer in closers)]

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        return self.joined(system, "", extra) if extra else system, leading

    def skeleton(self, message: Json) -> Json:
        kind = _type(message)
        kept: Json = {
            key: message[key] for key in ("type", "call_id", "name", "role") if key in message
        }
        if kind == "reasoning":
            return kept
        if kind in _CALLS:
            return {**kept, "arguments" if kind == "function_call" else "input": "{}"}
        if kind in _OUTPUTS or (
            kind.endswith("_output") and isinstance(message.get("output"), str)
        ):
            return {**kept, "output": FORGOTTEN}
        role = self.read(message)[0]
        return {"role": "user" if role == "tool" else role, "content": FORGOTTEN}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        definition = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", **definition, "strict": False}

    def result(self, call_id: str, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": text}
