"""What every HTTP request passes through, and the one translation of errors into responses."""

import asyncio
import hmac
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from library_of_context.actors.base import as_busy
from library_of_context.hosts.profile import TOKEN_HEADER
from library_of_context.log import log_defect
from library_of_context.model.errors import ERROR_HEADER, InputError, LibraryError, NotFoundError
from library_of_context.model.plain import MAX_JSON_VALUES, Json, decoded, has_too_many_values
from library_of_context.protocols.http.tokens import is_loopback
from library_of_context.protocols.proxy.routes import MOUNTS

T = TypeVar("T")
_INLINE_BYTES = 256 * 2**10  # a larger body is parsed off the event loop
_PROXIED = tuple(f"/{mount}/" for mount in MOUNTS)


class HttpError(LibraryError):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


def json_response(
    value: Any, status: int = 200, headers: dict[str, str] | None = None
) -> web.Response:
    headers = {"Cache-Control": "no-store", **(headers or {})}
    body = msgspec.json.encode(value)
    return web.Response(
        body=body, status=status, headers=headers, content_type="application/json", charset="utf-8"
    )


def _refusal(request: web.Request, error: LibraryError) -> web.Response:
    extra = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status, {})
    text = str(error).encode(errors="replace").decode()
    # The Vercel AI SDK shows only "Bad Request" unless the error has the form that providers use.
    told = {"message": text} if "ai-sdk" in request.headers.get("User-Agent", "") else text
    return json_response(
        {"error": told}, error.status, {ERROR_HEADER: type(error).__name__, **extra}
    )


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HttpError(413, f"The body is over {limit >> 20} MiB. Send it in smaller parts.")


async def read_body(request: web.Request, limit: int) -> bytes:
    _check_size(request.content_length or 0, limit)
    chunks, size = [], 0
    try:
        async for chunk in request.content.iter_any():
            _check_size(size := size + len(chunk), limit)
            chunks.append(chunk)
    except web.RequestPayloadError:
        raise InputError("The body is cut short or wrongly encoded. Send it again.") from None
    return b"".join(chunks)


def check_values(body: bytes) -> None:
    if has_too_many_values(body):
        raise HttpError(
            413, f"The body has over {MAX_JSON_VALUES:,} JSON values. Send it in smaller parts."
        )


async def parsed(body: bytes, parse: Callable[[Json], T]) -> T:
    def run() -> T:
        check_values(body)
        if not isinstance(fields := decoded(body), dict):
            raise InputError("The body must be a JSON object.")
        return parse(fields)

    return run() if len(body) < _INLINE_BYTES else await asyncio.to_thread(run)


@lru_cache(maxsize=1)  # clients send the same header with every request
def _is_local(host_header: str) -> bool:
    try:
        host = urlsplit(f"//{host_header}")
    except ValueError:
        return False
    return is_loopback(host.hostname) and host.netloc == host_header and "@" not in host_header


def _check(request: web.Request, token: str, *, proxied: bool) -> None:
    headers = request.headers
    if not _is_local(headers.get("Host", "")):
        raise HttpError(403, "`Host` must be localhost or a loopback address.")
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "").lower() == "cross-site":
        raise HttpError(403, "Browsers may not call the daemon.")
    scheme, _, bearer = headers.get("Authorization", "").partition(" ")
    given = bearer.strip() if scheme.lower() == "bearer" else ""
    if proxied:  # `Authorization` is then the provider's
        given = headers.get(TOKEN_HEADER, "")
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        form = f"`{TOKEN_HEADER}: <token>`" if proxied else "`Authorization: Bearer <token>`"
        raise HttpError(401, f"Send the token from the daemon's token file as {form}.")
    if request.method == "POST" and not proxied and request.content_type != "application/json":
        raise HttpError(415, "Send the body with `Content-Type: application/json`.")


def guards(token: str, *, has_proxy: bool) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        may_be_proxied = has_proxy or TOKEN_HEADER in request.headers
        proxied = may_be_proxied and request.path.startswith(_PROXIED)
        try:
            _check(request, token, proxied=proxied)
            if proxied and not has_proxy:
                raise NotFoundError(
                    "The proxy is off. Start the daemon with `--openai-upstream`, "
                    "`--anthropic-upstream` or `--gemini-upstream`."
                )
            return await handler(request)
        except LibraryError as error:
            return _refusal(request, error)
        except web.HTTPException as error:
            response = _refusal(
                request, HttpError(error.status, f"{error.reason}. /openapi.json lists the routes.")
            )
            response.headers.extend(
                (name, value) for name, value in error.headers.items() if name == "Allow"
            )
            return response
        except Exception as error:
            if busy := as_busy(error):
                return _refusal(request, busy)
            log_defect("request_failed", error)
            return _refusal(
                request,
                LibraryError(f"The daemon failed with {type(error).__name__}. See its log."),
            )

    return guard
