"""The providers' message formats. To add one, write its file and list it here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from library_of_context.dialects import anthropic, bedrock, chat, gemini, plain, responses
from library_of_context.dialects.base import Dialect
from library_of_context.dialects.families import FAMILIES, family_named
from library_of_context.model.plain import Json

# A usage object is read by the first that knows its form, so those that extend a form come first.
_PROVIDERS: tuple[type[Dialect], ...] = (
    chat.Chat,
    responses.Responses,
    anthropic.Anthropic,
    gemini.Gemini,
    bedrock.Bedrock,
)
_FORMATS: tuple[type[Dialect], ...] = (*_PROVIDERS, plain.PlainText)
_EACH = [form(family) for form in _FORMATS for family in FAMILIES]
DIALECTS: dict[str, Dialect] = {dialect.key: dialect for dialect in _EACH}
PROVIDERS = [DIALECTS[form.name] for form in _PROVIDERS]
TEXT = DIALECTS[plain.PlainText.name]
CLAUDE_CHAT = "openai-claude"  # for a caller who knows that it calls Claude, but not which
NAMES = (*(form.name for form in _PROVIDERS), CLAUDE_CHAT)  # those that a caller may ask for

if TYPE_CHECKING:
    DialectName = str
else:
    DialectName = Literal[NAMES]


def for_model(dialect: Dialect, model: str | None, transcript: Sequence[Json] = ()) -> Dialect:
    """The same format under the rules of the model's family.

    A gateway's alias does not tell the family, but the model's replies may.
    """
    shown = filter(None, map(dialect.family_shown_by, reversed(transcript)))
    family = family_named(model) or next(shown, dialect.family)
    return next(each for each in _EACH if each.name == dialect.name and each.family is family)


__all__ = ["DIALECTS", "NAMES", "TEXT", "Dialect", "DialectName", "for_model"]
