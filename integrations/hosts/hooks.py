"""Answer one hook event of Claude Code or Codex: record it, and give back what the host lost."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.hosts.wrappers import is_from_host
from library_of_context.integrations.hosts.project import branch_at
from library_of_context.integrations.importers import claude_code, codex
from library_of_context.integrations.importers.entries import Checker
from library_of_context.model.errors import InputError
from library_of_context.model.parts import as_text
from library_of_context.model.plain import Json, loads
from library_of_context.model.projects import Origin
from library_of_context.model.values import check_id
from library_of_context.protocols.hooks.forwarding import HookCall
from library_of_context.text.redaction import redacted

# Claude Code takes 10,000 characters. Codex takes 2,500 tokens, which it reckons at four bytes.
_MAX_BYTES = 9000
_SUBJECT_CHARS = 4000  # of the user's message; a search reads no more
_BULKY_CHARS = 2000  # a shorter value of one of these fields is cheap to keep
_BULKY_FIELDS = ("originalFile", "structuredPatch", "base64", "data")  # a whole file, or an image


def _output(response: Any, name: str = "") -> Iterator[str]:
    """The text in a tool's response, which has another shape for each tool."""
    match response:
        case dict():
            for key, value in response.items():
                if key != "type" and not (key in _BULKY_FIELDS and len(str(value)) > _BULKY_CHARS):
                    yield from _output(value, key)
        case list():
            for value in response:
                yield from _output(value, name)
        case str() if name in ("", "text", "content", "stdout", "output"):
            yield response
        case _ if response or (response == 0 and response is not False):
            yield f"{name}: {as_text(response)}" if name else as_text(response)


def _said(host: str, role: str, text: object) -> Iterator[ops.Entry]:
    if host == "codex":
        return codex.entries({"type": "message", "role": role, "content": text or ""})
    return claude_code.entries(role, text or "")


def _used(host: str, event: Json) -> Iterator[ops.Entry]:
    call_id, name, given = event.get("tool_use_id"), event.get("tool_name"), event.get("tool_input")
    output = "\n".join(filter(None, _output(event.get("tool_response", event.get("error")))))
    if host == "codex":
        call = {"type": "function_call", "name": name, "arguments": as_text(given or {})}
        for item in call, {"type": "function_call_output", "output": output}:
            yield from codex.entries({**item, "call_id": call_id})
        return
    call = {"type": "tool_use", "id": call_id, "name": name, "input": given or {}}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
    yield from claude_code.entries("assistant", [call])
    yield from claude_code.entries("user", [result | {"is_error": "error" in event}])


def _thread(host: str, event: Json) -> str:
    """The same as the proxy's name for it."""
    if not isinstance(session_id := event.get("session_id"), str):
        raise InputError("The hook's input has no `session_id`. `setup` registers the hook.")
    if host == "codex":
        return str(event.get("agent_id") or session_id)
    return claude_code.thread_of(session_id, event.get("agent_id"))


def _origin(host: str, event: Json) -> Origin:
    branch = branch_at(Path(folder)) if isinstance(folder := event.get("cwd"), str) else ""
    parent = event["session_id"] if event.get("agent_id") else ""
    return Origin(host, branch, bool(parent), parent)


def answer(
    host: str,
    event: Json,
    call: Callable[[ops.Op[Any]], Any],
    *,
    user_id: str | None = None,
    private: bool = False,
    proxied: bool = False,
    recent_only: bool = False,
) -> str:
    """The context to hand to the host, if any. `proxied` says that the proxy is recording."""
    session_id, checker = _thread(host, event), Checker()
    common = {"session_id": session_id, "user_id": user_id, "proxied": proxied, "as_operator": True}

    def record(entries: Iterator[ops.Entry]) -> None:
        checked = (checker.checked(session_id, entry) for entry in entries)
        if kept := [each[0] for each in checked if each]:
            fields = {"entries": kept, "origin": _origin(host, event), "private": private}
            call(ops.parse(ops.Ingest, common | fields | {"live": True, "from_hook": True}))

    def brief(room: int, **fields: Any) -> str:
        fields |= {"max_bytes": room, "recent_only": recent_only}
        return str(call(ops.parse(ops.Brief, common | fields)))

    match event.get("hook_event_name"):
        case "SessionStart":
            line = (
                f"This conversation's session_id is {session_id} for the tools "
                "library_context_search, library_context_read and library_context_protect.\n"
            )
            room = _MAX_BYTES - len(line.encode(errors="replace"))
            if event.get("source") in ("startup", "clear"):
                return line + brief(room, is_new=True)
            return line + brief(room, compacted=event.get("source") == "compact")
        case "UserPromptSubmit":
            record(_said(host, "user", prompt := str(event.get("prompt") or "").strip()))
            if prompt and not is_from_host(prompt):
                return brief(_MAX_BYTES, subject=redacted(prompt)[:_SUBJECT_CHARS])
        case "PostToolUse" | "PostToolUseFailure":
            record(_used(host, event))
        case "SubagentStop" if event.get("agent_type") == "":
            pass  # one of Claude Code's own, such as the one that writes a summary
        case "Stop" | "SubagentStop":
            record(_said(host, "assistant", event.get("last_assistant_message")))
    return ""


def output(
    asked: HookCall, call: Callable[[ops.Op[Any]], Any], *, recent_only: bool = False
) -> bytes:
    """What the hook prints. With `recent_only`, older sessions are not searched."""
    check_id("--namespace", asked.collection)
    if not isinstance(event := loads(asked.event), dict):
        raise InputError("A hook's input is a JSON object. `setup` registers the hook.")
    context = answer(
        asked.host,
        event,
        lambda op: call(replace(op, collection=asked.collection)),
        user_id=asked.user_id or None,
        private=asked.private,
        recent_only=recent_only,
        proxied=asked.proxied,
    )
    if not context:
        return b""
    added = {"hookEventName": event["hook_event_name"], "additionalContext": context}
    return f"{json.dumps({'hookSpecificOutput': added})}\n".encode()
