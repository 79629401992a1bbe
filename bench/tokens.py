"""One way to size a request, for every system."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

FRAME = 3
_UNREAD = {"role", "type", "id", "tool_call_id", "tool_use_id", "signature", "cache_control"}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for child in value:
            yield from _strings(child)
    elif isinstance(value, dict):
        yield from _strings([child for key, child in value.items() if key not in _UNREAD])


def text(value: Any) -> str:
    """What a model reads of a message, or of a list of them."""
    return "\n".join(_strings(value))


@cache
def _counter() -> Callable[[str], int]:
    from library_of_context.tokenizers import counter

    return counter()


def count(string: str) -> int:
    return _counter()(string)


def size(messages: Iterable[Any]) -> int:
    return sum(FRAME + count(text(message)) for message in messages)
