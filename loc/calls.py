"""Turn a public method's arguments into the fields of its operation."""

from collections.abc import Mapping
from typing import Any


def arguments(given: Mapping[str, Any], **renames: str) -> dict[str, Any]:
    """`given` is the method's `locals()`, taken before it sets any name of its own."""
    names = {"namespace": "collection", **renames}
    return {names.get(name, name): value for name, value in given.items() if name != "self"}
