"""Codex rollouts. Only `response_item` is read, as `event_msg` repeats it.

Early versions wrote a header and then bare items, with no `payload` around them and no times.

Recent models call their tools from a script. A hook sees each call that the script makes, and the
rollout has the script and its output. So these name the hook's events that they are the same as.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from library_of_context.dialects.blocks import inner
from library_of_context.hosts.wrappers import is_from_host
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.events import call_event_id
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.ops import Entry

_STEP_ID = re.compile(r"exec-[0-9a-f-]{36}")
_KEPT = ("type", "call_id", "name", "namespace", "arguments", "input", "output", "action")


def recognises(record: Json) -> bool:
    if "payload" in record:
        return record.get("type") in ("session_meta", "response_item")
    return _is_early_header(record) or record.get("record_type") == "state"


def _is_early_header(record: Json) -> bool:
    fields = record.keys()
    is_other = fields & {"type", "role", "Role", "messages", "input", "mapping"}
    return {"id", "timestamp"} <= fields and not is_other


def _blocks(role: str, content: object) -> Iterator[object]:
    kind = "input_text" if role == "user" else "output_text"
    for block in content if isinstance(content, list) else [{"text": content}]:
        match block:
            case {"text": str(text)}:
                text = text.strip()
                if not (role == "user" and is_from_host(text)):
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
    step_ids: list[str] = []

    def noting_steps(records: Records) -> Records:
        for place, record in records:
            name = inner(record, "payload", "item", "id")
            if isinstance(name, str) and _STEP_ID.fullmatch(name):
                step_ids.append(name)
            yield place, record

    script: list[Said] = []  # held back until its output
    for found in _read(noting_steps(records), unnamed):
        if not isinstance(found, Said):
            yield found
            continue
        kind = found.entry.message.get("type")
        if kind == "custom_tool_call_output" and script:
            for said in *script, found:
                ids = tuple(call_event_id(name, result=said is found) or "" for name in step_ids)
                yield said._replace(entry=replace(said.entry, same_as=ids))
            script = []
        else:
            yield from script
            script = [found] if kind == "custom_tool_call" else []
            yield from [] if script else [found]
        step_ids.clear()
    yield from script


def _origin(meta: Json) -> Origin:
    subagent = inner(meta, "source", "subagent")
    parent = inner(subagent, "thread_spawn", "parent_thread_id") or ""
    return Origin("codex", str(inner(meta, "git", "branch") or ""), bool(subagent), str(parent))


def _read(records: Records, unnamed: str) -> Iterator[Found]:
    session_id, began, origin = "", None, Origin("codex")
    for place, record in records:
        if not isinstance(record, dict):
            yield Skipped(place, "it is not an object")
            continue
        item: object = None
        match record:
            case {"type": "session_meta", "payload": {"id": str(named)} as meta}:
                origin = origin.over(_origin(meta))
                session_id = session_id or named  # a fork goes on with its parent's record
            case {"type": "response_item", "payload": dict(item)}:
                pass
            case {"type": kind, "payload": _} if kind != "response_item":
                pass
            case {"id": str(named), "timestamp": stamp} if _is_early_header(record):
                session_id, began = session_id or named, iso_time(stamp)
            case {"record_type": _}:
                pass
            case {"type": kind} if kind != "response_item":
                item = record
            case _:
                yield Skipped(place, "it is not a rollout record")
                continue
        when = iso_time(record.get("timestamp")) or began if item else None
        delegated = origin.is_subagent or inner(item, "type") == "agent_message"
        found: list[Found] = [
            Said(place, session_id or unnamed, replace(entry, delegated=delegated), True, origin)
            for entry in entries(item, when)
        ]
        yield from found or [Ignored(place)]
