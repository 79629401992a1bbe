"""A message as typed parts, each of which knows its place in the provider's own form.

Fingerprints are stored, and must match when a host resends the message to any later release. So
a block that was once identified by its digest alone keeps that part, and what we have since
learned to read inside it follows as `detail` parts, which the fingerprint leaves out.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from library_of_context.model.plain import has_too_many_values

Path = tuple[str | int, ...]
Kind = Literal[
    "text",
    "call",
    "argument",  # one named argument of the call before it
    "arguments",  # all of a call's arguments, where they cannot be taken one by one
    "result",
    "output",  # text of the result before it, of a document, or of a tool that the provider ran
    "reasoning",
    "media",
    "other",  # state, or a block that we do not know: passed on, never changed
]
Medium = Literal["", "image", "audio", "video", "document"]
READABLE = ("text", "argument", "arguments", "output")
MOST_ARGUMENTS = 32  # an object with more is data, not a list of named values
_ESCAPE = re.compile(r"\\.")
_WHITESPACE = {r"\n": "\n", r"\r": "\r", r"\t": "\t"}


class Part(msgspec.Struct, frozen=True, gc=False):
    kind: Kind
    text: str = ""  # for media and unknown blocks, a digest
    path: Path = ()
    name: str = ""
    call_id: str = ""  # some providers give none
    failed: bool = False
    medium: Medium = ""
    detail: bool = False
    filed_as: str = ""  # on a first part: the role in the fingerprint, if not the message's


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_lines(value: Any) -> str:
    """A JSON result with real line breaks, so that no escape joins the word that follows it."""
    if isinstance(value, str):
        return value
    return _ESCAPE.sub(lambda found: _WHITESPACE.get(found[0], found[0]), as_text(value))


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def details(parts: Iterable[Part]) -> list[Part]:
    return [msgspec.structs.replace(part, detail=True) for part in parts]


def strings(value: Any, path: Path = (), field: str = "") -> Iterator[tuple[Path, str, str]]:
    """Each string inside `value`: its path, the name of the nearest field, and the text."""
    if isinstance(value, str):
        yield path, field, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from strings(child, (*path, key), key)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from strings(child, (*path, index), field)


def call_parts(call_id: str, name: str, arguments: Any, path: Path) -> list[Part]:
    """A call whose arguments are an object, or the JSON text of one."""
    call = Part("call", name=name, call_id=call_id)
    named = arguments
    if isinstance(arguments, str) and not has_too_many_values(arguments):
        try:
            named = msgspec.json.decode(arguments)
        except (ValueError, RecursionError):
            named = None
    if not isinstance(named, dict) or len(named) > MOST_ARGUMENTS:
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
    role = (parts[0].filed_as if parts else "") or role
    parts = [part for part in parts if not part.detail]
    parts = [part for part in parts if part.kind != "reasoning"] or parts  # hosts drop it at will
    said = [
        (part.kind, "" if part.kind == "result" else part.name, part.call_id, part.text)
        for part in parts
        if part.text or part.kind != "text"
    ]
    hashed = hashlib.sha256(msgspec.msgpack.encode((role, sorted(said, key=_by_argument))))
    return int.from_bytes(hashed.digest()[:8], signed=True)  # to fit a 64-bit column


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
