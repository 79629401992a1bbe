"""Send operations to a running daemon. It uses little but the standard library."""

import http.client
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from library_of_context import ops
from library_of_context.model import errors
from library_of_context.model.errors import ERROR_HEADER
from library_of_context.model.plain import Json
from library_of_context.protocols.http.tokens import is_loopback

R = TypeVar("R")
PROTOCOL = {"name": "library-of-context-daemon", "version": 1}
_HEALTH_SECONDS = 10  # the check does no work, so a daemon that takes longer is stuck


class UnreachableError(errors.BusyError):
    pass


class Client:
    def __init__(self, url: str, token: Callable[[], str], timeout: float) -> None:
        """`token` is asked at each call, as a daemon that restarts may have a new one."""
        try:
            parts = urlsplit(url)
            self._address = parts.hostname or "", parts.port or 80
            plain = (
                parts.scheme == "http"
                and parts.path in ("", "/")
                and not (parts.query or parts.username)
            )
        except ValueError:
            plain = False
        if not plain or not is_loopback(self._address[0]):
            raise errors.InputError(
                "The daemon's URL must be a loopback root, such as http://127.0.0.1:8765."
            )
        self._url, self._token, self._timeout = url, token, timeout

    def _send(self, method: str, path: str, body: bytes | None, seconds: float) -> bytes:
        headers = {"Authorization": f"Bearer {self._token()}", "Content-Type": "application/json"}
        connection = http.client.HTTPConnection(*self._address, timeout=seconds)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            reply = response.read()
        except TimeoutError:
            raise errors.DeadlineError(
                f"{self._url} gave no answer in {seconds:g} seconds."
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise UnreachableError(
                f"Cannot reach {self._url} ({error}). Is `serve` running?"
            ) from None
        finally:
            connection.close()
        if response.status == 200:
            return reply
        kind = errors.BY_NAME.get(response.getheader(ERROR_HEADER, ""), errors.LibraryError)
        if response.getheader(ERROR_HEADER) is None:
            raise kind(f"{self._url} is not our daemon: it answered {response.status}.")
        raise kind(msgspec.json.decode(reply)["error"])

    def health(self) -> Json:
        """Raises unless the daemon speaks our protocol."""
        try:
            health = msgspec.json.decode(
                self._send("GET", "/health", None, min(self._timeout, _HEALTH_SECONDS)), type=Json
            )
        except msgspec.DecodeError:
            health = {}
        if health.get("protocol") != PROTOCOL:
            raise errors.LibraryError(
                f"{self._url} speaks the protocol {health.get('protocol')}, and this program "
                f"speaks {PROTOCOL}. Run the same release on both sides."
            )
        return health

    def call(self, op: ops.Op[R]) -> R:
        seconds = self._timeout + float(getattr(op, "timeout_seconds", 0))
        reply = self._send("POST", f"/ops/{type(op).__name__}", msgspec.json.encode(op), seconds)
        kind: Any = ops.reply_type(type(op))
        result: R = msgspec.json.decode(reply, type=kind)
        return result
