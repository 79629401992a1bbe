"""Codex rollouts. Only `response_item` is read, as `event_msg` repeats it."""

import re
from collections.abc import Iterator

from library_of_context.core.ops import Entry
from library_of_context.core.plain import Json
from library_of_context.integrations.transcripts.found import (
    Found,
    Ignored,
    Records,
    Said,
    Skipped,
    call_event_id,
    iso_time,
)

_INJECTED = re.compile(
    r"<(?:environment_context|user_instructions|turn_aborted|skill|recommended_plugins"
    r"|codex_internal_context|hook_prompt)\b|# AGENTS\.md instructions"
)
_KEPT = ("type", "call_id", "name", "namespace", "arguments", "input", "output")


def recognises(record: Json) -> bool:
    return "payload" in record and record.get("type") in ("session_meta", "response_item")


def _blocks(role: str, content: object) -> Iterator[object]:
    kind = "input_text" if role == "user" else "output_text"
    for block in content if isinstance(content, list) else [{"text": content}]:
        match block:
            case {"text": str(text)}:
                text = text.strip()
                if not (role == "user" and _INJECTED.match(text) and text.endswith(">")):
                    yield {"type": kind, "text": text}
            case _:
                yield block


def entries(item: object, when: str | None = None) -> Iterator[Entry]:
    """Developer messages are left out: they hold the host's rules, and what hooks injected."""
    messages: list[Json] = []
    event_id = None
    match item:
        case {"type": "message", "role": "user" | "assistant" as role, "content": content}:
            messages = [{"role": role, "content": [b]} for b in _blocks(role, content)]
        case {"type": "agent_message", "content": content}:
            messages = [{"role": "user", "content": [*_blocks("user", content)]}]
        case {"type": str(kind), "call_id": call_id} if isinstance(item, dict):
            event_id = call_event_id(call_id, result=kind.endswith("_output"))
            messages = [{key: item[key] for key in _KEPT if item.get(key) is not None}]
            if isinstance(output := item.get("output"), dict):
                messages[0]["output"] = output.get("content", [output])
    for message in messages:
        yield Entry(message=message, dialect="responses", event_id=event_id, occurred_at=when)


def read(records: Records, unnamed: str) -> Iterator[Found]:
    session_id = ""
    for place, record in records:
        found: list[Found] = []
        match record:
            case {"type": "session_meta", "payload": {"id": str(named)}}:
                session_id = session_id or named  # a fork goes on with its parent's record
            case {"type": "response_item", "payload": dict(item)} if isinstance(record, dict):
                when = iso_time(record.get("timestamp"))
                found = [Said(place, session_id or unnamed, e, True) for e in entries(item, when)]
            case {"type": kind} if kind != "response_item":
                pass
            case _:
                found = [Skipped(place, "it is not a rollout record")]
        yield from found or [Ignored(place)]
