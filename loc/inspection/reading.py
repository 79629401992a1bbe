"""Read a provider's message as labelled texts."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from library_of_context.dialects import DIALECTS
from library_of_context.model.events import Event
from library_of_context.model.parts import READABLE, Part, Path, strings
from library_of_context.model.plain import Json

Labelled = tuple[str, str]
_CALL = "call "
GIST_CHARS, _PATH_CHARS = 70, 36  # enough to know an event by, and a file
# Fields that hold no words for the model, unless they have a space: ids, types, seals and files.
_BOOKKEEPING = re.compile(
    r"role|\w*type|\w*id|name|namespace|status|phase|format|ttl|model|data|bytes"
    r"|\w*signature|(?:encrypted|redacted)\w*",
    re.IGNORECASE,
)


def _unread(message: Json, parts: Sequence[Part]) -> Iterator[tuple[Path, str, str]]:
    """Text that no part gives, such as reasoning, or the name of a tool that a result loads."""
    read = {part.path for part in parts if part.kind in (*READABLE, "media")}
    holders = {path[:-1] for path in read}  # a call's arguments may be inside JSON text
    for path, field, text in strings(message):
        if not text or (" " not in text and (text == "{}" or _BOOKKEEPING.fullmatch(field))):
            continue
        if not (path in holders or any(path[: end + 1] in read for end in range(len(path)))):
            yield path, field, text


def labelled(message: Json, parts: Sequence[Part]) -> list[Labelled]:
    unread = {path: (field, text) for path, field, text in _unread(message, parts)}
    found: list[Labelled] = []
    for part in parts:
        if part.kind in ("reasoning", "other"):
            label = "reasoning" if part.kind == "reasoning" else part.name
            inside = [path for path in unread if path[: len(part.path)] == part.path]
            found += [(label, unread.pop(path)[1]) for path in inside] or [(label, "")]
        elif part.kind == "call":
            found.append((f"{_CALL}{part.call_id}".strip(), part.name))
        elif part.kind == "result":
            found.append((f"{'failed ' * part.failed}result of {part.call_id or part.name}", ""))
        else:
            found.append((part.name, part.text if part.kind in READABLE else ""))
    return [*found, *unread.values()]


def calls_among(texts: Sequence[Labelled]) -> dict[str, str]:
    """By id, each call's name with its first argument."""
    calls = {}
    for (label, name), (next_label, argument) in pairwise([*texts, (_CALL, "")]):
        if label.startswith(_CALL):
            said = "" if next_label.startswith(_CALL) else argument
            if len(said) > _PATH_CHARS and " " not in said:  # a path is known by its end
                said = f"…{said[-_PATH_CHARS:]}"
            calls[label.removeprefix(_CALL)] = f"{name} {said}"[:GIST_CHARS].strip()
    return calls


def of_event(event: Event) -> tuple[list[Labelled], list[str]]:
    """Its texts, and the ids of the calls that it makes or answers.

    These are all of its texts, where `content` leaves out reasoning and our own tools' results.
    """
    if not (event.dialect and event.native):
        return [("", event.content)], []
    parts = DIALECTS[event.dialect].read(event.native)[1]
    return labelled(event.native, parts), [part.call_id for part in parts if part.call_id]
