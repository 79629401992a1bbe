"""Copilot CLI's `events.jsonl`, which holds a session and its subagents.

A rewind removes events from the file, so every message in it is part of the conversation.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from library_of_context.dialects.blocks import inner, objects
from library_of_context.integrations.importers import blocks
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.ops import Entry


def recognises(record: Json) -> bool:
    return "data" in record and record.get("type") in ("session.start", "user.message")


def _entries(kind: str, data: Json) -> Iterator[Entry]:
    match kind, data:
        case "user.message", {"content": str(said)}:
            is_skill = str(data.get("source")).startswith("skill-")
            if not (is_skill or data.get("isAutopilotContinuation")):
                yield blocks.text("user", said)
        case "assistant.message", {"content": str(said)}:
            if said.strip():
                yield blocks.text("assistant", said)
            for call in objects(data.get("toolRequests")):
                name = str(call.get("name"))
                yield blocks.call(str(call.get("toolCallId")), name, call.get("arguments"))
        case "tool.execution_complete", {"toolCallId": str(call_id)}:
            output = inner(data, "result", "content") or inner(data, "error", "message") or ""
            yield blocks.result(call_id, str(output), failed=data.get("success") is False)


def read(records: Records, unnamed: str) -> Iterator[Found]:
    session_id = ""
    for place, record in records:
        match record:
            case {"type": "session.start", "data": {"sessionId": str(named)}}:
                session_id = session_id or named
                yield Ignored(place)
            case {"type": str(kind), "data": dict(data)} if isinstance(record, dict):
                # Early versions know a subagent only by the call that started it.
                agent = record.get("agentId") or data.get("parentToolCallId")
                thread = (session_id or unnamed) + (f"/{agent}" if agent else "")
                # A message with a source came from another agent, or from the host.
                delegated = bool(agent) or data.get("source") not in (None, "user")
                when = iso_time(record.get("timestamp"))
                origin = Origin("copilot", "", bool(agent), session_id if agent else "")
                entries = (
                    replace(e, occurred_at=when, delegated=delegated) for e in _entries(kind, data)
                )
                found: list[Found] = [Said(place, thread, e, True, origin) for e in entries]
                yield from found or [Ignored(place)]
            case _:
                yield Skipped(place, "an event needs `type` and `data`")
