"""MCP over standard input and output. It ends when its input does."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TextIO

from library_of_context.core import ops
from library_of_context.core.plain import mended_json
from library_of_context.protocols.identity import proxy_token

_HANDSHAKE_SECONDS = 0.3  # for a host's first few messages, which loading a model would slow
_CALLS_AT_ONCE = 64  # threads, each of which only waits for the runtime or a daemon


def claim_stdout() -> TextIO:
    """The protocol gets the real stdout. Whatever else prints, by any means, goes to stderr."""
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return wire


def _defer_models() -> None:
    """The SDK defines some 600 pydantic models, and we use a few dozen. Build each at first use."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True


async def _lines() -> AsyncIterator[str]:
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield mended_json(line).decode(errors="replace")


async def serve(
    call: Callable[[ops.Op[Any]], Any],
    wire: TextIO,
    *,
    cooperative: bool,
    on_ready: Callable[[], None],
) -> None:
    """`call` may block. `on_ready` runs once the slow imports are behind us."""
    _defer_models()
    import anyio
    from mcp.server.stdio import stdio_server

    from library_of_context.protocols.mcp_handlers import server
    from library_of_context.protocols.mcp_tools import COOPERATIVE, EVERYTHING

    pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
    mcp = server(
        lambda op: asyncio.get_running_loop().run_in_executor(pool, call, op),
        COOPERATIVE if cooperative else EVERYTHING,
        proxied=bool(proxy_token("claude-code", os.environ)),
    )
    lines: Any = _lines()
    async with stdio_server(lines, anyio.wrap_file(wire)) as (reading, writing):
        asyncio.get_running_loop().call_later(_HANDSHAKE_SECONDS, on_ready)
        await mcp.run(reading, writing, mcp.create_initialization_options())
