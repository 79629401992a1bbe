"""The provider proxy: govern each model request, and relay all else untouched.

What the client sent goes upstream as it came, secrets included. What is stored is redacted.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from aiohttp import web
from msgspec.structs import replace
from yarl import URL

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.dialects.exchange import Reply
from library_of_context.dialects.refusals import Overflow, Refusal
from library_of_context.model.errors import BudgetError, InputError, LibraryError
from library_of_context.model.limits import MAX_TRANSCRIPT_BODY_BYTES
from library_of_context.model.plain import Json
from library_of_context.model.values import GovernedPrompt
from library_of_context.protocols.http.guards import HttpError, parsed, read_body
from library_of_context.protocols.proxy.charging import charge
from library_of_context.protocols.proxy.mending import Mender
from library_of_context.protocols.proxy.relay import Answer, Relay, Upstreams
from library_of_context.protocols.proxy.replies import Tap
from library_of_context.protocols.proxy.request import ProxyRequest, read_request, without_reasoning
from library_of_context.protocols.proxy.routes import MOUNTS, Route, route_of
from library_of_context.protocols.proxy.tracing import describe_call, traced
from library_of_context.protocols.proxy.warming import Answered, Warmer

R = TypeVar("R")
_MENDED_HEADER = "X-Library-Mended"


class _Attempt(NamedTuple):
    prompt: GovernedPrompt
    body: bytes
    answer: Answer
    at: float  # when it was sent


class Proxy:
    def __init__(
        self,
        runtime: Runtime,
        token: str,
        upstreams: Upstreams,
        *,
        budget: int | None = None,
        keep_secrets: bool = False,
        read: Callable[..., ProxyRequest | None] = read_request,
        shadow: bool = False,
        keep_warm_minutes: float = 0,
        on_answered: Callable[[GovernedPrompt], object] = lambda _: None,
    ) -> None:
        """`read` is called as `read_request` is. A request that it gives None for passes through.

        With no `budget`, each model's window is the limit. With `shadow`, every request is sent as
        it came, and ours is built only to be priced. `on_answered` gets each governed prompt.
        """
        self._runtime, self._budget, self._redact = runtime, budget, not keep_secrets
        self._read_request, self._on_answered = read, on_answered
        self._relay, self._mender = Relay(upstreams, token), Mender(runtime)
        self._shadow = shadow
        self._warmer = (
            Warmer(runtime, self._relay, keep_warm_minutes) if keep_warm_minutes else None
        )

    def add_to(self, app: web.Application, prefix: str = "") -> None:
        for mount in MOUNTS:
            app.router.add_route(
                "*", f"{prefix}/{mount}/{{rest:.+}}", traced(partial(self._handle, mount))
            )
        app.cleanup_ctx.append(self._relay.lifetime)
        if self._warmer:
            app.cleanup_ctx.append(self._warmer.lifetime)

    async def _handle(self, mount: str, request: web.Request) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise HttpError(426, "A WebSocket cannot be governed. Turn it off in the client.")
        path = request.match_info["rest"].rstrip("/")
        target = self._relay.target(request, mount, path)
        data = await read_body(request, MAX_TRANSCRIPT_BODY_BYTES)
        if request.method != "POST" or (route := route_of(path)) is None:
            return await self._relay.respond(request, await self._relay.send(request, target, data))
        if self._shadow:
            return await self._shadow_request(request, target, route, data)
        proxied = None
        if route.kind == "count":
            with suppress(InputError):  # it needs no identity, and the provider will judge the rest
                proxied = await parsed(data, partial(self._read, route, request, data))
        else:
            proxied = await parsed(data, partial(self._read, route, request, data))
            if proxied and await self._should_govern(proxied):
                return await self._govern(request, target, proxied)
        if proxied:
            data = proxied.with_transcript(await self._ask_thread(ops.WithoutErased, proxied))
        return await self._pass_on(request, target, route, data, proxied)

    async def _shadow_request(
        self, request: web.Request, target: URL, route: Route, data: bytes
    ) -> web.StreamResponse:
        """Send it as it came. Our own request is built only to be priced."""
        proxied = prompt = None
        with suppress(LibraryError):
            if route.kind != "count":
                proxied = await parsed(data, partial(self._read, route, request, data))
            if proxied and await self._should_govern(proxied):
                op = replace(proxied.op, redact=self._redact, shadow=True)
                prompt = await self._runtime.acall(op)
        at, answer = time.time(), await self._relay.send(request, target, data)
        if proxied and prompt:
            return await self._respond(request, proxied, _Attempt(prompt, data, answer, at), {})
        return await self._respond_to_side_call(request, route, proxied, answer, {})

    async def _pass_on(
        self,
        request: web.Request,
        target: URL,
        route: Route,
        data: bytes,
        proxied: ProxyRequest | None,
    ) -> web.StreamResponse:
        """Send it ungoverned. Reasoning that was signed over a request of ours may be refused."""
        answer, headers = await self._relay.send(request, target, data), {}
        if answer.refusal == "reasoning":
            with suppress(InputError):
                if bare := await parsed(data, partial(without_reasoning, route)):
                    answer = await self._relay.send(request, target, bare)
                    headers[_MENDED_HEADER] = "reasoning"
        return await self._respond_to_side_call(request, route, proxied, answer, headers)

    async def _respond_to_side_call(
        self,
        request: web.Request,
        route: Route,
        proxied: ProxyRequest | None,
        answer: Answer,
        headers: dict[str, str],
    ) -> web.StreamResponse:
        """The reply is not stored, but its cost goes on the thread's bill."""
        tap = Tap(route.endpoint)
        try:
            return await self._relay.respond(request, answer, headers, tap)
        finally:
            if proxied:
                usage = (tap.reply().usage or tap.usage()) if answer.response.ok else None
                charge(self._runtime, proxied.op, usage)
                describe_call(request, proxied.op, usage)

    def _read(
        self, route: Route, request: web.Request, data: bytes, body: Json
    ) -> ProxyRequest | None:
        return self._read_request(route, request.headers, self._budget, data, body)

    async def _ask_thread(self, kind: type[ops.AboutMessages[R]], proxied: ProxyRequest) -> R:
        op = proxied.op
        return await self._runtime.acall(
            kind(
                collection=op.collection,
                session_id=op.session_id,
                messages=op.messages,
                dialect=op.dialect,
            )
        )

    async def _should_govern(self, proxied: ProxyRequest) -> bool:
        """Not if its messages are something other than the thread's transcript."""
        if proxied.purpose == "side call":  # one with steps of its own would fork the thread
            return bool(proxied.question) and await self._ask_thread(ops.IsLatest, proxied)
        if proxied.purpose == "summary":
            return bool(proxied.question)
        if proxied.may_be_side_call:  # then its only tool can be the schema of a structured reply
            return not proxied.op.tools and not await self._ask_thread(ops.IsStranger, proxied)
        return True

    async def _govern(
        self, request: web.Request, target: URL, proxied: ProxyRequest
    ) -> web.StreamResponse:
        """A request whose refusal we recognise is mended, and sent once more."""
        op, headers = replace(proxied.op, redact=self._redact), dict[str, str]()

        async def send(prompt: GovernedPrompt, body: bytes) -> _Attempt:
            at = time.time()
            return _Attempt(prompt, body, await self._relay.send(request, target, body), at)

        if self._warmer:
            self._warmer.stop(proxied)
        describe_call(request, op)
        prompt = await self._mender.prompt(op)
        attempt = await send(prompt, proxied.governed(prompt))
        refusal = attempt.answer.refusal
        if refusal and await self._learn(proxied, attempt, refusal):
            with suppress(BudgetError):  # the client gets the provider's error, which it may handle
                prompt = await self._mender.prompt(op)
                if (body := proxied.governed(prompt)) != attempt.body:
                    attempt = await send(prompt, body)
                    headers[_MENDED_HEADER] = "tokens" if isinstance(refusal, Overflow) else refusal
                    await self._learn(proxied, attempt, attempt.answer.refusal)
        return await self._respond(request, proxied, attempt, headers)

    async def _learn(self, proxied: ProxyRequest, sent: _Attempt, refusal: Refusal | None) -> bool:
        """False if no retry would help, as when the client's own layout was refused."""
        if refusal is None or (refusal == "layout" and sent.body is proxied.data):
            return False
        await self._mender.learn(proxied.op, sent.prompt, len(sent.body), refusal)
        return True

    async def _respond(
        self, request: web.Request, proxied: ProxyRequest, sent: _Attempt, headers: dict[str, str]
    ) -> web.StreamResponse:
        prompt, upstream, tap = sent.prompt, sent.answer.response, Tap(proxied.endpoint)
        headers["X-Library-Tokens-Received"] = str(prompt.account["history_tokens"])
        headers["X-Library-Tokens-Sent"] = str(prompt.token_count)
        if upstream.ok and proxied.body.get("stream") and "Content-Type" not in upstream.headers:
            headers["Content-Type"] = "text/event-stream"  # or aiohttp would call it binary
        if self._shadow:
            headers["X-Library-Tokens-Sent"] = headers["X-Library-Tokens-Received"]
        try:
            response = await self._relay.respond(request, sent.answer, headers, tap)
        finally:
            reply = tap.reply() if upstream.ok else Reply([])
            self._store_reply(proxied, prompt, reply)
            describe_call(request, proxied.op, usage := reply.usage or tap.usage())
            if upstream.ok:
                self._on_answered(prompt)
            if upstream.ok and not reply.usage:
                charge(self._runtime, proxied.op, usage)
            if self._warmer:
                self._warmer.keep(
                    Answered(request, upstream.url, proxied, sent.body, sent.at, reply)
                )
        if upstream.ok and not reply.messages and not self._shadow:
            await self._learn(proxied, sent, tap.refusal())
        return response

    def _store_reply(self, proxied: ProxyRequest, prompt: GovernedPrompt, reply: Reply) -> None:
        """Store the reply now: a conversation's last is in no later request."""
        fields = {
            "collection": proxied.op.collection,
            "session_id": proxied.op.session_id,
            "dialect": proxied.op.dialect,
            "messages": reply.messages if proxied.purpose == "turn" else [],
            "usage": reply.usage,
            "event_count": prompt.event_count,
            "redact": self._redact,
        }
        with suppress(LibraryError):
            self._runtime.submit(ops.parse(ops.Follow, fields))
