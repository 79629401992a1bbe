"""Check a provider's message, and make an event of it."""

import re
from collections.abc import Container

from msgspec.structs import replace

from library_of_context.dialects import DIALECTS, Dialect
from library_of_context.dialects.base import FORGOTTEN
from library_of_context.model.errors import InputError
from library_of_context.model.events import Event, default_importance
from library_of_context.model.limits import MAX_MESSAGE_BYTES, MAX_NESTING, MAX_TEXT_CHARS
from library_of_context.model.parts import Part, fingerprint, readable
from library_of_context.model.plain import Json, encode, nests_deeper
from library_of_context.model.values import Role

# Their calls and results repeat stored text. Hosts put a prefix on the names of MCP tools.
_OWN_TOOLS = re.compile(
    r"(?:(?:search|read)_history|library_(?:consult|read|shelve\w*|desk_\w+|context_\w+))$"
)


def echoes_the_store(tool_name: str) -> bool:
    return bool(_OWN_TOOLS.search(tool_name))


def read_message(dialect: Dialect, message: Json, index: int) -> tuple[Role, list[Part]]:
    try:
        if nests_deeper(message, MAX_NESTING):
            raise InputError(f"it nests more than {MAX_NESTING} levels deep")
        return dialect.read(message)
    except InputError as error:
        raise InputError(
            f"Message {index} is not valid in the {dialect.name} dialect: {error}. "
            "Check the message, and that `dialect` names its format."
        ) from None


def native_event(
    dialect: Dialect, message: Json, when: tuple[float, int], echoing_calls: Container[str] = ()
) -> Event:
    """An event for a provider's message. Uses of our own tools are kept but not indexed."""
    role, parts = dialect.read(message)
    indexed, echo = [], False
    for part in parts:
        if part.kind in ("call", "result", "text"):
            by_id = part.kind == "result" and part.call_id
            echo = part.call_id in echoing_calls if by_id else echoes_the_store(part.name)
        if not echo:
            indexed.append(part)
    content = readable(indexed)
    # Nobody chooses the size of a tool's result, and a refusal would end the agent's run.
    is_too_long = len(content) > MAX_TEXT_CHARS and not any(p.kind == "result" for p in parts)
    if is_too_long or len(encode(message)) > MAX_MESSAGE_BYTES:
        raise InputError(
            f"A message may take {MAX_MESSAGE_BYTES >> 20} MiB, and hold {MAX_TEXT_CHARS:,} "
            "characters unless it is a tool's result. Split it, or leave out its media."
        )
    return Event(
        role=role,
        content=content,
        fingerprint=fingerprint(role, parts),
        occurred_at=when[0],
        utc_offset=when[1],
        importance=default_importance(role),
        dialect=dialect.name,
        native=message,
    )


def emptied(event: Event) -> Event:
    """What stays in its place: no text, but enough for calls and results still to pair."""
    skeleton = None
    if event.dialect and event.native:
        skeleton = DIALECTS[event.dialect].skeleton(event.native)
    return replace(
        event,
        content=FORGOTTEN,
        metadata={},
        native=skeleton,
        tokens=0,
        forgotten=True,
        released=event.protected,
    )
