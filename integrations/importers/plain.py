"""Lists of messages in any of the three dialects, bare or as the body of a request."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from library_of_context.integrations.importers.found import Found, Records, Said, Skipped
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.values import INSTRUCTION_ROLES
from library_of_context.ops import Entry
from library_of_context.ops.threads import DialectName

_TIMES = ("occurred_at", "timestamp", "created_at")
_DIGEST_CHARS = 8  # in a thread's name; a second import must find the thread, so this cannot change
_FIELDS = ("role", "content", *_TIMES)
_ROLES = {"human": "user", "ai": "assistant", "bot": "assistant", "model": "assistant"}
_TYPES: dict[DialectName, tuple[str, ...]] = {  # types of item or block that only it has
    "anthropic": ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"),
    "responses": (
        *("input_text", "output_text", "input_image", "function_call", "function_call_output"),
        *("custom_tool_call", "custom_tool_call_output", "reasoning"),
    ),
}


def _listed(record: object) -> list[Any] | None:
    """The messages of a record that is a whole conversation."""
    match record:
        case list():
            return record
        case {"messages": list(messages)} | {"input": list(messages)} if isinstance(record, dict):
            system = record.get("system") or record.get("instructions")
            return [{"role": "system", "content": system}, *messages] if system else messages
    return None


def _respelt(record: Any) -> Any:
    """A message with its fields and its role spelt as providers spell them."""
    if not isinstance(record, dict):
        return record
    message = {}
    for name, value in record.items():
        usual = name.strip().lower().replace("createdat", "created_at")
        message[usual if usual in _FIELDS else name] = value
    if isinstance(role := message.get("role"), str):
        role = role.strip().lower()
        message["role"] = _ROLES.get(role, role)
    return message


def recognises(record: object) -> bool:
    return bool(_listed(record)) or (isinstance(record, dict) and "role" in _respelt(record))


def _dialect(messages: list[Any]) -> DialectName:
    for message in messages:
        content = message.get("content")
        for item in (message, *(content if isinstance(content, list) else ())):
            for name, types in _TYPES.items():
                if isinstance(item, dict) and item.get("type") in types:
                    return name
    return "openai"


def thread_name(path: Path, *told_apart_by: object) -> str:
    """Files of one name stay apart, and a file that has grown keeps its thread."""
    digest = hashlib.sha256(ascii((str(path.resolve()), told_apart_by)).encode()).hexdigest()
    return f"{''.join(filter(str.isprintable, path.stem))}-{digest[:_DIGEST_CHARS]}"


def _thread(path: Path, number: int, records: list[tuple[str, Any]]) -> Iterator[Found]:
    records = [(place, _respelt(record)) for place, record in records]
    messages = [message for _, message in records if isinstance(message, dict)]
    turns = (m.get("content") for m in messages if str(m.get("role")) not in INSTRUCTION_ROLES)
    session_id, dialect = thread_name(path, number, next(turns, None)), _dialect(messages)
    for place, record in records:
        if not isinstance(record, dict):
            yield Skipped(place, "it is not an object")
            continue
        given = next((record[name] for name in _TIMES if record.get(name)), None)
        when = iso_time(given)
        if given and not when:
            yield Skipped(place, "its time is unclear. Write it as in 2024-03-04T10:00:00Z")
            continue
        message = {name: value for name, value in record.items() if name not in _TIMES}
        entry = Entry(message=message, dialect=dialect, occurred_at=when)
        yield Said(place, session_id, entry)


def read(records: Records, path: Path) -> Iterator[Found]:
    bare, number = [], 0
    for place, record in records:
        if (messages := _listed(record)) is None:
            bare.append((place, record))
        else:
            placed = [(f"{place}, message {n}", m) for n, m in enumerate(messages, 1)]
            yield from _thread(path, number := number + 1, placed)
    yield from _thread(path, 0, bare)
