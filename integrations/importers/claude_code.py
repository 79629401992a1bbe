"""Claude Code transcripts. Each block is an entry, as hooks see the blocks one at a time."""

from collections.abc import Iterator

from msgspec.structs import replace

from library_of_context.hosts.wrappers import typed
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.events import call_event_id
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.ops import Entry

_BY_THE_HOST = ("isMeta", "isCompactSummary", "isApiErrorMessage")


def recognises(record: Json) -> bool:
    """A session that was left at once has only bookkeeping, which names no session."""
    if "role" in record or "type" not in record or isinstance(record.get("message"), str):
        return False
    return not record.keys().isdisjoint(("sessionId", "leafUuid", "isSnapshotUpdate"))


def thread_of(session_id: str, agent_id: object) -> str:
    return f"{session_id}/{agent_id}" if agent_id else session_id


def entries(role: str, content: object, when: str | None = None) -> Iterator[Entry]:
    for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        event_id = None
        match block:
            case {"type": "thinking" | "redacted_thinking"}:
                continue
            case {"type": "text", "text": str(text)}:
                text = typed(text.strip()) if role == "user" else text.strip()
                block = {"type": "text", "text": text}
            case {"type": "tool_use", "id": call_id}:
                event_id = call_event_id(call_id, result=False)
            case {"type": "tool_result", "tool_use_id": call_id}:
                event_id = call_event_id(call_id, result=True)
        message = {"role": role, "content": [block]}
        yield Entry(message=message, dialect="anthropic", event_id=event_id, occurred_at=when)


def read(records: Records) -> Iterator[Found]:
    chains: dict[str, str] = {}  # early versions give a subagent no id: its first record's serves
    seen: set[str] = set()  # a resumed session may write its records again
    for place, record in records:
        if not isinstance(record, dict):
            yield Skipped(place, "it is not an object")
            continue
        uuid, agent = str(record.get("uuid", place)), record.get("agentId")
        if record.get("isSidechain") and not agent:
            agent = chains[uuid] = chains.get(str(record.get("parentUuid")), uuid)
        match record:
            case _ if uuid in seen or any(map(record.get, _BY_THE_HOST)):
                yield Ignored(place)
                continue
            case {"origin": {"kind": "task-notification"}} | {
                "attachment": {"commandMode": "task-notification"}
            }:
                yield Ignored(place)
                continue
            case {"type": "user" | "assistant" as role, "message": {"content": content}}:
                pass
            case {"attachment": {"type": "queued_command", "prompt": content}}:
                role = "user"  # typed while the model was at work
            case {"type": "user" | "assistant"} | {"message": {"role": _}}:
                yield Skipped(place, "it needs a `message`, and the `type` user or assistant")
                continue
            case _:
                yield Ignored(place)
                continue
        if not isinstance(session_id := record.get("sessionId"), str):
            yield Skipped(place, "`sessionId` is missing")
            continue
        seen.add(uuid)
        thread, when = thread_of(session_id, agent), iso_time(record.get("timestamp"))
        branch = str(record.get("gitBranch") or "")
        origin = Origin("claude-code", branch, bool(agent), session_id if agent else "")
        found: list[Found] = [
            Said(place, thread, replace(entry, delegated=bool(agent)), True, origin)
            for entry in entries(role, content, when)
        ]
        yield from found or [Ignored(place)]
