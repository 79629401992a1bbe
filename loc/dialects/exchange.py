"""What the proxy needs to know about a provider's HTTP request and its response."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from library_of_context.model.plain import Json


class Reply(NamedTuple):
    messages: list[Json]  # none if the reply is not complete
    usage: Json | None = None


class Overflow(NamedTuple):
    """The provider refused a request as too long. Either number is 0 if it was not given."""

    tokens: int
    limit: int


class Endpoint(ABC):
    upstream: ClassVar[str]  # whose base URL serves it
    route: ClassVar[str]  # under /v1
    transcript_field: ClassVar[str] = "messages"
    system_field: ClassVar[str] = ""
    # With one of these, the provider holds the history and the request has only what is new.
    continuation_fields: ClassVar[tuple[str, ...]] = ()
    # With one of these, the provider holds a prompt, and a request needs no transcript.
    template_fields: ClassVar[tuple[str, ...]] = ()

    def recognises(self, headers: Mapping[str, str]) -> bool:
        """Whether a request on some other route is meant for this upstream."""
        return False

    def tools(self, body: Json) -> object:
        return body.get("tools") or []

    @abstractmethod
    def reply_schema(self, body: Json) -> object:
        """The model reads it too, and it costs what a tool's schema does."""

    @abstractmethod
    def reply(self, events: list[Json]) -> Reply:
        """Put a reply together from its stream events. A whole response is one event."""

    @abstractmethod
    def overflow(self, error: str) -> Overflow | None:
        """Read the text of an error response."""
