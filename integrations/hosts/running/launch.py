"""What each host's module gives `run`, and what they share."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from aiohttp import web

from library_of_context.model.errors import InputError
from library_of_context.protocols.proxy.relay import default_tls

MCP_SERVER = "history"  # short, since every marker that names one of its tools repeats it


class Launch(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]  # to add to the environment


class Host(ABC):
    """Reads the user's settings when it is made, and raises InputError if they cannot work."""

    program: ClassVar[str]
    package: ClassVar[str]  # on npm
    provider: ClassVar[str]  # whose API the upstream speaks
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
