"""Which thread a proxied request belongs to."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from library_of_context.core.errors import InputError
from library_of_context.core.plain import Json, loads

SESSION_HEADER = "X-Library-Session"
# Codex's subagents share its session id, so its thread id comes first.
_HOST_HEADERS = ("x-claude-code-session-id", "thread-id", "thread_id", "session-id", "session_id")


class Identity(NamedTuple):
    session_id: str
    from_host: bool  # so the host's side calls may come under the same id


def _in_body(body: Json) -> object:
    with suppress(LookupError, TypeError):
        return body["client_metadata"]["thread_id"]
    with suppress(LookupError, TypeError, InputError):
        return loads(body["metadata"]["user_id"])["session_id"]
    return None


def identify(headers: Mapping[str, str], body: Json) -> Identity:
    given = headers.get(SESSION_HEADER)
    session = given or next(filter(None, map(headers.get, _HOST_HEADERS)), None) or _in_body(body)
    if not isinstance(session, str):
        raise InputError(f"Name the conversation in the `{SESSION_HEADER}` header.")
    agent = headers.get("x-claude-code-agent-id")
    return Identity(f"{session}/{agent}" if agent else session, from_host=not given)
