"""The features, and how each is called through each interface that offers it."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from bench.features.site import USER, Site
from bench.filling import THREAD, settle

Fields = dict[str, Any]
INTERFACES = "Python", "HTTP", "MCP", "Proxy", "Command or hook"
_TRANSCRIPT_SHARE = 0.3  # of the usual size, in messages: 300 is an agent's afternoon


class Feature(NamedTuple):
    name: str
    fields: Callable[[Site], Fields]  # new ones for each call; making them is not timed
    python: Callable[[Site, Fields], object] | None = None
    path: str | None = None
    tool: str | None = None
    words: Callable[[Fields], list[str]] | None = None
    proxied: bool = False
    grows: bool = False  # its job is ten times as large at the larger size

    def calls(self) -> Iterator[tuple[str, Callable[[Site, Fields], object]]]:
        each = (
            self.python,
            self.path and (lambda site, fields: site.post(self.path, fields)),
            self.tool and (lambda site, fields: site.tool(self.tool, fields)),
            self.proxied and _through_the_proxy,
            self.words and (lambda site, f: site.command(self.words(f), f.get("text", ""))),
        )
        return ((name, call) for name, call in zip(INTERFACES, each, strict=True) if call)


def _through_the_proxy(site: Site, fields: Fields) -> None:
    body = {"model": "any", "messages": fields["messages"]}
    site.post("/v1/chat/completions", body, fields["session_id"])


def _thread(method: str) -> Callable[[Site, Fields], object]:
    def call(site: Site, fields: Fields) -> object:
        thread = site.library.open_context_governor(
            fields.pop("session_id"), user_id=fields.pop("user_id", None)
        )
        return getattr(thread, method)(**fields)

    return call


def _user(method: str) -> Callable[[Site, Fields], object]:
    return lambda site, f: getattr(site.library.user(f.pop("user_id")), method)(**f)


def _library(method: str) -> Callable[[Site, Fields], object]:
    return lambda site, fields: getattr(site.library, method)(**fields)


def _in_the_thread(*texts: str) -> Callable[[Site], Fields]:
    return lambda site: {"session_id": THREAD} | {name: site.text() for name in texts}


def _of_the_user(*texts: str) -> Callable[[Site], Fields]:
    return lambda site: {"user_id": USER} | {name: site.text() for name in texts}


def _new_event(site: Site) -> Fields:
    event = site.library.open_context_governor(THREAD).commit(site.text())
    return {"session_id": THREAD, "event_id": event.event_id}


def _new_chat(site: Site) -> Fields:
    return {"session_id": site.name(), "user_id": USER, "user_message": site.text()}


def _short_thread(site: Site) -> Fields:
    site.library.open_context_governor(name := site.name()).record("user", site.text())
    return {"session_id": name}


def _memory(site: Site) -> Fields:
    return {"user_id": USER, "id": site.library.user(USER).memories(limit=1)[0].id}


def _next_step(site: Site) -> Fields:
    """The last transcript, with a reply and a new message."""
    if not site.transcript:
        length = 2 * int(site.events * _TRANSCRIPT_SHARE / 2) + 1
        site.transcript += (turn.message for turn in site.talk.history(length))
        site.library.open_context_governor("agent").govern(site.transcript)
    settle(site.library)  # or the first interface would be timed beside all that embedding
    site.transcript.append({"role": "assistant", "content": "Noted."})
    site.transcript.append({"role": "user", "content": site.text()})
    return {"session_id": "agent", "messages": site.transcript}


def _document(site: Site) -> Fields:
    text = "\n\n".join(turn.text for turn in site.talk.history(site.chats))
    return {"text": text, "source": site.name(), "collection": "documents"}


def _old_chats(site: Site) -> Fields:
    site.add_chats(collection := site.name(), USER)
    return {"days": 1, "collection": collection}


def _export(site: Site) -> Fields:
    site.library.user(USER).export(site.folder / "user.jsonl")
    return {}


def _hook_event(name: str, site: Site) -> Fields:
    tool = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": site.name()}
    event = {"session_id": "host", "hook_event_name": name, "prompt": (text := site.text())}
    return {"text": json.dumps(event | tool | {"tool_response": text})}


def _hooks(server: str, start: Callable[[Site], object]) -> Iterator[Feature]:
    def fields(name: str, site: Site) -> Fields:
        start(site)
        return _hook_event(name, site)

    for name, what in ("UserPromptSubmit", "a prompt"), ("PostToolUse", "a tool's result"):
        title = f"A hook for {what}, {server}"
        yield Feature(title, partial(fields, name), words=lambda _: ["hook", "claude-code"])


FEATURES = [
    *_hooks("with no server", lambda site: None),  # first, as servers stay once they have started
    *_hooks("with a server", lambda site: site.post("/ops/Settle", {"timeout_seconds": 60})),
    Feature(
        "Build a prompt",
        _in_the_thread("user_message"),
        _thread("prepare"),
        "/context/prepare",
        "context_prepare",
    ),
    Feature(
        "Store a reply",
        _in_the_thread("content"),
        _thread("commit"),
        "/context/commit",
        "context_commit",
    ),
    Feature(
        "Govern a transcript",
        _next_step,
        _thread("govern"),
        "/context/govern",
        proxied=True,
        grows=True,
    ),
    Feature(
        "Search a thread",
        _in_the_thread("subject"),
        _thread("search"),
        "/context/search",
        "context_search",
    ),
    Feature("Read an event", _new_event, _thread("read"), "/context/read", "context_read"),
    Feature("A page of events", _in_the_thread(), _thread("events"), "/context/events"),
    Feature(
        "Erase an event",
        _new_event,
        _thread("forget"),
        "/context/forget",
        words=lambda f: ["forget", THREAD, "--event", f["event_id"]],
    ),
    Feature(
        "A user's new chat", _new_chat, _thread("prepare"), "/context/prepare", "context_prepare"
    ),
    Feature("A page of chats", _of_the_user(), _library("threads"), "/threads/list"),
    Feature("A page of memories", _of_the_user(), _user("memories"), "/users/memories"),
    Feature("Search a user's chats", _of_the_user("subject"), _user("search"), "/users/search"),
    Feature("Hide a memory", _memory, _user("hide"), "/users/hide"),
    Feature("Erase a memory", _memory, _user("erase"), "/users/erase"),
    Feature(
        "Keep a note",
        lambda site: _of_the_user("text")(site) | {"key": "note"},
        _user("remember"),
        "/users/remember",
        "remember",
    ),
    Feature(
        "Shelve a book",
        lambda site: {"text": site.text()},
        _library("shelve"),
        "/books",
        "shelve",
        lambda f: ["shelve", f["text"]],
    ),
    Feature(
        "Search the books",
        lambda site: {"subject": site.text()},
        _library("consult"),
        tool="consult",
        words=lambda f: ["consult", f["subject"]],
    ),
    Feature(
        "Erase a thread",
        _short_thread,
        _library("forget_thread"),
        "/context/forget-thread",
        words=lambda f: ["forget", f["session_id"]],
    ),
    Feature("Inspect a thread", _in_the_thread(), words=lambda _: ["inspect", THREAD], grows=True),
    Feature("List every thread", _in_the_thread(), words=lambda _: ["threads"], grows=True),
    Feature(
        "Export a user",
        _of_the_user(),
        lambda site, _: _export(site),
        "/users/export",
        words=lambda _: ["export", "--user", USER],
        grows=True,
    ),
    Feature(
        "Shelve a document",
        _document,
        _library("shelve_document"),
        "/ingest",
        "shelve_document",
        lambda f: ["--namespace", f["collection"], "shelve-document", "-", "--source", f["source"]],
        grows=True,
    ),
    Feature(
        "Erase idle chats", _old_chats, _library("forget_idle"), "/threads/forget-idle", grows=True
    ),
    Feature(
        "Erase old events",
        _old_chats,
        _library("forget_older_than"),
        "/threads/forget-older-than",
        words=lambda f: ["forget", "--older-than", "1", "--collection", f["collection"]],
        grows=True,
    ),
]
