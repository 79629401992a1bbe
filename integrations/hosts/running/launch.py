"""What each host's module gives `run`, and what they share."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from aiohttp import web

from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json
from library_of_context.protocols.proxy.relay import default_tls

MCP_SERVER = "history"  # short, since every marker that names one of its tools repeats it

DEFAULT_UPSTREAMS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}


class Launch(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]  # to add to the environment


class Launcher(ABC):
    """Reads the user's settings when it is made, and raises InputError if they cannot work."""

    name: ClassVar[str]  # of its profile
    program: ClassVar[str]
    package: ClassVar[str]  # on npm
    provider: ClassVar[str] = ""  # whose API the upstream speaks, if it has only one
    # The first of these that is set names a file of more authorities to trust.
    certificates_variables: ClassVar[tuple[str, ...]]

    upstream: str  # the base URL that the host would have called
    chatgpt_upstream: str | None = None  # in its place, under a ChatGPT login
    environment: Mapping[str, str]  # as the host would have seen it
    gets_tools = True  # ours, which read its history back

    @abstractmethod
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None: ...

    @abstractmethod
    def launch(self, url: str, token: str, private_folder: Path) -> Launch:
        """The token never goes in an argument, which every user of the machine can read."""

    def mounts(self) -> dict[str, dict[str, str]]:
        """The addresses that the proxy serves, each with the base URL that every API goes to.

        The one with no name is the proxy's own. For the others, see `mount_url`.
        """
        chatgpt = {"chatgpt": self.chatgpt_upstream} if self.chatgpt_upstream else {}
        return {"": {self.provider: self.upstream, **chatgpt}}

    def session_of(self, messages: list[Json]) -> str | None:
        """The host's own id for a request that names no session. A subagent's is PARENT/AGENT."""
        return None

    def finish(self) -> None:  # noqa: B027
        """After the host has ended, and before the private folder is removed."""

    def authorities(self) -> ssl.SSLContext:
        """Those that the host trusts without being given a file."""
        return default_tls()

    def tls(self) -> ssl.SSLContext:
        """How the host would have secured its connection to the provider."""
        context = self.authorities()
        if name := next(filter(self.environment.get, self.certificates_variables), None):
            try:
                context.load_verify_locations(self.environment[name])
            except OSError:
                raise InputError(f"{name} must name a file of PEM certificates.") from None
        return context

    def mended(self, request: web.Request) -> web.Request:
        """The request as the proxy expects it."""
        return request


def mount_url(url: str, token: str, mount: str) -> str:
    """It holds the token, for a client that can be given nothing but a base URL."""
    return f"{url}/via/{token}/{mount}"


def merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def split_options(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words that may be options, and those from `--` on."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return list(arguments[:end]), list(arguments[end:])


def take_option(arguments: Sequence[str], *names: str) -> tuple[list[str], list[str]]:
    """The values that an option is given, and the arguments without it."""
    options, rest = split_options(arguments)
    values, others, words = [], [], iter(options)
    for word in words:
        name, equals, value = word.partition("=")
        if word in names:
            values.append(next(words, ""))
        elif equals and name in names:
            values.append(value)
        elif word[:2] in names:  # a short option with its value joined on
            values.append(word[2:])
        else:
            others.append(word)
    return values, others + rest


def without_proxy_for_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """The host must reach us directly, even where all else goes through a network's proxy."""
    listed = environment.get("no_proxy") or environment.get("NO_PROXY")
    hosts = listed if listed == "*" else ",".join(filter(None, (listed, "127.0.0.1")))
    return {"no_proxy": hosts, "NO_PROXY": hosts}
