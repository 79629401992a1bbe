"""Gemini takes each field in camelCase, as its REST API writes it, or in its SDK's snake_case."""

import re
from functools import cache
from typing import Any

from library_of_context.model.plain import Json

UNSIGNED = "skip_thought_signature_validator"  # the API's own stand-in for a signature


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def spelled(holder: Json, name: str) -> str:
    """The spelling that `holder` uses."""
    return name if holder.get(name) is not None else _snake(name)


def value_of(holder: Any, name: str) -> Any:
    return holder.get(spelled(holder, name)) if isinstance(holder, dict) else None


def both_spellings(*names: str) -> tuple[str, ...]:
    return (*names, *map(_snake, names))
