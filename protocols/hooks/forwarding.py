"""A hook's event on its way to a running server: the daemon, or an MCP server's listener.

The request is written on a bare socket, as importing `http.client` takes longer than the call.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple, Self
from urllib.parse import urlencode, urlsplit

from library_of_context.model.errors import ClosedError, DeadlineError, InputError, LibraryError
from library_of_context.store import leaders
from library_of_context.store.locations import Location

HOSTS = ("claude-code", "codex")
PATH = "/ops/hook"
MAX_EVENT_BYTES = 64 * 2**20  # as for any message
_PATIENCE_SECONDS = 4  # for a write and a search


class HookCall(NamedTuple):
    host: str
    collection: str
    share: bool
    proxied: bool  # the proxy is recording this conversation
    event: bytes  # as the host gave it

    @classmethod
    def received(cls, query: Mapping[str, str], event: bytes) -> Self:
        names = query.get("host", ""), query.get("collection", "")
        return cls(*names, query.get("share") == "True", query.get("proxied") == "True", event)

    @property
    def query(self) -> str:
        return urlencode({name: value for name, value in self._asdict().items() if name != "event"})

    def checked(self) -> Self:
        if len(self.event) > MAX_EVENT_BYTES:
            raise InputError(
                f"The event is over {MAX_EVENT_BYTES >> 20} MiB, and was not recorded."
            )
        return self


def _exchange(url: str, token: str, call: HookCall) -> bytes:
    """The whole response, or nothing if the server has gone. HTTP 1.0 ends it by closing."""
    import socket  # only if there is a server

    address = urlsplit(url)
    head = (
        f"POST {PATH}?{call.query} HTTP/1.0\r\nHost: {address.netloc}\r\n"
        f"Authorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(call.event)}\r\n\r\n"
    )
    family = socket.AF_INET6 if "[" in address.netloc else socket.AF_INET
    try:
        with socket.socket(family) as connection, connection.makefile("rb") as response:
            connection.settimeout(_PATIENCE_SECONDS)
            connection.connect((address.hostname, address.port))
            connection.sendall(head.encode() + call.event)
            return response.read()
    except TimeoutError:
        raise DeadlineError(f"{url} gave no answer in {_PATIENCE_SECONDS} seconds.") from None
    except OSError:
        return b""


def forwarded(database: Location, call: HookCall) -> bytes | None:
    """What the hook is to print, or None if no server is there to take it."""
    for name in leaders.NAMES:
        if not ((server := leaders.leader(database, name)) and server.url):
            continue
        head, _, body = _exchange(server.url, server.token or "", call).partition(b"\r\n\r\n")
        if head.split()[1:2] == [b"200"]:
            return body
        if body and ClosedError.__name__.encode() not in head:  # else it is exiting
            raise LibraryError(json.loads(body)["error"])
    return None
