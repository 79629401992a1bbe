"""Entries for a record whose host has a message format of its own.

They take Anthropic's form, because it can say that a call failed.
"""

from library_of_context.model.events import call_event_id
from library_of_context.model.plain import Json
from library_of_context.ops import Entry


def entry(role: str, *blocks: Json, event_id: str | None = None) -> Entry:
    message = {"role": role, "content": list(blocks)}
    return Entry(message=message, dialect="anthropic", event_id=event_id)


def text(role: str, said: str) -> Entry:
    return entry(role, {"type": "text", "text": said.strip()})


def call(call_id: str, name: str, arguments: object) -> Entry:
    """A tool such as `apply_patch` takes bare text in place of named arguments."""
    named = arguments if isinstance(arguments, dict) else {"input": arguments} if arguments else {}
    block = {"type": "tool_use", "id": call_id, "name": name, "input": named}
    return entry("assistant", block, event_id=call_event_id(call_id, result=False))


def result(call_id: str, output: str, *, failed: bool = False) -> Entry:
    block = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": failed}
    return entry("user", block, event_id=call_event_id(call_id, result=True))
