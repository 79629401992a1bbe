"""Find the thread from which a model calls a history tool, so that it needs no session id.

Codex names the thread in the call's metadata. Claude Code gives only the id of the model's call,
and its subagents share one MCP connection. The proxy stores each reply, so the caller is the
thread whose newest reply holds that id.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from library_of_context import ops
from library_of_context.hosts import HOSTS
from library_of_context.model.errors import InputError
from library_of_context.protocols.views import Perform

# Claude Code starts a tool while the rest of the reply is still coming, and gives up after 60 s.
_REPLY_SECONDS = 50
_POLL_SECONDS = 0.1  # between looks for that reply; a tool call is delayed by no more


async def _maker_of(call: Perform, call_id: object, collection: object) -> str | None:
    op = ops.parse(ops.FindCaller, {"call_id": call_id, "collection": collection})
    deadline = time.monotonic() + _REPLY_SECONDS
    while not (found := await call(op)) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    return found


async def calling_thread(
    call: Perform, arguments: Mapping[str, Any], meta: Mapping[str, Any], *, proxied: bool
) -> object:
    """A subagent that gives the id of its session, which it may have inherited, means itself."""
    given = arguments.get("session_id")
    for host in HOSTS.values():
        thread, call_id = meta.get(host.mcp_thread_field), meta.get(host.mcp_call_field)
        if thread and given in (None, "", meta.get(host.mcp_session_field)):
            return thread
        if proxied and call_id:
            found = await _maker_of(call, call_id, arguments.get("collection"))
            if found and given in (None, "", found.partition("/")[0]):
                return found
    if not given:
        raise InputError("This host does not say which conversation calls. Give `session_id`.")
    return given
