"""The provider proxy: govern each model request, and relay all else untouched.

What the client sent goes upstream as it came, secrets included. What is stored is redacted.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from aiohttp import web
from msgspec.structs import replace
from yarl import URL

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.dialects import usage
from library_of_context.dialects.exchange import Reply
from library_of_context.model.errors import BudgetError, InputError, LibraryError
from library_of_context.model.limits import MAX_TRANSCRIPT_BODY_BYTES
from library_of_context.model.plain import Json
from library_of_context.model.values import GovernedPrompt
from library_of_context.protocols.http.guards import HttpError, parsed, read_body
from library_of_context.protocols.proxy.identity import identify
from library_of_context.protocols.proxy.overflow import Windows
from library_of_context.protocols.proxy.relay import Relay, Upstreams, read_refusal
from library_of_context.protocols.proxy.replies import Tap
from library_of_context.protocols.proxy.request import ROUTES, ProxyRequest, read_request

R = TypeVar("R")
# These lie under a governed route and take its body, but are no turn of the thread.
_SIDE_ROUTES = ("count_tokens", "input_tokens", "compact")


def _reported_tokens(reply: Reply) -> int | None:
    with suppress(InputError):
        return usage.input_tokens(reply.usage)
    return None


class Proxy:
    def __init__(
        self,
        runtime: Runtime,
        token: str,
        upstreams: Upstreams,
        *,
        budget: int,
        keep_secrets: bool = False,
        needs_identity: bool = True,
        on_answered: Callable[[GovernedPrompt, int | None], object] = lambda *_: None,
    ) -> None:
        """Without `needs_identity`, a request that names no conversation passes through.

        `on_answered` gets each governed request's prompt, and its size as the provider gave it.
        """
        self._runtime, self._budget, self._redact = runtime, budget, not keep_secrets
        self._needs_identity, self._on_answered = needs_identity, on_answered
        self._relay, self._windows = Relay(upstreams, token), Windows(runtime)

    def add_to(self, app: web.Application) -> None:
        app.router.add_route("*", "/v1/{rest:.+}", self._handle)
        app.cleanup_ctx.append(self._relay.lifetime)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise HttpError(426, "A WebSocket cannot be governed. Turn it off in the client.")
        route = request.match_info["rest"].rstrip("/")
        target = self._relay.target(request, route)
        data = await read_body(request, MAX_TRANSCRIPT_BODY_BYTES)
        parent, _, last = route.rpartition("/")
        proxied = None
        if request.method == "POST" and route in ROUTES:
            proxied = await parsed(data, partial(self._read, route, request, data))
            if proxied and await self._is_of_the_thread(proxied):
                return await self._govern(request, target, proxied)
        elif request.method == "POST" and parent in ROUTES and last in _SIDE_ROUTES:
            with suppress(InputError):  # it needs no identity, and the provider will judge the rest
                proxied = await parsed(data, partial(self._read, parent, request, data))
        if proxied:
            data = proxied.with_transcript(await self._about(ops.WithoutErased, proxied))
        return await self._relay.respond(request, await self._relay.send(request, target, data))

    def _read(
        self, route: str, request: web.Request, data: bytes, body: Json
    ) -> ProxyRequest | None:
        if self._needs_identity or identify(request.headers, body):
            return read_request(route, request.headers, self._budget, data, body)
        return None

    async def _about(self, kind: type[ops.AboutMessages[R]], proxied: ProxyRequest) -> R:
        op = proxied.op
        return await self._runtime.acall(
            kind(
                collection=op.collection,
                session_id=op.session_id,
                messages=op.messages,
                dialect=op.dialect,
            )
        )

    async def _is_of_the_thread(self, proxied: ProxyRequest) -> bool:
        if proxied.purpose == "side call":  # one with steps of its own would fork the thread
            return bool(proxied.question) and await self._about(ops.IsLatest, proxied)
        if proxied.purpose == "summary":
            return bool(proxied.question)
        if proxied.maybe_alone:  # then its only tool can be the schema of a structured reply
            return not proxied.op.tools and not await self._about(ops.IsStranger, proxied)
        return True

    async def _prompt(self, proxied: ProxyRequest) -> GovernedPrompt:
        try:
            op = self._windows.narrowed(proxied.op, proxied.model)
            return await self._runtime.acall(replace(op, redact=self._redact))
        except BudgetError:  # a budget that we lowered must not stop the thread for good
            self._windows.forget(proxied.op, proxied.model)
            raise

    async def _govern(
        self, request: web.Request, target: URL, proxied: ProxyRequest
    ) -> web.StreamResponse:
        """A request that is refused as too long is cut and sent once more."""
        prompt = await self._prompt(proxied)
        for is_retry in False, True:
            upstream = await self._relay.send(request, target, proxied.governed(prompt))
            error = await read_refusal(upstream)
            overflow = proxied.endpoint.overflow(error.decode(errors="replace"))
            if overflow:
                await self._windows.learn(proxied.op, proxied.model, prompt, overflow)
            if is_retry or not overflow:
                break
            try:
                prompt = await self._prompt(proxied)
            except BudgetError:  # the client gets the provider's own error, which it may handle
                break
        tap = Tap(proxied.endpoint, streamed=upstream.content_type == "text/event-stream")
        sizes = {
            "X-Library-Tokens-Received": str(prompt.account["history_tokens"]),
            "X-Library-Tokens-Sent": str(prompt.token_count),
        }
        try:
            response = await self._relay.respond(request, upstream, error, sizes, tap)
        finally:
            reply = tap.reply() if upstream.ok else Reply([])
            self._follow(proxied, prompt, reply)
            if upstream.ok:
                self._on_answered(prompt, _reported_tokens(reply))
        if upstream.ok and not reply.messages and (overflow := tap.overflow()):
            await self._windows.learn(proxied.op, proxied.model, prompt, overflow)
        return response

    def _follow(self, proxied: ProxyRequest, prompt: GovernedPrompt, reply: Reply) -> None:
        """Store the reply now: a conversation's last is in no later request."""
        fields = {
            "collection": proxied.op.collection,
            "session_id": proxied.op.session_id,
            "dialect": proxied.op.dialect,
            "messages": [] if proxied.question else reply.messages,
            "usage": reply.usage,
            "event_count": prompt.event_count,
            "redact": self._redact,
        }
        with suppress(LibraryError):
            self._runtime.submit(ops.parse(ops.Follow, fields))
