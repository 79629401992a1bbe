"""MCP over standard input and output. It ends when its input does."""

import asyncio
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TextIO

import anyio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import INVALID_REQUEST, ErrorData, JSONRPCError

from library_of_context import ops
from library_of_context.hosts import HOSTS
from library_of_context.model.limits import MAX_BODY_BYTES
from library_of_context.model.plain import MAX_JSON_VALUES, has_too_many_values, mended_json
from library_of_context.protocols.mcp.handlers import server
from library_of_context.protocols.mcp.tools import COOPERATIVE, EVERYTHING

_HANDSHAKE_SECONDS = 0.3  # for a host's first few messages, which loading a model would slow
_CALLS_AT_ONCE = 64  # threads, each of which only waits for the runtime or a daemon
_END_BYTES = 1024  # of each end of a refused message, in which its id is sought
# Clients write a request's id before its parameters or after them, and only there is it its own.
_ID = rb'"id"\s*:\s*(?:(-?\d{1,18})(?=\s*[,}])|"([ !#-\[\]-~]*)")'
_PLAIN_FIELD = rb'"(?:jsonrpc|method)"\s*:\s*"[^"]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s" % (_PLAIN_FIELD, _ID))
_ID_LAST = re.compile(rb",\s*%s(?:\s*,\s*%s)*\s*\}\s*\Z" % (_ID, _PLAIN_FIELD))


class _Refusal(NamedTuple):
    request_id: int | str | None  # without it, the client would wait for its answer in vain
    reason: str


def claim_stdout() -> TextIO:
    """The protocol gets the real stdout. Whatever else prints, by any means, goes to stderr."""
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire


def _refusal(start: bytes, end: bytes, excess: str) -> _Refusal:
    found = _ID_FIRST.match(start[:_END_BYTES]) or _ID_LAST.search(end[-_END_BYTES:])
    request_id = found and (int(found[1]) if found[1] else found[2].decode())
    return _Refusal(request_id, f"The message {excess}. Send it in smaller parts.")


def _messages(wire: BinaryIO) -> Iterator[str | _Refusal]:
    """Each line. One that is too long is passed over without being held whole."""
    while line := wire.readline(MAX_BODY_BYTES + 1):
        if len(line) > MAX_BODY_BYTES and not line.endswith(b"\n"):
            end = line
            while not end.endswith(b"\n") and (more := wire.readline(MAX_BODY_BYTES)):
                end = end[-_END_BYTES:] + more
            yield _refusal(line, end, f"is over {MAX_BODY_BYTES >> 20} MiB")
        elif has_too_many_values(line):
            yield _refusal(line, line, f"has over {MAX_JSON_VALUES:,} JSON values")
        else:
            yield mended_json(line).decode(errors="replace")


async def _lines(refuse: Callable[[_Refusal], Awaitable[None]]) -> AsyncIterator[str]:
    """A daemon thread reads them, one ahead, as a blocked read must not hold up our exit."""
    loop, read_ahead = asyncio.get_running_loop(), asyncio.Queue[str | _Refusal | None]()
    taken = threading.Semaphore(0)

    def read() -> None:
        with suppress(RuntimeError):  # a signal has closed the loop meanwhile
            for message in _messages(sys.stdin.buffer):
                loop.call_soon_threadsafe(read_ahead.put_nowait, message)
                taken.acquire()
            loop.call_soon_threadsafe(read_ahead.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    while (message := await read_ahead.get()) is not None:
        taken.release()
        if isinstance(message, _Refusal):
            await refuse(message)
        else:
            yield message


async def serve(
    call: Callable[[ops.Op[Any]], Any],
    wire: TextIO,
    *,
    cooperative: bool,
    on_ready: Callable[[], None],
) -> None:
    """`call` may block. `on_ready` runs once the handshake is over."""
    pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
    mcp = server(
        lambda op: asyncio.get_running_loop().run_in_executor(pool, call, op),
        COOPERATIVE if cooperative else EVERYTHING,
        proxied=any(host.proxy_token(os.environ) for host in HOSTS.values() if host.mcp_call_field),
    )

    async def refuse(refusal: _Refusal) -> None:
        error = ErrorData(code=INVALID_REQUEST, message=refusal.reason)
        reply = JSONRPCError(jsonrpc="2.0", id=refusal.request_id, error=error)
        await writing.send(SessionMessage(reply))

    lines: Any = _lines(refuse)
    async with stdio_server(lines, anyio.wrap_file(wire)) as (reading, writing):
        asyncio.get_running_loop().call_later(_HANDSHAKE_SECONDS, on_ready)
        await mcp.run(reading, writing, mcp.create_initialization_options())
