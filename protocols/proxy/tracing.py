"""A span for each model call through the proxy, within the client's own trace.

It covers the whole call: building the prompt, a second try after a refusal, and the stream.
"""

from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from opentelemetry import propagate, trace

from library_of_context import ops
from library_of_context.dialects.usage import billed_usage
from library_of_context.model.plain import Json
from library_of_context.protocols.proxy.routes import route_of
from library_of_context.telemetry import metrics, recording

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_CALL = web.RequestKey("call", recording.Timed)


def traced(handler: Handler) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        route = route_of(request.match_info["rest"].rstrip("/"))
        if request.method != "POST" or route is None or route.kind == "count":
            return await handler(request)
        # An instrumented web server has continued the client's trace already.
        is_traced = trace.get_current_span().get_span_context().is_valid
        parent = None if is_traced else propagate.extract(request.headers)
        kind = trace.SpanKind.CLIENT
        with recording.timed("chat", metrics.CALL_DURATION, context=parent, kind=kind) as call:
            request[_CALL], call.attributes[metrics.OPERATION] = call, "chat"
            response = await handler(request)
            if response.status >= HTTPStatus.BAD_REQUEST:
                call.attributes[metrics.ERROR] = str(response.status)
            return response

    return handle


def describe_call(request: web.Request, op: ops.Govern, reported: Json | None = None) -> None:
    """The span begins before the body is read, so it learns its model and its usage here."""
    if (call := request.get(_CALL)) is None:
        return
    call.attributes |= recording.of_a_call(op.model)
    call.span.update_name(f"chat {op.model}" if op.model else "chat")
    call.span.set_attribute(recording.CONVERSATION, op.session_id)
    if call.span.is_recording() and (usage := billed_usage(reported)):
        recording.describe_usage(call.span, usage, op.model)
