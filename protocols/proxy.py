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
from library_of_context.core.dialects import DIALECTS, Dialect
from library_of_context.core.dialects.exchange import Endpoint, Reply
from library_of_context.core.errors import BudgetError, InputError, LibraryError, NotFoundError
from library_of_context.core.events import read_message
from library_of_context.core.limits import MAX_TRANSCRIPT_BODY_BYTES
from library_of_context.core.plain import Json
from library_of_context.core.values import GovernedPrompt, check_id
from library_of_context.protocols.guards import HttpError, parsed, read_body
from library_of_context.protocols.identity import SESSION_HEADER, identify
from library_of_context.protocols.overflow import Windows
from library_of_context.protocols.replies import Tap

_ROUTES = {d.endpoint.route: (d, d.endpoint) for d in DIALECTS.values() if d.endpoint}
_REFUSALS = (400, 413)  # the statuses under which providers report an overflow
_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_OURS_TO_SET = {"host", "content-length", "content-encoding", "accept-encoding", "expect"}
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)  # a model may think for minutes


@dataclass(frozen=True)
class _Asked:
    endpoint: Endpoint
    data: bytes
    body: Json
    op: ops.Govern
    maybe_aside: bool

    @property
    def model(self) -> str:
        return str(self.body.get("model"))

    def governed(self, prompt: GovernedPrompt) -> bytes:
        if prompt.messages == self.op.messages and prompt.system == self.op.system:
            return self.data
        changed = {self.endpoint.transcript_field: prompt.messages}
        if prompt.system:
            changed[self.endpoint.system_field] = prompt.system
        return msgspec.json.encode(self.body | changed)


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


def _only_opens(dialect: Dialect, messages: list[Json]) -> bool:
    """Whether a transcript has neither a turn of the model nor tools of its own."""
    for index, message in enumerate(messages):
        if read_message(dialect, message, index)[0] in ("assistant", "tool"):
            return False
        if any(state.reason == "tools" for state in dialect.standing(message).states):
            return False
    return True


def _ask(
    route: str, headers: Mapping[str, str], budget: int, data: bytes, body: Json
) -> _Asked | None:
    """None for a request with no transcript to govern."""
    dialect, endpoint = _ROUTES[route]
    if continued := next((name for name in endpoint.continuation_fields if body.get(name)), None):
        raise InputError(
            f"With `{continued}` the provider holds the history, so it cannot be governed. "
            "Send the whole transcript instead."
        )
    messages = dialect.transcript(body.get(endpoint.transcript_field))
    if not messages and any(map(body.get, endpoint.template_fields)):
        return None
    identity = identify(headers, body)
    if not (given := headers.get("X-Library-Budget", str(budget))).isdecimal() or len(given) > 9:
        raise InputError("`X-Library-Budget` must be a whole number of tokens.")
    tools, schema = endpoint.tools(body), endpoint.reply_schema(body)
    fields = {
        "session_id": identity.session_id,
        "collection": headers.get("X-Library-Collection"),
        "token_budget": int(given),
        "remember": False,
        "dialect": dialect.for_model(str(body.get("model"))),
        "messages": messages,
        "system": body.get(endpoint.system_field),
        "tools": [*tools, schema] if schema and isinstance(tools, list) else tools,
    }
    check_id(SESSION_HEADER, identity.session_id)  # headers, unlike the body, may be broken text
    check_id("X-Library-Collection", headers.get("X-Library-Collection", "default"))
    op = ops.parse(ops.Govern, fields, is_plain=True)
    maybe_aside = identity.from_host and not tools and _only_opens(dialect, op.messages)
    return _Asked(endpoint, data, body, op, maybe_aside)


def _unanswered(url: URL, error: Exception) -> HttpError:
    return HttpError(502, f"The upstream {url.origin()} did not answer ({type(error).__name__}).")


async def _read_refusal(upstream: aiohttp.ClientResponse) -> bytes:
    """The body of a response that may report an overflow. Any other is left unread."""
    try:
        return await upstream.read() if upstream.status in _REFUSALS else b""
    except (aiohttp.ClientError, TimeoutError) as error:
        raise _unanswered(upstream.url, error) from None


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
        self._windows = Windows(runtime)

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
        endpoints = [endpoint for _, endpoint in _ROUTES.values()]
        meant = [each for each in endpoints if route.startswith(each.route)]
        meant += [each for each in endpoints if each.recognises(request.headers)]
        provider = (meant or endpoints)[0].upstream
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
        asked = None
        auxiliary = request.headers.get("x-claude-code-request-class") == "auxiliary"
        if route in _ROUTES and request.method == "POST" and not auxiliary:
            asked = await parsed(body, partial(_ask, route, request.headers, self._budget, body))
        if not asked or (asked.maybe_aside and await self._is_aside(asked)):
            return await self._relay(request, await self._send(request, target, body))
        return await self._govern(request, target, asked)

    async def _prompt(self, asked: _Asked) -> GovernedPrompt:
        try:
            return await self._runtime.acall(self._windows.narrowed(asked.op, asked.model))
        except BudgetError:  # a budget that we lowered must not stop the thread for good
            self._windows.forget(asked.op, asked.model)
            raise

    async def _govern(self, request: web.Request, target: URL, asked: _Asked) -> web.StreamResponse:
        """A request that is refused as too long is cut and sent once more."""
        prompt = await self._prompt(asked)
        for is_retry in False, True:
            upstream = await self._send(request, target, asked.governed(prompt))
            error = await _read_refusal(upstream)
            overflow = asked.endpoint.overflow(error.decode(errors="replace"))
            if overflow:
                await self._windows.learn(asked.op, asked.model, prompt, overflow)
            if is_retry or not overflow:
                break
            try:
                prompt = await self._prompt(asked)
            except BudgetError:  # the client gets the provider's own error, which it may handle
                break
        tap = Tap(asked.endpoint, streamed=upstream.content_type == "text/event-stream")
        sizes = {
            "X-Library-Tokens-Received": str(prompt.account["history_tokens"]),
            "X-Library-Tokens-Sent": str(prompt.token_count),
        }
        try:
            response = await self._relay(request, upstream, error, sizes, tap)
        finally:
            reply = tap.reply() if upstream.ok else Reply([])
            self._follow(asked.op, prompt, reply)
        if upstream.ok and not reply.messages and (overflow := tap.overflow()):
            await self._windows.learn(asked.op, asked.model, prompt, overflow)
        return response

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

    async def _send(self, request: web.Request, target: URL, body: bytes) -> aiohttp.ClientResponse:
        try:
            return await self._session.request(
                request.method,
                target,
                data=body or None,
                headers=self._forwarded(request),
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unanswered(target, error) from None

    async def _relay(
        self,
        request: web.Request,
        upstream: aiohttp.ClientResponse,
        already_read: bytes = b"",
        more_headers: Mapping[str, str] | None = None,
        tap: Tap | None = None,
    ) -> web.StreamResponse:
        """If the client leaves, this task is cancelled, and that closes the upstream connection."""
        headers = [
            (name, value)
            for name, value in upstream.headers.items()
            if name.lower() not in _ONE_HOP
        ]
        response = web.StreamResponse(
            status=upstream.status, reason=upstream.reason, headers=headers
        )
        response.headers.update(more_headers or {})
        try:
            await response.prepare(request)
            if already_read:
                await response.write(already_read)
            else:
                async for chunk in upstream.content.iter_any():
                    if tap:
                        tap.feed(chunk)
                    await response.write(chunk)
        except (aiohttp.ClientError, TimeoutError, ConnectionError):
            if request.transport:
                request.transport.close()  # so that the client sees a break, and not an end
        finally:
            upstream.release() if upstream.content.at_eof() else upstream.close()
        return response

    def _follow(self, op: ops.Govern, prompt: GovernedPrompt, reply: Reply) -> None:
        """Store the reply now: a conversation's last is in no later request."""
        fields = {"collection": op.collection, "session_id": op.session_id, "dialect": op.dialect}
        of_reply = {"messages": reply.messages, "usage": reply.usage}
        with suppress(LibraryError):
            follow = ops.parse(
                ops.Follow, {**fields, **of_reply, "event_count": prompt.event_count}
            )
            self._runtime.submit(follow)
