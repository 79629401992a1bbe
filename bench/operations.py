"""Call what the public API does not offer, such as storing many events at once."""

from typing import Any

from library_of_context import LibraryOfContext, ops


def perform(library: LibraryOfContext, kind: Any, **fields: Any) -> Any:
    return library._runtime.call(ops.parse(kind, fields))
