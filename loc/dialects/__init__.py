"""The providers' message formats. To add one, write its file and list it here."""

from typing import TYPE_CHECKING, Literal

from library_of_context.dialects import anthropic, bedrock, chat, gemini, responses
from library_of_context.dialects.base import Dialect

# A usage object is read by the first that knows its form, so those that extend a form come first.
_PROVIDERS: tuple[Dialect, ...] = (
    chat.Chat(),
    chat.ClaudeChat(),
    responses.Responses(),
    anthropic.Anthropic(),
    gemini.Gemini(),
    bedrock.Bedrock(),
)
TEXT = chat.PlainText()
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (*_PROVIDERS, TEXT)}
NAMES = tuple(dialect.name for dialect in _PROVIDERS)  # those that a caller may ask for

if TYPE_CHECKING:
    DialectName = str
else:
    DialectName = Literal[NAMES]

__all__ = ["DIALECTS", "NAMES", "TEXT", "Dialect", "DialectName"]
