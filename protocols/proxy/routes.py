"""Which provider a path is for, and whether its body is a transcript."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from library_of_context.dialects import PROVIDERS, Dialect
from library_of_context.dialects.exchange import Endpoint, RouteKind

# The first step of each path that the proxy serves, and the one provider whose SDK writes it.
MOUNTS: Mapping[str, str | None] = {
    "v1": None,
    "openai": "openai",  # Azure's
    **dict.fromkeys(("v1beta", "v1beta1", "v1alpha", "upload"), "gemini"),
}
_ENDPOINTS = [(dialect, dialect.endpoint) for dialect in PROVIDERS if dialect.endpoint]
_MODEL = re.compile(r"(?:deployments|models)/([^/:]+)")


class Route(NamedTuple):
    """One that takes a transcript."""

    dialect: Dialect
    endpoint: Endpoint
    kind: RouteKind
    model: str | None  # if the path names it


def route_of(path: str) -> Route | None:
    """`path` is what follows the mount."""
    for dialect, endpoint in _ENDPOINTS:
        for kind, pattern in endpoint.routes.items():
            if re.fullmatch(pattern, path):
                named = _MODEL.search(path)
                return Route(dialect, endpoint, kind, named[1] if named else None)
    return None


def provider_of(mount: str, path: str, headers: Mapping[str, str]) -> str:
    if route := route_of(path):
        return MOUNTS[mount] or route.endpoint.upstream
    meant = (each.upstream for _, each in _ENDPOINTS if each.recognises(path, headers))
    return MOUNTS[mount] or next(meant, "openai")
