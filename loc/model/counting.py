"""Count the tokens of text and of JSON. Each dialect says which of its fields a model reads."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json

MESSAGE_OVERHEAD = 4  # start, role, separator and end in OpenAI's chat format
REPLY_OVERHEAD = 3  # the start of the assistant's turn, which ends every request
# A provider rewrites tool definitions into its own prompt. These allow for what it adds.
_TOOL_OVERHEAD = 8  # for each definition
_TOOLS_OVERHEAD = 16  # for the list of them
_REMEMBERED = 100_000  # counts, which take about 10 MB; then they are all dropped
_ENCRYPTED_CHARS_A_TOKEN = 3  # base64 of text that the provider will decrypt
_SIGNATURE_CHARS_A_TOKEN = 6  # of the thinking that a signature stands for
_ENCRYPTED_FROM = 256  # characters; a shorter value is an id rather than encrypted text


class Fields(NamedTuple):
    """The names of the fields of a message that are not counted as plain text."""

    unread: tuple[str, ...] = ("role", "type")
    free_form: tuple[str, ...] = ()  # JSON in which no name has a special meaning
    signatures: tuple[str, ...] = ()
    encrypted: tuple[str, ...] = ()
    encrypted_types: tuple[str, ...] = ()  # blocks all of whose fields are encrypted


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

    def structure(self, value: Any, fields: Fields) -> int:
        """Structure is charged a little more than providers take."""
        if isinstance(value, list):
            return sum(self.structure(child, fields) for child in value)
        if not isinstance(value, dict):
            return self._data(value)
        total, signed = 1, 0
        for name, child in value.items():
            encrypted = name in fields.encrypted or value.get("type") in fields.encrypted_types
            if name in fields.signatures:
                signed = len(str(child)) // _SIGNATURE_CHARS_A_TOKEN
            elif encrypted and isinstance(child, str) and len(child) > _ENCRYPTED_FROM:
                total += len(child) // _ENCRYPTED_CHARS_A_TOKEN
            elif name in fields.free_form:
                total += self._data(child)
            elif name not in fields.unread:
                total += self.structure(child, fields)
        # A signature holds the whole of the thinking that the visible text may only sum up.
        return max(total, signed)

    def tools(self, tools: list[Json]) -> int:
        schemas = (json.dumps(tool, ensure_ascii=False) for tool in tools)
        return (
            _TOOLS_OVERHEAD + sum(_TOOL_OVERHEAD + self(text) for text in schemas) if tools else 0
        )

    def _data(self, value: Any) -> int:
        """Free-form JSON, where no key has a special meaning."""
        if isinstance(value, dict):
            return 1 + sum(self(key) + 2 + self._data(child) for key, child in value.items())
        if isinstance(value, list):
            return 1 + sum(map(self._data, value))
        return 0 if value is None else 1 + self(str(value))
