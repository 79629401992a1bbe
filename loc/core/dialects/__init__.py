"""The message formats that a prompt can be built in."""

from library_of_context.core.dialects.anthropic import Anthropic
from library_of_context.core.dialects.base import Dialect
from library_of_context.core.dialects.chat import Chat, Text
from library_of_context.core.dialects.responses import Responses

TEXT = Text()
DIALECTS: dict[str, Dialect] = {d.name: d for d in (TEXT, Chat(), Anthropic(), Responses())}

__all__ = ["DIALECTS", "TEXT", "Dialect"]
