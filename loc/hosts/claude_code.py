"""Claude Code."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from library_of_context.hosts.profile import COMMON_HOOK_EVENTS, TOKEN_HEADER, Host

HEADERS_VARIABLE = "ANTHROPIC_CUSTOM_HEADERS"
_METADATA_CHARS = 4096  # it holds three ids; a longer text is not worth parsing
_COMMAND = re.compile(r"<command-(name|args)>([^<]*)")
# It puts this line before, and a paragraph after, a prompt that was typed in mid-turn.
_MID_TURN = "The user sent a new message while you were working:\n"


def _typed_in(text: str) -> str | None:
    if text.startswith(("<command-name>", "<command-message>")):  # a slash command
        command = dict(_COMMAND.findall(text))
        return f"{command.get('name', '')} {command.get('args', '')}".strip()
    if text.startswith(_MID_TURN):
        return text.removeprefix(_MID_TURN).rsplit("\n\n", 1)[0].strip()
    return None


def _session_in_body(body: Mapping[str, Any]) -> object:
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        return json.loads(body["metadata"]["user_id"][:_METADATA_CHARS])["session_id"]
    return None


def _proxy_token(environment: Mapping[str, str]) -> str:
    lines = (line.partition(":") for line in environment.get(HEADERS_VARIABLE, "").splitlines())
    return next((v.strip() for name, _, v in lines if name.lower() == TOKEN_HEADER.lower()), "")


CLAUDE_CODE = Host(
    "claude-code",
    wrapper_tags=(
        "system-reminder",
        r"local-command-\w{1,20}",
        "command-(?:name|message)",
        "[a-z-]{1,40}-hook",
        r"ide_\w{1,30}",
        "[a-z_-]{1,30}-notification",
        "teammate-message",
        "cross-session-message",
    ),
    notices=(
        r"<([a-z_-]{1,30}-notification)>(?=.*</\1>)",  # advice to the model may follow it
        r"<bash-std(?:out|err)>.*>\Z",
        r"\[Request interrupted by user",
        r"\[SYSTEM NOTIFICATION - NOT USER INPUT\]",
        "Another Claude session sent a message:",
        r"\[Image(?: source|: source| could not be processed): [^\n]*\]\Z",
    ),
    environment_headings=("^# Environment\nYou have been invoked",),
    instruction_openings=("Base directory for this skill: ",),
    summary_openings=("This session is being continued from a previous conversation",),
    summary_questions=("Your task is to create a detailed summary of",),
    typed_in=_typed_in,
    user_agent="claude-cli/",
    session_headers=("x-claude-code-session-id",),
    session_in_body=_session_in_body,
    subagent_header="x-claude-code-agent-id",
    parent_header="x-claude-code-session-id",
    request_kind=lambda headers: headers.get("x-claude-code-request-class"),
    proxy_token=_proxy_token,
    hook_events=(*COMMON_HOOK_EVENTS, "PostToolUseFailure"),
    resume_command=("claude", "--resume"),
    mcp_call_field="claudecode/toolUseId",
)
