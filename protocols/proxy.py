"""The provider proxy: govern each model request, and relay all else untouched."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from library_of_context.actors.runtime import Runtime
from library_of_context.core import ops
from library_of_context.core.errors import InputError, LibraryError, NotFoundError
from library_of_context.core.limits import MAX_TRANSCRIPT_BODY_BYTES
from library_of_context.core.plain import Json
from library_of_context.core.values import GovernedPrompt, check_id
from library_of_context.protocols.guards import HttpError, parsed, read_body
from library_of_context.protocols.identity import SESSION_HEADER, identify
from library_of_context.protocols.replies import Tap

_DIALECTS = {"chat/completions": "openai", "responses": "responses", "messages": "anthropic"}
_FIELDS = {  # of the transcript, and of the system text
    "openai": ("messages", ""),
    "responses": ("input", "instructions"),
    "anthropic": ("messages", "system"),
}
_CONTINUATIONS = ("previous_response_id", "conversation", "thread")
_OUTPUT_FORMATS = {"response_format": "json_schema", "text": "format", "output_config": "format"}
_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_OURS_TO_SET = {"host", "content-length", "content-encoding", "accept-encoding", "expect"}
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)  # a model may think for minutes


@dataclass(frozen=True)
class _Asked:
    body: Json
    op: ops.Govern
    maybe_aside: bool


def upstream_url(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.rstrip("/"))
        if (
            url.scheme in ("http", "https")
            and url.host
            and not (url.user or url.query or url.fragment)
        ):
            return url
    raise InputError("An upstream is the client's own base URL, such as https://api.openai.com/v1.")


def _ask(dialect: str, headers: Mapping[str, str], budget: int, body: Json) -> _Asked:
    identity = identify(headers, body)
    if continued := next((name for name in _CONTINUATIONS if body.get(name)), None):
        raise InputError(
            f"With `{continued}` the provider holds the history, so it cannot be governed. "
            "Send the whole transcript instead."
        )
    if not (given := headers.get("X-Library-Budget", str(budget))).isdecimal() or len(given) > 9:
        raise InputError("`X-Library-Budget` must be a whole number of tokens.")
    transcript, system = _FIELDS[dialect]
    messages = body.get(transcript)
    if dialect == "responses" and isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    tools = body.get("tools") or body.get("functions") or []
    # A schema for the reply is read by the model too, and costs what a tool's does.
    formats = [
        body[k][inner]
        for k, inner in _OUTPUT_FORMATS.items()
        if isinstance(body.get(k), dict) and body[k].get(inner)
    ]
    fields = {
        "session_id": identity.session_id,
        "collection": headers.get("X-Library-Collection"),
        "token_budget": int(given),
        "remember": False,
        "dialect": dialect,
        "messages": messages,
        "system": body.get(system),
        "tools": tools + formats if isinstance(tools, list) else tools,
    }
    check_id(SESSION_HEADER, identity.session_id)  # headers, unlike the body, may be broken text
    check_id("X-Library-Collection", headers.get("X-Library-Collection", "default"))
    op = ops.parse(ops.Govern, fields, is_plain=True)
    opening = all(message.get("role") in ("system", "developer", "user") for message in op.messages)
    return _Asked(body, op, identity.from_host and opening and not tools)


class Proxy:
    def __init__(
        self,
        runtime: Runtime,
        token: str,
        *,
        openai: URL | None,
        anthropic: URL | None,
        budget: int,
    ) -> None:
        self._runtime, self._token, self._budget = runtime, token, budget
        self._bases = {"openai": openai, "anthropic": anthropic and anthropic / "v1"}

    async def lifetime(self, _: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            auto_decompress=False,
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
        ) as self._session:
            yield

    def _target(self, request: web.Request, route: str) -> URL:
        """Never the other provider, who would be handed this one's key."""
        marked = "anthropic-version" in request.headers or "x-api-key" in request.headers
        provider = (
            "anthropic"
            if route.startswith("messages") or (marked and route not in _DIALECTS)
            else "openai"
        )
        if (base := self._bases[provider]) is None:
            raise NotFoundError(f"Start the daemon with `--{provider}-upstream` to use this route.")
        if {"", ".", ".."} & set(route.replace("\\", "/").split("/")):
            raise NotFoundError("That is not a provider's route.")
        path = base.raw_path.rstrip("/") + request.rel_url.raw_path.removeprefix("/v1")
        query = request.raw_path.partition("?")[2]
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=path,
            query_string=query,
            encoded=True,
        )

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise HttpError(426, "A WebSocket cannot be governed. Turn it off in the client.")
        route = request.match_info["rest"].rstrip("/")
        target, body = (
            self._target(request, route),
            await read_body(request, MAX_TRANSCRIPT_BODY_BYTES),
        )
        dialect = _DIALECTS.get(route) if request.method == "POST" else None
        if not dialect or request.headers.get("x-claude-code-request-class") == "auxiliary":
            return await self._relay(request, target, body)
        asked = await parsed(body, partial(_ask, dialect, request.headers, self._budget))
        op = asked.op
        if asked.maybe_aside and await self._is_aside(asked):
            return await self._relay(request, target, body)
        prompt = await self._runtime.acall(op)
        if prompt.messages != op.messages or prompt.system != op.system:
            transcript, system = _FIELDS[dialect]
            changed = {transcript: prompt.messages} | (
                {system: prompt.system} if prompt.system else {}
            )
            body = msgspec.json.encode(asked.body | changed)
        return await self._relay(request, target, body, (op, prompt))

    async def _is_aside(self, asked: _Asked) -> bool:
        """A host's call with no tools and no history, such as for a title, is not of the thread."""
        op = asked.op
        stranger = ops.IsStranger(
            collection=op.collection,
            session_id=op.session_id,
            messages=op.messages,
            dialect=op.dialect,
        )
        return bool(op.tools) or await self._runtime.acall(stranger)

    def _forwarded(self, request: web.Request) -> list[tuple[str, str]]:
        passed = [
            (name, value)
            for name, value in request.headers.items()
            if name.lower() not in _ONE_HOP | _OURS_TO_SET
            and not name.lower().startswith(("x-library-", "proxy-"))
            and self._token not in value
        ]
        return [*passed, ("Accept-Encoding", "identity")]

    async def _relay(
        self,
        request: web.Request,
        target: URL,
        body: bytes,
        governed: tuple[ops.Govern, GovernedPrompt] | None = None,
    ) -> web.StreamResponse:
        """If the client leaves, this task is cancelled, and that closes the upstream connection."""
        try:
            upstream = await self._session.request(
                request.method,
                target,
                data=body or None,
                headers=self._forwarded(request),
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise HttpError(
                502, f"The upstream {target.origin()} did not answer ({type(error).__name__})."
            ) from None
        headers = [
            (name, value)
            for name, value in upstream.headers.items()
            if name.lower() not in _ONE_HOP
        ]
        response = web.StreamResponse(
            status=upstream.status, reason=upstream.reason, headers=headers
        )
        tap = None
        if governed:
            op, prompt = governed
            response.headers["X-Library-Tokens-Received"] = str(prompt.account["history_tokens"])
            response.headers["X-Library-Tokens-Sent"] = str(prompt.token_count)
            tap = (
                Tap(op.dialect, streamed=upstream.content_type == "text/event-stream")
                if upstream.ok
                else None
            )
        try:
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                if tap:
                    tap.feed(chunk)
                await response.write(chunk)
        except (aiohttp.ClientError, TimeoutError, ConnectionError):
            if request.transport:
                request.transport.close()  # so that the client sees a break, and not an end
        finally:
            upstream.release() if upstream.content.at_eof() else upstream.close()
            if tap and governed:
                self._follow(*governed, tap)
        return response

    def _follow(self, op: ops.Govern, prompt: GovernedPrompt, tap: Tap) -> None:
        """Store the reply now: a conversation's last is in no later request."""
        messages, usage = tap.reply()
        fields = {"collection": op.collection, "session_id": op.session_id, "dialect": op.dialect}
        fields_of_reply = {"messages": messages, "usage": usage, "event_count": prompt.event_count}
        with suppress(LibraryError):
            self._runtime.submit(ops.parse(ops.Follow, fields | fields_of_reply))
