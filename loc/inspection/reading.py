"""Read a provider's message as labelled texts."""

from collections.abc import Iterator, Sequence

from library_of_context.dialects import DIALECTS
from library_of_context.model.events import Event
from library_of_context.model.parts import READABLE, Part, strings
from library_of_context.model.plain import Json

Labelled = tuple[str, str]


def _prose(message: Json, parts: Sequence[Part]) -> Iterator[Labelled]:
    """Text that no part gives, such as reasoning. Signatures, ids and types have no spaces."""
    read = {part.path for part in parts if part.kind in (*READABLE, "media")}
    holders = {path[:-1] for path in read}  # a call's arguments may be inside JSON text
    for path, field, text in strings(message):
        is_read = path in holders or any(path[: end + 1] in read for end in range(len(path)))
        if " " in text and not is_read:
            yield field, text


def labelled(message: Json, parts: Sequence[Part]) -> list[Labelled]:
    prose = list(_prose(message, parts))
    found: list[Labelled] = []
    for part in parts:
        if part.kind == "reasoning":
            found += [("reasoning", text) for _, text in prose] or [("reasoning", "")]
            prose = []
        elif part.kind == "call":
            found.append((f"call {part.call_id}".strip(), part.name))
        elif part.kind == "result":
            found.append((f"{'failed ' * part.failed}result of {part.call_id or part.name}", ""))
        elif part.kind in READABLE:
            found.append((part.name, part.text))
        else:
            found.append((part.name, ""))
    return found + prose


def of_event(event: Event) -> list[Labelled]:
    """All of it, where `content` leaves out reasoning and the results of our own tools."""
    if event.dialect and event.native:
        return labelled(event.native, DIALECTS[event.dialect].read(event.native)[1])
    return [("", event.content)]
