"""Which thread a proxied request belongs to, and what it is for."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from library_of_context.model.errors import InputError

SESSION_HEADER = "X-Library-Session"
TOKEN_HEADER = "X-Library-Token"
TOKEN_VARIABLE = "LIBRARY_OF_CONTEXT_TOKEN"  # Codex fills that header from it
CLAUDE_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
RUN_VARIABLE = "LIBRARY_OF_CONTEXT_RUNS"  # `run` sets it to the host's name, for the hooks
# Codex's subagents share its session id, so its thread id comes first.
_HOST_HEADERS = ("x-claude-code-session-id", "thread-id", "thread_id", "session-id", "session_id")
# For a host that does not label its requests.
_SUMMARY_QUESTIONS = (
    "Your task is to create a detailed summary of",
    "You are performing a CONTEXT CHECKPOINT COMPACTION",
)
_OPENING_CHARS = 1000  # Claude Code puts a warning against tools first

Purpose = Literal["turn", "summary", "side call"]


class Identity(NamedTuple):
    session_id: str
    from_host: bool  # so the host's side calls may come under the same id


def _field(text: str, name: str) -> Any:
    from library_of_context.model.plain import loads

    return loads(text)[name]


def _in_body(body: Mapping[str, Any]) -> object:
    with suppress(LookupError, TypeError):
        return body["client_metadata"]["thread_id"]
    with suppress(LookupError, TypeError, InputError):
        return _field(body["metadata"]["user_id"], "session_id")
    return None


def identify(headers: Mapping[str, str], body: Mapping[str, Any]) -> Identity | None:
    given = headers.get(SESSION_HEADER)
    session = given or next(filter(None, map(headers.get, _HOST_HEADERS)), None) or _in_body(body)
    if not isinstance(session, str):
        return None
    agent = headers.get("x-claude-code-agent-id")
    return Identity(f"{session}/{agent}" if agent else session, from_host=not given)


def purpose_of(headers: Mapping[str, str], last_words: str) -> Purpose:
    label = headers.get("x-claude-code-request-class")
    with suppress(LookupError, TypeError, InputError):
        label = label or _field(headers["x-codex-turn-metadata"], "request_kind")
    if label is None:
        asks = any(question in last_words[:_OPENING_CHARS] for question in _SUMMARY_QUESTIONS)
        return "summary" if asks else "turn"
    if label == "compaction":
        return "summary"
    return "side call" if label == "auxiliary" else "turn"


def proxy_token(host: str, environment: Mapping[str, str]) -> str:
    """The token that a host would send to our proxy, from the environment that it passes on."""
    if host == "codex":
        return environment.get(TOKEN_VARIABLE, "")
    lines = (line.partition(":") for line in environment.get(CLAUDE_HEADERS, "").splitlines())
    return next((v.strip() for name, _, v in lines if name.lower() == TOKEN_HEADER.lower()), "")
