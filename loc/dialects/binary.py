"""Some SDKs hold files and signatures as bytes. We hold JSON, and hand back what we were given."""

import base64
from collections.abc import Callable
from typing import Any

from library_of_context.dialects.base import Dialect
from library_of_context.dialects.media import from_base64


def _converted(value: Any, dialect: Dialect, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_converted(child, dialect, convert) for child in value]
    if not isinstance(value, dict):
        return value
    copy = dict(value)
    for name, child in value.items():
        if name in dialect.binary_fields and isinstance(child, str | bytes | bytearray):
            copy[name] = convert(child)
        elif name not in dialect.fields.free_form:
            copy[name] = _converted(child, dialect, convert)
    return copy


def without_bytes(messages: Any, dialect: Dialect) -> tuple[Any, bool]:
    """The messages with base64 for their bytes, and whether the caller will want bytes back."""
    were_bytes = []

    def as_text(value: str | bytes) -> str:
        were_bytes.append(not isinstance(value, str))
        return value if isinstance(value, str) else base64.b64encode(value).decode()

    if dialect.binary_fields:
        messages = _converted(messages, dialect, as_text)
    return messages, any(were_bytes) if were_bytes else dialect.sdk_needs_bytes


def with_bytes(messages: list[Any], dialect: Dialect) -> list[Any]:
    def as_bytes(text: str) -> str | bytes:
        try:
            return from_base64(text)
        except ValueError:  # it was never base64; the provider will judge it
            return text

    return [_converted(message, dialect, as_bytes) for message in messages]
