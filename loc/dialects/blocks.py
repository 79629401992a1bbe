"""Helpers with which dialects read the blocks of a message that nobody has validated."""

from typing import Any

from library_of_context.dialects import media
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Kind, Medium, Part, Path, digest, strings
from library_of_context.model.plain import Json

# The media blocks of OpenAI and Anthropic. Gateways pass each one's blocks in the other's messages.
MEDIA_BLOCKS: dict[str, Medium] = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("document", "file", "input_file"), "document"),
    "input_audio": "audio",
}


def text_field(holder: Any, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str):
        raise InputError(f"`{key}` is missing or is not text")
    return value


def objects(value: Any) -> list[Json]:
    """The objects in a list that the provider, not we, will validate."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def inner(value: Any, *names: str) -> Any:
    """The value at a path of fields, or None if the way there is missing or is not an object."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def block_type(block: Json) -> Any:
    """LangChain wraps a block for which it has no standard form."""
    return inner(block, "value", "type") or block.get("type")


def is_compaction(block: Json) -> bool:
    """One with no summary stands for a compaction that failed, and has no effect."""
    held = block.get("value") or block
    summary = inner(held, "content") or inner(held, "encrypted_content")
    return bool(block_type(block) == "compaction" and summary)


def opaque(kind: Kind, block: Json, path: Path, medium: Medium = "") -> Part:
    """A part that stands for a whole block, less the fields that change when it is resent."""
    stable = {key: value for key, value in block.items() if key not in ("cache_control", "id")}
    return Part(kind, digest(stable), path, name=str(block.get("type")), medium=medium)


def media_part(medium: Medium, path: Path) -> Part:
    return Part("media", path=path, name=medium, medium=medium, detail=True)


def inline_media(value: Any, path: Path) -> list[Part]:
    """One part for all of `value` if a file is inside it, whatever its fields are called."""
    medium = next(filter(None, (media.medium_of(text) for _, _, text in strings(value))), None)
    return [media_part(medium, path)] if medium else []
