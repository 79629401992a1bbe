"""Find the thread from which a model calls a history tool, so that it needs no session id.

Codex names the thread in the call's metadata. Claude Code gives only the id of the model's call,
and its subagents share one MCP connection. The proxy stores each reply, so the caller is the
thread whose newest reply holds that id. Other hosts say nothing, and their call is known by its
argument in the same way.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.hosts import HOSTS
from library_of_context.model.errors import InputError
from library_of_context.protocols.views import Perform

# Claude Code starts a tool while the rest of the reply is still coming, and gives up after 60 s.
_REPLY_SECONDS = 50
_GUESS_SECONDS = 3  # for a call with no id, which may not have come through the proxy at all
_ANY_SESSION = "library-of-context:unknown-caller"  # it holds nothing, and so sees only its project
_POLL_SECONDS = 0.1  # between looks for that reply; a tool call is delayed by no more


R = TypeVar("R")


def for_the_project(call: Callable[[ops.Op[Any]], R], user_id: str) -> Callable[[ops.Op[Any]], R]:
    """The history tools then cover the project, even from a thread that is not recorded."""

    def with_its_user(op: ops.Op[Any]) -> R:
        if isinstance(op, ops.Search | ops.Read) and op.user_id is None:
            op = replace(op, user_id=user_id)
        return call(op)

    return with_its_user


def loading_the_index(user_id: str) -> ops.Op[Any]:
    """A search whose result nobody needs. After it, a session's first prompt does not wait."""
    return ops.SearchMemories(user_id=user_id, subject="project", max_results=1)


async def _maker_of(call: Perform, seconds: float, **fields: object) -> str | None:
    op, deadline = ops.parse(ops.FindCaller, fields), time.monotonic() + seconds
    while not (found := await call(op)) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    return found


async def calling_thread(
    call: Perform,
    arguments: Mapping[str, Any],
    meta: Mapping[str, Any],
    *,
    proxied: bool,
    in_project: bool,
) -> object:
    """A subagent that gives the id of its session, which it may have inherited, means itself."""
    given, collection = arguments.get("session_id"), arguments.get("collection")
    for host in HOSTS.values():
        thread, call_id = meta.get(host.mcp_thread_field), meta.get(host.mcp_call_field)
        if thread and given in (None, "", meta.get(host.mcp_session_field)):
            return thread
        if proxied and call_id:
            found = await _maker_of(call, _REPLY_SECONDS, call_id=call_id, collection=collection)
            if found and given in (None, "", found.partition("/")[0]):
                return found
    if in_project and not given:
        argument = arguments.get("event_id") or arguments.get("subject")
        if proxied and isinstance(argument, str):
            given = await _maker_of(call, _GUESS_SECONDS, argument=argument, collection=collection)
        return given or _ANY_SESSION
    if not given:
        raise InputError("This host does not say which conversation calls. Give `session_id`.")
    return given
