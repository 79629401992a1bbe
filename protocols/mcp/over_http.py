"""MCP over streamable HTTP. The SDK is large, so it loads at the first request."""

import asyncio
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

from aiohttp import web

from library_of_context.model.limits import MAX_BODY_BYTES
from library_of_context.model.plain import mended_json
from library_of_context.protocols.http.guards import check_values, read_body
from library_of_context.protocols.mcp.tools import Offer
from library_of_context.protocols.views import Perform


class McpEndpoint:
    def __init__(self, call: Perform, offer: Offer, *, proxied: bool) -> None:
        self._call, self._offer, self._proxied = call, offer, proxied
        self._task: asyncio.Task[None] | None = None
        self._manager: Any = None
        self._ready = asyncio.Event()

    def add_to(self, app: web.Application) -> None:
        app.router.add_post("/mcp", self._handle)
        app.cleanup_ctx.append(self._lifetime)

    async def _lifetime(self, _: web.Application) -> AsyncIterator[None]:
        yield
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            sdk = await asyncio.to_thread(import_module, "mcp.server.streamable_http_manager")
            from library_of_context.protocols.mcp.handlers import server

            self._manager = sdk.StreamableHTTPSessionManager(
                server(self._call, self._offer, proxied=self._proxied),
                json_response=True,
                stateless=True,
                max_request_body_size=MAX_BODY_BYTES,
            )
            async with self._manager.run():
                self._ready.set()
                await asyncio.Event().wait()
        finally:
            self._ready.set()

    async def _handle(self, request: web.Request) -> web.Response:
        check_values(body := await read_body(request, MAX_BODY_BYTES))
        self._task = self._task or asyncio.create_task(self._run())
        await self._ready.wait()
        response, chunks = web.Response(), []
        incoming: asyncio.Queue[Any] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": mended_json(body)})

        async def send(message: Any) -> None:
            chunks.append(message.get("body", b""))
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                response.headers.update({k.decode(): v.decode() for k, v in message["headers"]})

        headers = [(name.lower(), value) for name, value in request.raw_headers]
        scope = {
            "type": "http",
            "method": "POST",
            "path": "/mcp",
            "query_string": b"",
            "headers": headers,
        }
        await self._manager.handle_request(scope, incoming.get, send)
        response.body = b"".join(chunks)
        response.headers["Cache-Control"] = "no-store"
        return response
