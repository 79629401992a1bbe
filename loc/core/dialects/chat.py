"""OpenAI Chat Completions, and the plain text that any chat API accepts."""

from library_of_context.core.dialects.base import FORGOTTEN, Dialect, text_field
from library_of_context.core.errors import InputError
from library_of_context.core.parts import Part, Path, call_parts, opaque
from library_of_context.core.plain import Json
from library_of_context.core.values import Role

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_OTHER_REPLIES = ("tool_calls", "function_call", "refusal", "audio")
_OTHER_DIALECTS = ("tool_use", "tool_result", "input_text", "output_text")


class Chat(Dialect):
    name = "openai"

    def read(self, message: Json) -> tuple[Role, list[Part]]:
        role = ROLES.get(text_field(message, "role"))
        if role is None:
            raise InputError(f"`role` must be one of {', '.join(ROLES)}")
        content = message.get("content")
        if message["role"] == "tool":
            result = Part("result", call_id=str(message.get("tool_call_id", "")))
            return role, [result, *self.content_parts(content, ("content",), "output")]
        if content is None and role != "assistant":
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
        return role, parts

    def call_parts(self, call: Json, path: Path = ()) -> list[Part]:
        call_id = text_field(call, "id")
        if custom := call.get("custom"):
            text = Part(
                "argument", text_field(custom, "input"), (*path, "custom", "input"), "input"
            )
            return [Part("call", name=text_field(custom, "name"), call_id=call_id), text]
        function = call.get("function", {})
        name, arguments = text_field(function, "name"), function.get("arguments", "")
        return call_parts(call_id, name, arguments, (*path, "function", "arguments"))

    def tidy(self, message: Json) -> Json | None:
        if message.get("tool_calls") == []:
            message = {key: value for key, value in message.items() if key != "tool_calls"}
        if message["role"] == "tool" and message.get("content") in (None, []):
            return {**message, "content": ""}
        silent = not any(map(message.get, ("content", *_OTHER_REPLIES)))
        return None if silent and message["role"] == "assistant" else message

    def skeleton(self, message: Json) -> Json:
        kept: Json = {key: message[key] for key in ("role", "tool_call_id") if key in message}
        calls = [
            {"id": p.call_id, "type": "function", "function": {"name": p.name, "arguments": "{}"}}
            for p in self.read(message)[1]
            if p.kind == "call"
        ]
        return {**kept, "content": FORGOTTEN, **({"tool_calls": calls} if calls else {})}

    def tool(self, name: str, description: str, schema: Json) -> Json:
        function = {"name": name, "description": description, "parameters": schema}
        return {"type": "function", "function": function}

    def result(self, call_id: str, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Text(Chat):
    """`prepare` and `build_prompt`: every message is a role and a string."""

    name = "text"
