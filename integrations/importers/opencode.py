"""OpenCode's sessions, from its SQLite database or from what `opencode export` prints.

The database holds the sessions of every project. Each is read into the form of an export.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw
from msgspec.structs import replace

from library_of_context.dialects.blocks import inner, objects
from library_of_context.integrations.importers import blocks
from library_of_context.integrations.importers.found import Found, Ignored, Records, Said, Skipped
from library_of_context.integrations.importers.times import iso_time
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.ops import Entry

DATABASES = "opencode*.db"  # a build from another release channel adds its name
SQLITE_HEADER = b"SQLite format 3\0"
_BUSY_MILLISECONDS = 5000  # OpenCode may be running, and holds its lock only briefly
_SESSIONS = "SELECT id, parent_id, directory, revert FROM session ORDER BY time_created, id"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"


def recognises(record: Json) -> bool:
    return "messages" in record and inner(record, "info", "id") is not None


@contextmanager
def _connected(path: Path) -> Iterator[apsw.Connection]:
    try:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as database:
            database.set_busy_timeout(_BUSY_MILLISECONDS)
            yield database
    except apsw.SQLError:
        raise InputError(
            "it is a database, but not in OpenCode's layout. Give what its program exports"
        ) from None
    except (apsw.Error, UnicodeError) as error:
        raise InputError(f"the database cannot be read ({type(error).__name__})") from None


def folders_in(path: Path) -> set[object]:
    """Where the database's sessions were started."""
    with _connected(path) as database:
        return {folder for _, _, folder, _ in database.execute(_SESSIONS)}


def _messages(database: apsw.Connection, session_id: Any) -> list[Json]:
    return [
        {
            "info": {**json.loads(data), "id": message_id},
            "parts": [json.loads(part) for (part,) in database.execute(_PARTS, (message_id,))],
        }
        for message_id, data in database.execute(_MESSAGES, (session_id,))
    ]


def of_database(path: Path, is_wanted: Callable[[object], bool]) -> Records:
    """The sessions that were started in a wanted folder."""
    with _connected(path) as database:
        sessions: list[Any] = database.execute(_SESSIONS).fetchall()
        for session_id, parent, folder, revert in sessions:
            if not is_wanted(folder):
                continue
            place = f"session {session_id}"
            try:
                info = {"id": session_id, "parentID": parent, "revert": json.loads(revert or "{}")}
                yield place, {"info": info, "messages": _messages(database, session_id)}
            except (ValueError, TypeError, RecursionError):
                yield place, Skipped(place, "one of its rows is not a JSON object")


def _entries(role: str, part: Json) -> Iterator[Entry]:
    match part:
        case {"type": "text", "text": str(said)}:
            is_streaming = inner(part, "time", "start") and not inner(part, "time", "end")
            if not (is_streaming or part.get("synthetic") or part.get("ignored")):
                yield blocks.text(role, said)
        case {"type": "tool", "callID": str(call_id), "tool": str(name), "state": dict(state)}:
            status = state.get("status")
            if status != "pending":  # until then, its arguments are still arriving
                yield blocks.call(call_id, name, state.get("input"))
            if status in ("completed", "error"):
                output = state.get("output") or state.get("error") or ""
                yield blocks.result(call_id, str(output), failed=status == "error")


def _session(place: str, info: Json, messages: list[Any]) -> Iterator[Found]:
    undone_from, is_undone = inner(info, "revert", "messageID"), False
    parent = str(info.get("parentID") or "")
    origin = Origin("opencode", "", bool(parent), parent)
    for message in messages:
        match message:
            case {"info": {"role": "assistant", "summary": True}}:
                yield Ignored(place)
            case {"info": {"role": "user" | "assistant" as role} as head, "parts": parts}:
                is_undone = is_undone or bool(undone_from and head.get("id") == undone_from)
                marks: dict[str, Any] = {
                    "occurred_at": iso_time(inner(head, "time", "created")),
                    "abandoned": is_undone,
                    "delegated": bool(info.get("parentID")),
                }
                found: list[Found] = [
                    Said(place, info["id"], replace(entry, **marks), True, origin)
                    for part in objects(parts)
                    for entry in _entries(role, part)
                ]
                yield from found or [Ignored(place)]
            case _:
                yield Skipped(place, "a message needs `info` with a `role`, and `parts`")


def read(records: Records) -> Iterator[Found]:
    for place, record in records:
        match record:
            case {"info": {"id": str()} as info, "messages": list(messages)}:
                yield from _session(place, dict(info), messages)
            case _:
                yield Skipped(place, "a session needs `info` with an `id`, and `messages`")
