"""What `prepare` and `build_prompt` give, which any chat API accepts.

A message is a role and a string. One that was stored with content parts or with a speaker's name
has them as Chat Completions does.
"""

import re
from typing import Any

from library_of_context.dialects.base import TOOL_LABEL
from library_of_context.dialects.chat import Chat
from library_of_context.model.errors import InputError
from library_of_context.model.events import PLAIN_DIALECT
from library_of_context.model.parts import readable
from library_of_context.model.plain import Json

_NOT_IN_NAMES = re.compile(r"[\s<|\\/>]")  # OpenAI refuses a name with any of these
_NAME_CHARS = 64  # and a longer one
_PART_TYPES = ("text", "image_url", "input_audio", "file")


def check_parts(field: str, parts: list[Json]) -> None:
    """Each has its type's name as a field: `{"type": "text", "text": ...}`."""
    for index, part in enumerate(parts):
        kind = part.get("type")
        if kind not in _PART_TYPES or not isinstance(
            part.get(kind), str if kind == "text" else dict
        ):
            raise InputError(
                f"Part {index} of `{field}` is not a Chat Completions part. Give a `type` of "
                f"{', '.join(_PART_TYPES)}, and a field of that name, such as "
                '{"type": "image_url", "image_url": {"url": ...}}.'
            )
        if kind == "image_url" and not isinstance(part[kind].get("url"), str):
            raise InputError(f"The image in part {index} of `{field}` has no `url`.")


def words_in(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


class PlainText(Chat):
    name = PLAIN_DIALECT
    endpoint = None

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def tidy(self, message: Json) -> Json | None:
        """Providers take files from the user alone, and a tool's message only after its call."""
        role, content, name = message["role"], message.get("content"), message.get("name")
        if role == "tool":
            return {"role": "user", "content": _labelled(content)}
        if role == "assistant" and isinstance(content, list):
            message = message | {"content": readable(self.read(message)[1])}
        if name and name != (accepted := _NOT_IN_NAMES.sub("_", name)[:_NAME_CHARS]):
            message = message | {"name": accepted}
        return super().tidy(message)


def _labelled(result: Any) -> str | list[Json]:
    if isinstance(result, str):
        return TOOL_LABEL + result
    return [{"type": "text", "text": TOOL_LABEL}, *result]
