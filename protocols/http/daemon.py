"""The HTTP daemon: each request becomes an operation, and its reply a view."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from aiohttp import web

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.model.errors import InputError, LibraryError, NotFoundError
from library_of_context.model.limits import MAX_BODY_BYTES, MAX_TRANSCRIPT_BODY_BYTES
from library_of_context.model.plain import Json
from library_of_context.protocols.hooks import forwarding
from library_of_context.protocols.http.client import PROTOCOL
from library_of_context.protocols.http.concurrency import ConcurrencyLimit
from library_of_context.protocols.http.guards import guards, json_response, parsed, read_body
from library_of_context.protocols.http.metrics import Metrics
from library_of_context.protocols.http.openapi import description
from library_of_context.protocols.http.routes import ROUTES, Route
from library_of_context.protocols.mcp.over_http import McpEndpoint
from library_of_context.protocols.mcp.tools import EVERYTHING
from library_of_context.protocols.proxy.server import Proxy
from library_of_context.protocols.views import Views

_DRAIN_SECONDS = 20  # on shutdown; less than the 30 that Kubernetes allows before it kills
_BACKLOG = 1024  # connections that wait to be accepted, as many as operations may wait
AnswerHook = Callable[[forwarding.HookCall, Callable[[ops.Op[Any]], Any]], bytes]


def _operation(route: Route, fields: Json) -> ops.Op[Any]:
    if (alias := fields.pop("namespace", None)) is not None:
        if fields.get("collection") not in (None, alias):
            raise InputError("`namespace` and `collection` name the same thing. Give one of them.")
        fields["collection"] = alias
    return route.binding.parse(fields, is_plain=route.method == "POST")


async def _answer(views: Views, route: Route, request: web.Request) -> web.Response:
    if route.method == "POST":
        op = await parsed(await read_body(request, MAX_BODY_BYTES), partial(_operation, route))
    else:
        lists = {
            name for name, field in route.binding.schema["properties"].items() if "items" in field
        }
        query = {
            n: request.query.getall(n) if n in lists else request.query[n] for n in request.query
        }
        op = _operation(route, {**query, **request.match_info})
    result = await route.binding.answer(views, op)
    if result is None:
        return json_response(None, 404)
    unfinished = isinstance(op, ops.Flush) and not result["flushed"]
    return json_response(result, 202 if unfinished else route.status)


def application(
    runtime: Runtime,
    token: str,
    proxy: Proxy | None = None,
    *,
    answer_hook: AnswerHook | None = None,
) -> web.Application:
    call = ConcurrencyLimit(runtime)
    metrics, views = Metrics(runtime), Views(call, brief=False)
    app = web.Application(middlewares=[metrics.measure, guards(token, has_proxy=proxy is not None)])

    async def health(_: web.Request) -> web.Response:
        report = {"ok": True, "service": "library-of-context", "protocol": PROTOCOL}
        return json_response({**report, "runtime": runtime.health()})

    async def openapi(_: web.Request) -> web.Response:
        return json_response(description())

    async def any_operation(request: web.Request) -> web.Response:
        """For our own bridges. It changes with the protocol version."""
        kind = getattr(ops, request.match_info["name"], None)
        if not (isinstance(kind, type) and issubclass(kind, ops.Op)):
            raise NotFoundError("The server runs another release. Restart it.")
        op = await parsed(
            await read_body(request, MAX_TRANSCRIPT_BODY_BYTES), partial(ops.parse, kind)
        )
        return json_response(await call(op))

    async def hook(answer: AnswerHook, request: web.Request) -> web.Response:
        event = await read_body(request, forwarding.MAX_EVENT_BYTES)
        asked = forwarding.HookCall.received(request.query, event)
        return web.Response(body=await asyncio.to_thread(answer, asked, runtime.call))

    if answer_hook:
        app.router.add_post(forwarding.PATH, partial(hook, answer_hook))
    for route in ROUTES:
        app.router.add_route(
            route.method, route.path.replace("}", ":[^/]+}"), partial(_answer, views, route)
        )
    app.router.add_get("/health", health)
    app.router.add_get("/openapi.json", openapi)
    app.router.add_get("/metrics", metrics.page)
    app.router.add_post("/ops/{name}", any_operation)
    McpEndpoint(call, EVERYTHING, proxied=proxy is not None).add_to(app)
    if proxy:
        proxy.add_to(app)
    return app


@asynccontextmanager
async def serving(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Listen, and give the URL. On leaving, requests in progress may finish."""
    silent = logging.Logger("aiohttp", logging.CRITICAL)  # it would quote malformed requests
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=silent,
        handler_cancellation=True,
        shutdown_timeout=_DRAIN_SECONDS,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=_BACKLOG).start()
        except OSError as error:
            raise LibraryError(
                f"Cannot listen on port {port}: {error.strerror}. Give another `--port`."
            ) from None
        address, bound = runner.addresses[0][:2]
        yield f"http://{f'[{address}]' if ':' in address else address}:{bound}"
    finally:
        await runner.cleanup()
