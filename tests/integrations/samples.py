"""Small records in each host's format, and ways to see what a database holds."""

import itertools
import json
from contextlib import closing

from library_of_context.integrations.importers.importer import Importer
from library_of_context.protocols.config import Config
from library_of_context.protocols.link import Link
from library_of_context.store.archive import EventLine, ThreadLine
from library_of_context.store.opening import open_store

TOKEN = "ghp_" + "aB3" * 12
WHEN = "2025-03-14T09:30:00.000Z"
_numbers = itertools.count(1)


def claude(role, content, session="s1", **more):
    head = {"type": role, "sessionId": session, "uuid": f"u{next(_numbers)}", "timestamp": WHEN}
    return {**head, "message": {"role": role, "content": content}, **more}


def claude_step(call_id, name, given, output, **more):
    call = {"type": "tool_use", "id": call_id, "name": name, "input": given}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
    return [claude("assistant", [call], **more), claude("user", [result], **more)]


def codex(kind="response_item", /, **payload):
    return {"timestamp": WHEN, "type": kind, "payload": payload}


def codex_said(role, *texts):
    kind = "output_text" if role == "assistant" else "input_text"
    return codex(type="message", role=role, content=[{"type": kind, "text": t} for t in texts])


def codex_step(call_id, name, given, output):
    return [
        codex(type="function_call", call_id=call_id, name=name, arguments=json.dumps(given)),
        codex(type="function_call_output", call_id=call_id, output=output),
    ]


def node(parent, role, text):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "content": content, "create_time": 1741944600.5}
    return {"parent": parent, "message": message}


CLAUDE = [
    {"type": "summary", "summary": "Harbour work"},
    claude("user", "Check the café's boat."),
    claude("assistant", [{"type": "thinking", "thinking": "Hm.", "signature": "x"}]),
    claude("assistant", [{"type": "text", "text": "Looking."}]),
    *claude_step("t1", "Bash", {"command": "cat boat"}, "Petrel"),
    claude("assistant", [{"type": "text", "text": "It is Petrel.\n"}]),
    claude("user", "yes"),
    claude("user", "yes"),
]
CODEX = [
    codex("session_meta", id="s1"),
    codex_said("developer", "Sandbox rules."),
    codex_said(
        "user",
        "# AGENTS.md instructions for /p\n\n<INSTRUCTIONS>Be brief.</INSTRUCTIONS>",
        "<environment_context>\n<cwd>/p</cwd>\n</environment_context>",
    ),
    codex_said("user", "Check the café's boat."),
    codex("event_msg", type="user_message", message="Check the café's boat."),
    codex(type="reasoning", encrypted_content="x"),
    codex_said("assistant", "Looking."),
    *codex_step("t1", "Bash", {"command": "cat boat"}, "Petrel"),
    codex_said("assistant", "It is Petrel.\n"),
    codex_said("user", "yes"),
    codex_said("user", "yes"),
]
TRANSCRIPTS = {"claude-code": CLAUDE, "codex": CODEX}
SAID = [
    "Check the café's boat.",
    "Looking.",
    "[call Bash]\ncommand: cat boat",
    "Petrel",
    "It is Petrel.",
    "yes",
    "yes",
]
CHATGPT = [
    {
        "conversation_id": "c1",
        "current_node": "new",
        "mapping": {
            "root": {"parent": None, "message": None},
            "old": node("ask", "assistant", "Call the boat Albatross."),
            "ask": node("root", "user", "Name my boat."),
            "new": node("ask", "assistant", "Call the boat Petrel."),
        },
    }
]
_STATE = {"path": [[1, 1]], "through": 1, "abandoned": [[1, 1]]}
_HOME = {"collection": "default", "session_id": "s"}
EXPORT = [
    {"type": "library-of-context-export", "format": 1},
    {
        "type": "event",
        **_HOME,
        "event": {"role": "user", "content": "Go.", "fingerprint": 1, "occurred_at": 1.0}
        | {
            "sequence": 1,
            "event_id": "a",
            "dialect": "openai",
            "native": {"role": "user", "content": "Go."},
        },
    },
    {"type": "thread", **_HOME, "state": _STATE, "aliases": [[1, 1]], "tombstones": []},
]


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def saved(path, content):
    """Text or bytes as they are; anything else as the path's suffix says."""
    if not isinstance(content, str | bytes):
        content = jsonl(content) if path.suffix == ".jsonl" else json.dumps(content, indent=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def link_to(database):
    return Link(Config(database, embedder="none"), "command")


def imported(database, *paths, **options):
    """The tally, with the warnings as `warnings`."""
    warnings = []
    with link_to(database) as link:
        importer = Importer(link.call, warnings.append, **options)
        for path in paths:
            importer.add(path)
    importer.tally.warnings = warnings
    return importer.tally


def stored(database):
    """Each thread's events."""
    threads = {}
    with closing(open_store(database, read_only=True)) as store:
        for line in store.export(None, None):
            if isinstance(line, EventLine | ThreadLine):
                events = threads.setdefault(line.session_id, [])
                events += [line.event] if isinstance(line, EventLine) else []
    return threads


def texts(database):
    return {name: [e.content for e in some] for name, some in stored(database).items()}
