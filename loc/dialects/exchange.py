"""What the proxy needs to know about a provider's HTTP request and its response."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from library_of_context.model.plain import Json

# What a route does with a transcript: answer it, sum it up in its place, or count its tokens.
RouteKind = Literal["turn", "compaction", "count"]


class Reply(NamedTuple):
    messages: list[Json]  # none if the reply is not complete
    usage: Json | None = None


class Endpoint(ABC):
    upstream: ClassVar[str]  # whose base URL serves it
    routes: ClassVar[Mapping[RouteKind, str]]  # each matches a whole path, less its first step
    transcript_field: ClassVar[str] = "messages"
    system_field: ClassVar[str] = ""
    # With one of these, the provider holds the history and the request has only what is new.
    continuation_fields: ClassVar[tuple[str, ...]] = ()
    # With one of these, the provider holds a prompt, and a request needs no transcript.
    template_fields: ClassVar[tuple[str, ...]] = ()
    # With one of these, a turn's route is asked for a compaction.
    compaction_fields: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def recognises(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether a request on some other route is meant for this upstream."""

    def transcript(self, body: Json) -> Any:
        return body.get(self.transcript_field)

    def system(self, body: Json) -> Any:
        return body.get(self.system_field)

    def with_transcript(self, body: Json, messages: list[Json], system: Any) -> Json:
        """With no `system`, the body keeps its own."""
        changed = {self.transcript_field: messages}
        return body | changed | ({self.system_field: system} if system else {})

    def tools(self, body: Json) -> object:
        return body.get("tools") or []

    @abstractmethod
    def reply_schema(self, body: Json) -> object:
        """The model reads it too, and it costs what a tool's schema does."""

    @abstractmethod
    def reply(self, events: list[Json]) -> Reply:
        """Put a reply together from its stream events. A whole response is one event."""
