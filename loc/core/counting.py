"""Count the tokens of text, of messages in any dialect, and of tool schemas."""

import json
from collections.abc import Callable
from typing import Any

from library_of_context.core.errors import InputError
from library_of_context.core.media import MEDIA_TYPES, media_tokens
from library_of_context.core.plain import Json

MESSAGE_FRAME = 4  # start, role, separator and end in OpenAI's chat format
REPLY_FRAME = 3
_TOOL_FRAME = 8
_TOOLS_FRAME = 16
_REMEMBERED = 100_000
_STRUCTURE = {"role", "type", "cache_control", "signature"}


class Counter:
    """A tokenizer that remembers its counts. It keeps hashes, never text."""

    def __init__(self, name: str, count: Callable[[str], int]) -> None:
        self.name = name
        self._count = count
        self._known: dict[int, int] = {}

    def __call__(self, text: str) -> int:
        known = self._known.get(key := hash(text))
        if known is None:
            known = self._count(text)
            if not isinstance(known, int) or known < 0:
                raise InputError("`tokenizer` must return a whole number of tokens, 0 or more.")
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            self._known[key] = known
        return known

    def message(self, message: Json) -> int:
        """Exact for plain text. Structure is charged a little more than providers take."""
        content = message.get("content")
        if isinstance(content, str) and len(message) == 2:
            return MESSAGE_FRAME + self(content)
        return MESSAGE_FRAME + self.blocks(message)

    def blocks(self, value: Any) -> int:
        if isinstance(value, list):
            return sum(map(self.blocks, value))
        if not isinstance(value, dict):
            return self._data(value)
        if is_media(value):
            return media_tokens(value)
        total = 1 + sum(self._field(value, key) for key in value if key not in _STRUCTURE)
        # A signature holds the whole of the thinking that the visible text may only sum up.
        return max(total, len(str(value.get("signature", ""))) // 6)

    def tools(self, tools: list[Json]) -> int:
        schemas = (json.dumps(tool, ensure_ascii=False) for tool in tools)
        return _TOOLS_FRAME + sum(_TOOL_FRAME + self(text) for text in schemas) if tools else 0

    def _field(self, block: Json, key: str) -> int:
        value = block[key]
        sealed = key.startswith("encrypted_") or block.get("type") == "redacted_thinking"
        if sealed and isinstance(value, str) and len(value) > 256:
            return len(value) // 3  # base64 of text that the provider will unseal
        return self._data(value) if key == "input" else self.blocks(value)

    def _data(self, value: Any) -> int:
        """Free-form JSON, where no key has a special meaning."""
        if isinstance(value, dict):
            return 1 + sum(self(key) + 2 + self._data(child) for key, child in value.items())
        if isinstance(value, list):
            return 1 + sum(map(self._data, value))
        return 0 if value is None else 1 + self(str(value))


def is_media(block: Json) -> bool:
    source = block.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    kind = block.get("type")
    return isinstance(kind, str) and kind in MEDIA_TYPES and not is_text
