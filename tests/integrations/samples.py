"""Small records in each host's format, and ways to see what a database holds."""

import itertools
import json
import sqlite3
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


def gemini(kind, content, **more):
    return {"id": f"m{next(_numbers)}", "timestamp": WHEN, "type": kind, "content": content, **more}


_ASKED = {"id": "t1", "name": "Bash", "args": {"command": "cat boat"}}
_ANSWER = {"functionResponse": {"id": "t1", "name": "Bash", "response": {"output": "Petrel"}}}
_LOOKING = gemini("gemini", "Looking.", thoughts=[{"subject": "Hm."}])
GEMINI = [
    {"sessionId": "s1", "projectHash": "ab", "kind": "main"},
    gemini("user", [{"text": "<session_context>It is Friday.</session_context>"}]),
    gemini("user", [{"text": "Check the café's boat."}]),
    {"$set": {"lastUpdated": WHEN}},
    _LOOKING,
    _LOOKING | {"toolCalls": [_ASKED | {"result": [_ANSWER]}]},
    gemini("user", [_ANSWER]),
    gemini("info", "An update is ready."),
    gemini("gemini", "It is Petrel.\n"),
    {"$patch": {"updates": [{"id": _LOOKING["id"], "toolCalls": [{"id": "t1", "result": "…"}]}]}},
    gemini("user", [{"text": "yes"}]),
    gemini("user", "yes"),
]


def copilot(kind, agent=None, **data):
    head = {"type": kind, "id": f"e{next(_numbers)}", "timestamp": WHEN, "data": data}
    return head | ({"agentId": agent} if agent else {})


COPILOT = [
    copilot("session.start", sessionId="s1"),
    copilot("user.message", content="Check the café's boat.", transformedContent="<now/>Check"),
    copilot("system.message", content="You are a terminal assistant."),
    copilot("user.message", content="How to read a boat's papers.", source="skill-boats"),
    copilot(
        "assistant.message",
        content="Looking.",
        toolRequests=[{"toolCallId": "t1", "name": "Bash", "arguments": {"command": "cat boat"}}],
    ),
    copilot("tool.execution_start", toolCallId="t1"),
    copilot("tool.execution_complete", toolCallId="t1", success=True, result={"content": "Petrel"}),
    copilot("assistant.message", content="It is Petrel.\n", toolRequests=[]),
    copilot("user.message", content="yes"),
    copilot("user.message", content="yes"),
]
TRANSCRIPTS = {"claude-code": CLAUDE, "codex": CODEX}
LOGS = {**TRANSCRIPTS, "gemini": GEMINI, "copilot": COPILOT}


def opencode(role, *parts, **more):
    info = {"id": f"m{next(_numbers):06}", "role": role, "time": {"created": 1741944600000}}
    listed = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": info | more, "parts": listed}


_STEP = {"status": "completed", "input": {"command": "cat boat"}, "output": "Petrel"}
OPENCODE = {
    "info": {"id": "s1"},
    "messages": [
        opencode(
            "user", "Check the café's boat.", {"type": "text", "text": "A file.", "synthetic": True}
        ),
        opencode(
            "assistant",
            {"type": "reasoning", "text": "Hm."},
            "Looking.",
            {"type": "tool", "tool": "Bash", "callID": "t1", "state": _STEP},
        ),
        opencode("assistant", "It is Petrel.\n"),
        opencode("user", {"type": "compaction"}),
        opencode("assistant", "A summary.", summary=True),
        opencode("user", "yes"),
        opencode("user", "yes"),
        opencode("assistant", {"type": "text", "text": "Then I wi", "time": {"start": 1}}),
    ],
}


def opencode_database(path, *sessions):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, directory, revert, time_created);
            CREATE TABLE message (id, session_id, data, time_created);
            CREATE TABLE part (id, message_id, data);
        """)
        for session in sessions:
            info = session["info"]
            revert = json.dumps(info["revert"]) if "revert" in info else None
            row = info["id"], info.get("parentID"), info.get("directory"), revert
            database.execute("INSERT INTO session VALUES (?, ?, ?, ?, 1)", row)
            for message in reversed(session["messages"]):
                head = dict(message["info"])
                row = (name := head.pop("id")), info["id"], json.dumps(head)
                database.execute("INSERT INTO message VALUES (?, ?, ?, 1)", row)
                rows = [(n, name, json.dumps(part)) for n, part in enumerate(message["parts"])]
                database.executemany("INSERT INTO part VALUES (?, ?, ?)", reversed(rows))
    return path


def claude_ai(sender, *content, **more):
    listed = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    head = {"uuid": f"m{next(_numbers)}", "sender": sender, "created_at": WHEN}
    return {**head, "text": "This block is not supported.", "content": listed, **more}


CLAUDE_AI = {
    "uuid": "s1",
    "chat_messages": [
        claude_ai("human", "Check the café's boat."),
        claude_ai(
            "assistant",
            {"type": "thinking", "thinking": "Hm."},
            "Looking.",
            {"type": "tool_use", "name": "Bash", "input": {"command": "cat boat"}},
            {"type": "tool_result", "content": [{"type": "text", "text": "Petrel", "uuid": "b"}]},
            "It is Petrel.\n",
        ),
        claude_ai("human", "yes"),
        claude_ai("human", text="yes"),
    ],
}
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
