"""A message as typed parts, each of which knows its place in the provider's own form."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from library_of_context.core.plain import Json

Path = tuple[str | int, ...]
Kind = Literal[
    "text",
    "call",
    "argument",  # one named argument of the call before it
    "arguments",  # all of a call's arguments, where they cannot be taken one by one
    "result",
    "output",  # text of the result before it, or of a document
    "reasoning",
    "media",
    "other",  # a block that we do not know: passed on, never changed
]
READABLE = ("text", "argument", "arguments", "output")
_MOST_ARGUMENTS = 32


class Part(msgspec.Struct, frozen=True):
    kind: Kind
    text: str = ""  # for media and unknown blocks, a digest
    path: Path = ()
    name: str = ""
    call_id: str = ""
    failed: bool = False


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def opaque(kind: Kind, block: Json, path: Path) -> Part:
    stable = {key: value for key, value in block.items() if key not in ("cache_control", "id")}
    digest = hashlib.sha256(msgspec.json.encode(stable, order="sorted")).hexdigest()
    return Part(kind, digest, path, name=str(block.get("type")))


def call_parts(call_id: str, name: str, arguments: Any, path: Path) -> list[Part]:
    """A call whose arguments are an object, or the JSON text of one."""
    call = Part("call", name=name, call_id=call_id)
    named = arguments
    if isinstance(arguments, str):
        try:
            named = msgspec.json.decode(arguments)
        except (ValueError, RecursionError):
            named = None
    if not isinstance(named, dict) or len(named) > _MOST_ARGUMENTS:
        return [call, Part("arguments", as_text(arguments), path)]
    return [call, *(Part("argument", as_text(v), (*path, k), name=k) for k, v in named.items())]


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def replaced(value: Any, path: Path, new: Any) -> Any:
    """A copy of `value` with `new` at `path`. A path may lead into JSON text."""
    if not path:
        return new
    if isinstance(value, str):
        return as_text(replaced(msgspec.json.decode(value), path, new))
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def fingerprint(role: str, parts: Sequence[Part]) -> int:
    """Equal for messages that say the same, however a client spells or marks them."""
    parts = [part for part in parts if part.kind != "reasoning"] or parts  # hosts drop it at will
    said = [(p.kind, p.name, p.call_id, p.text) for p in parts if p.text or p.kind != "text"]
    digest = hashlib.sha256(msgspec.msgpack.encode((role, sorted(said, key=_by_argument))))
    return int.from_bytes(digest.digest()[:8], signed=True)


def _by_argument(said: tuple[str, str, str, str]) -> str:
    """Clients reorder a call's arguments. The sort is stable, so all else keeps its order."""
    return said[1] if said[0] == "argument" else ""


def readable(parts: Sequence[Part]) -> str:
    """What is searched and read back. Reasoning and media data are left out."""
    lines = []
    for part in parts:
        if part.kind == "call":
            lines.append(f"[call {part.name}]")
        elif part.kind == "media":
            lines.append(f"[{part.name}]")
        elif part.kind == "argument":
            lines.append(f"{part.name}: {part.text}")
        elif part.kind in READABLE and part.text:
            lines.append(part.text)
    return "\n".join(lines)
