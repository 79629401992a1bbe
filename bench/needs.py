"""What an agent's real next step needed of its history, and whether a request held it.

This reads the tools of Claude Code and SWE-agent by name, and uses none of the product's code.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from bench import tokens
from bench.validity import without

EDIT, SAID, TODOS = "Text to edit %", "User's words %", "Open to-dos %"
_LINE_NUMBER = re.compile(r"(?m)^ *\d+[\t→]")
_NOT_THE_USERS = re.compile(r"(?s)<(system-reminder|recalled|paged_out)>.*?</\1>")
_BY_THE_HOST = re.compile(r"<(?:local-)?command|\[Request interrupted|This session is being")


@lru_cache(50_000)
def _words(text: str) -> str:
    """Line numbers and spacing do not count."""
    return " ".join(_LINE_NUMBER.sub("", text).split())


def _blocks(message: Any, *kinds: str) -> list[Any]:
    return [block for block in without(message)["content"] if block["type"] in kinds]


def _calls(messages: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for message in messages:
        yield from ((block["name"], block["input"]) for block in _blocks(message, "tool_use"))
        for call in message.get("tool_calls") or ():
            yield call["function"]["name"], json.loads(call["function"]["arguments"])


def _visible(messages: Sequence[Any]) -> str:
    """All but thinking."""
    blocks = [block for message in messages for block in _blocks(message, "text", "tool_result")]
    arguments = [given for _, given in _calls(messages)]
    return "\n".join(_words(tokens.text(value)) for value in blocks + arguments)


def _said(messages: Sequence[Any]) -> list[str]:
    blocks = (b for m in messages if m["role"] == "user" for b in _blocks(m, "text"))
    texts = (_words(_NOT_THE_USERS.sub("", block["text"])) for block in blocks)
    return [text for text in texts if text]


def _replaced(reply: Any) -> list[str]:
    edits = (edit for _, given in _calls([reply]) for edit in given.get("edits") or [given])
    texts = (edit.get("old_string") or edit.get("old_str") for edit in edits)
    return [_words(text) for text in texts if isinstance(text, str) and text.strip()]


def _open_todos(history: Sequence[Any]) -> list[str]:
    listed: list[str] = []
    created: list[str] = []
    closed: set[str] = set()
    for name, given in _calls(history):
        if name == "TodoWrite":
            listed = [todo["content"] for todo in given["todos"] if todo["status"] != "completed"]
        elif name == "TaskCreate":
            created.append(given["subject"])
        elif name == "TaskUpdate" and given.get("status") in ("completed", "deleted"):
            closed.add(given["taskId"])
    return listed or [text for number, text in enumerate(created, 1) if str(number) not in closed]


def needs(history: Sequence[Any], reply: Any, request: Sequence[Any]) -> Iterator[tuple[str, bool]]:
    """For each thing that the reply needed: its measure, and whether the request held it."""
    visible = _visible(request)
    if replaced := _replaced(reply):
        seen = _visible(history)
        yield from ((EDIT, text in visible) for text in replaced if text in seen)
    as_the_user = "\n".join(_said(request))
    earlier = [text for text in _said(history) if not _BY_THE_HOST.match(text)][:-1]
    yield from ((SAID, text in as_the_user) for text in earlier)
    if todos := _open_todos(history):
        yield TODOS, all(_words(todo) in visible for todo in todos)
