"""Codex."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from library_of_context.hosts.profile import COMMON_HOOK_EVENTS, Host, ScriptTools

TOKEN_VARIABLE = "LIBRARY_OF_CONTEXT_TOKEN"  # it fills our token's header from this


def _session_in_body(body: Mapping[str, Any]) -> object:
    with suppress(LookupError, TypeError):
        return body["client_metadata"]["thread_id"]
    return None


def _request_kind(headers: Mapping[str, str]) -> str | None:
    with suppress(LookupError, TypeError, ValueError, RecursionError):
        kind: str | None = json.loads(headers["x-codex-turn-metadata"])["request_kind"]
        return kind
    return None


CODEX = Host(
    "codex",
    wrapper_tags=(
        "[a-z_-]{1,30}_notification",
        "environment_context",
        "user_instructions",
        "turn_aborted",
        "hook_prompt",
        "codex_internal_context",
        "recommended_plugins",
    ),
    notices=(
        r"<([a-z_-]{1,30}_notification)>(?=.*</\1>)",
        r"(?:<skill>|<user_action>|# AGENTS\.md instructions).*>\Z",
        r"</?image(?: name=[^<>]*)?>\Z",
    ),
    environment_headings=(r"\A<environment_context>",),
    summary_openings=("Another language model started to solve this problem",),
    summary_questions=("You are performing a CONTEXT CHECKPOINT COMPACTION",),
    scripts=ScriptTools(run="exec", wait="wait", call_prefix="tools."),
    user_agent="codex",
    # Its subagents share its session id, so its thread id comes first.
    session_headers=("thread-id", "thread_id", "session-id", "session_id"),
    session_in_body=_session_in_body,
    parent_header="session-id",
    request_kind=_request_kind,
    proxy_token=lambda environment: environment.get(TOKEN_VARIABLE, ""),
    hook_events=COMMON_HOOK_EVENTS,
    resume_command=("codex", "resume"),
    mcp_thread_field="threadId",
    mcp_session_field="sessionId",
)
