"""A hook's event on its way to a running server: the daemon, or an MCP server's listener."""

import json
import socket
from collections.abc import Mapping
from typing import NamedTuple, Self
from urllib.parse import urlencode, urlsplit

from library_of_context.model.errors import (
    ERROR_HEADER,
    ClosedError,
    DeadlineError,
    InputError,
    LibraryError,
)
from library_of_context.store import leaders
from library_of_context.store.locations import Location

PATH = "/ops/hook"
MAX_EVENT_BYTES = 64 * 2**20  # as for any message
_PATIENCE_SECONDS = 4  # for a write and a search


class HookCall(NamedTuple):
    host: str
    collection: str
    user_id: str  # the project's
    private: bool
    proxied: bool  # the proxy is recording this conversation
    event: bytes  # as the host gave it

    @classmethod
    def received(cls, query: Mapping[str, str], event: bytes) -> Self:
        names = query.get("host", ""), query.get("collection", ""), query.get("user_id", "")
        return cls(*names, query.get("private") == "True", query.get("proxied") == "True", event)

    @property
    def query(self) -> str:
        return urlencode({name: value for name, value in self._asdict().items() if name != "event"})

    def checked(self) -> Self:
        if len(self.event) > MAX_EVENT_BYTES:
            raise InputError(
                f"The event is over {MAX_EVENT_BYTES >> 20} MiB, and was not recorded."
            )
        return self


def _posted(url: str, token: str, call: HookCall) -> bytes:
    """The whole response. Importing `http.client` would add a third to a hook's time.

    Under HTTP/1.0 our server sends no chunks, and closes the connection after its answer.
    """
    server = urlsplit(url)
    head = (
        f"POST {PATH}?{call.query} HTTP/1.0\r\nHost: {server.netloc}\r\n"
        f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(call.event)}\r\n\r\n"
    )
    with socket.create_connection((server.hostname, server.port or 0), _PATIENCE_SECONDS) as sent:
        sent.sendall(head.encode() + call.event)
        with sent.makefile("rb") as response:
            return response.read()


def _sent_to(url: str, token: str, call: HookCall) -> bytes | None:
    """None if the server has gone, or is exiting."""
    try:
        head, is_whole, body = _posted(url, token, call).partition(b"\r\n\r\n")
    except TimeoutError:
        raise DeadlineError(f"{url} gave no answer in {_PATIENCE_SECONDS} seconds.") from None
    except OSError:
        return None
    status, *headers = head.decode("latin-1").split("\r\n")
    if not is_whole or f"{ERROR_HEADER}: {ClosedError.__name__}" in headers:
        return None
    if status.endswith(" 200 OK"):
        return body
    raise LibraryError(json.loads(body)["error"])


def forwarded(database: Location, call: HookCall) -> bytes | None:
    """What the hook is to print, or None if no server is there to take it."""
    for name in leaders.NAMES:
        server = leaders.leader(database, name)
        output = _sent_to(server.url, server.token or "", call) if server and server.url else None
        if output is not None:
            return output
    return None
