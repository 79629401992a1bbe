"""What a run of requests costs with a provider's prompt cache."""

from itertools import takewhile
from typing import Any

from bench import tokens

CACHED, NEW = 0.1, 1.25  # the price of a token, against one sent with no cache


class Bill:
    def __init__(self, cached: float = CACHED, new: float = NEW) -> None:
        self.total, self._cached, self._new = 0.0, cached, new
        self._previous: list[Any] = []

    def expire(self) -> None:
        self._previous = []

    def add(self, request: list[Any]) -> None:
        """The messages that repeat the start of the last request are cached."""
        pairs = zip(request, self._previous, strict=False)
        same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self.total += self._cached * tokens.size(request[:same])
        self.total += self._new * tokens.size(request[same:])
        self._previous = list(request)
