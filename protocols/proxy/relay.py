"""Send a request on to its provider, and the response back as it comes."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import certifi
import truststore
from aiohttp import web
from yarl import URL

from library_of_context.dialects import refusals
from library_of_context.model.errors import InputError, NotFoundError
from library_of_context.protocols.http.guards import HttpError
from library_of_context.protocols.http.tokens import is_loopback
from library_of_context.protocols.proxy.replies import Tap
from library_of_context.protocols.proxy.routes import provider_of

_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_OURS_TO_SET = {"host", "content-length", "content-encoding", "accept-encoding", "expect"}
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=900)  # a model may think for minutes


def default_tls(*, system: bool = True, bundled: bool = True) -> ssl.SSLContext:
    """It trusts the operating system's store, where a company puts its own authority, and Mozilla's
    list. Python's own default misses the first on macOS, and may have neither.
    """
    kind = truststore.SSLContext if system else ssl.SSLContext
    context = kind(ssl.PROTOCOL_TLS_CLIENT)
    if bundled:
        context.load_verify_locations(certifi.where())
    return context


@dataclass(frozen=True)
class Upstreams:
    """Each provider's base URL, as its client would be given it, and the way there."""

    openai: URL | None = None
    anthropic: URL | None = None
    gemini: URL | None = None
    chatgpt: URL | None = None  # in place of `openai`, for a request under a ChatGPT login
    environment: Mapping[str, str] = field(default_factory=dict)  # for HTTPS_PROXY and its kin
    tls: ssl.SSLContext = field(default_factory=default_tls)

    def base(self, provider: str, headers: Mapping[str, str]) -> URL | None:
        if provider != "openai":
            return self.anthropic if provider == "anthropic" else self.gemini
        return self.chatgpt if self.chatgpt and "chatgpt-account-id" in headers else self.openai

    def network_proxy(self, target: URL) -> str | None:
        """aiohttp can read these variables itself, but would then send logins from ~/.netrc."""

        def variable(name: str) -> str:
            return self.environment.get(name) or self.environment.get(name.upper(), "")

        proxy = variable(f"{target.scheme}_proxy") or variable("all_proxy")
        direct = is_loopback(target.host) or proxy_bypass_environment(
            f"{target.host}:{target.port}", {"no": variable("no_proxy")}
        )
        if direct or not proxy:
            return None
        if "://" in proxy and not proxy.startswith(("http://", "https://")):
            raise InputError("The network's proxy must speak HTTP. Set HTTPS_PROXY to such a one.")
        return proxy if "://" in proxy else f"http://{proxy}"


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


def _unanswered(url: URL, error: Exception) -> HttpError:
    return HttpError(502, f"The upstream {url.origin()} did not answer ({type(error).__name__}).")


def upstream_path(provider: str, base: URL, asked: str) -> str:
    """OpenAI's base URL ends with its version. Other SDKs add a path's first step themselves."""
    root, mount = base.raw_path.rstrip("/"), "/" + asked.split("/")[1]
    if (provider, mount) == ("openai", "/v1"):
        return root + asked.removeprefix(mount)
    return root.removesuffix(f"{mount}/v1").removesuffix(mount) + asked


class Answer(NamedTuple):
    response: aiohttp.ClientResponse
    error: bytes  # its body, if that may tell of a refusal that can be mended; else it is unread

    @property
    def refusal(self) -> refusals.Refusal | None:
        return refusals.refusal_in(self.error.decode(errors="replace"), self.response.status)


class Relay:
    def __init__(self, upstreams: Upstreams, token: str) -> None:
        self._upstreams, self._token = upstreams, token

    async def lifetime(self, _: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._upstreams.tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            auto_decompress=False,
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
        ) as self._session:
            yield

    def target(self, request: web.Request, mount: str, route: str) -> URL:
        """The upstream URL. It never falls back to another provider, which would get the key."""
        provider = provider_of(mount, route, request.headers)
        if (base := self._upstreams.base(provider, request.headers)) is None:
            raise NotFoundError(f"Start the daemon with `--{provider}-upstream` to use this route.")
        if {"", ".", ".."} & set(route.replace("\\", "/").split("/")):
            raise NotFoundError("That is not a provider's route.")
        path = upstream_path(provider, base, request.rel_url.raw_path)
        query = request.raw_path.partition("?")[2]
        return URL.build(
            scheme=base.scheme,
            authority=base.raw_authority,
            path=path,
            query_string=query,
            encoded=True,
        )

    def _forwarded(self, request: web.Request) -> list[tuple[str, str]]:
        passed = [
            (name, value)
            for name, value in request.headers.items()
            if name.lower() not in _ONE_HOP | _OURS_TO_SET
            and not name.lower().startswith(("x-library-", "proxy-"))
            and self._token not in value
        ]
        return [*passed, ("Accept-Encoding", "identity")]

    async def send(self, request: web.Request, target: URL, body: bytes) -> Answer:
        try:
            response = await self._session.request(
                request.method,
                target,
                data=body or None,
                headers=self._forwarded(request),
                allow_redirects=False,
                proxy=self._upstreams.network_proxy(target),
            )
            is_refused = response.status in refusals.STATUSES
            return Answer(response, await response.read() if is_refused else b"")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unanswered(target, error) from None

    async def fetch(self, request: web.Request, target: URL, body: bytes) -> bytes | None:
        """The whole response to a call of our own, under that request's headers, if it succeeds."""
        response = (await self.send(request, target, body)).response
        try:
            return await response.read() if response.ok else None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unanswered(target, error) from None
        finally:
            response.release()

    async def respond(
        self,
        request: web.Request,
        answer: Answer,
        more_headers: Mapping[str, str] | None = None,
        tap: Tap | None = None,
    ) -> web.StreamResponse:
        """If the client leaves, this task is cancelled, and that closes the upstream connection."""
        upstream, already_read = answer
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
            if upstream.content.at_eof():
                upstream.release()
            else:
                upstream.close()
        return response
