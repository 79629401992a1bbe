"""What the pager needs to know about a provider's message format."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from library_of_context.core.counting import is_media
from library_of_context.core.errors import InputError
from library_of_context.core.parts import Kind, Part, Path, as_text, opaque, replaced, value_at
from library_of_context.core.plain import Json
from library_of_context.core.values import Role

INTERRUPTED = "[interrupted: this call has no result]"
FORGOTTEN = "[forgotten]"
TOOL_LABEL = "[tool result]\n"


def text_field(holder: Any, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str):
        raise InputError(f"`{key}` is missing or is not text")
    return value


class Dialect(ABC):
    name: ClassVar[str]
    margin: ClassVar[float] = 1.0  # the provider's tokens for each of tiktoken's, until reported
    text_types: ClassVar[tuple[str, ...]] = ("text",)
    # Reasoning is signed over everything before it, so it cannot outlive a change there.
    binds_reasoning: ClassVar[bool] = False
    # One reply is several items in a row, and other items may come between a call and its result.
    itemised: ClassVar[bool] = False

    @abstractmethod
    def read(self, message: Json) -> tuple[Role, list[Part]]:
        """Take a message apart, or raise InputError if it is not of this dialect."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json:
        """A tool definition."""

    @abstractmethod
    def call_parts(self, call: Json) -> list[Part]:
        """The parts of one call, as it stands in a model's reply."""

    @abstractmethod
    def result(self, call_id: str, text: str) -> Json:
        """The answer to one call."""

    @abstractmethod
    def skeleton(self, message: Json) -> Json:
        """What is left of a forgotten message: its role and the ids that pair it with others."""

    def tidy(self, message: Json) -> Json | None:
        """The message without what providers refuse; None if nothing is left of it."""
        return message

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        return list(group)

    def pair(self, group: Sequence[Json]) -> list[tuple[int | None, Json]]:
        """Give each call of the group one result, and turn results with no call into text.

        Each message comes with the index of the one that it was made from, if any.
        """
        waiting: dict[str, Json] = {}
        paired: list[tuple[int | None, Json]] = []
        strays: list[tuple[int | None, Json]] = []
        for index, message in enumerate(group):
            parts = self.read(message)[1]
            waiting |= {part.call_id: message for part in parts if part.kind == "call"}
            if parts and parts[0].kind == "result" and not waiting.pop(parts[0].call_id, None):
                text = "\n".join(part.text for part in parts if part.kind == "output")
                strays.append((index, {"role": "user", "content": TOOL_LABEL + text}))
            else:
                paired.append((index, message))
        return [*self._close(paired, waiting), *strays]

    def _close(
        self, paired: list[tuple[int | None, Json]], waiting: dict[str, Json]
    ) -> list[tuple[int | None, Json]]:
        return [*paired, *((None, self.result(call_id, INTERRUPTED)) for call_id in waiting)]

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        """Place the system text, the transcript's own opening instructions and protected text."""
        echoed = leading and as_text(leading[0]["content"]).startswith(as_text(system))
        messages = (
            [{"role": "system", "content": system}, *leading] if system and not echoed else leading
        )
        if not extra:
            return None, messages
        if not messages:
            return None, [{"role": "system", "content": extra}]
        return None, [*messages[:-1], self.attach(messages[-1], after=extra)]

    def keep_cache_markers(self, sent: list[Json], transcript: Sequence[Json]) -> list[Json]:
        return sent

    def text_block(self, text: str) -> Json:
        return {"type": self.text_types[0], "text": text}

    def attach(self, message: Json, *, before: str = "", after: str = "") -> Json:
        return {**message, "content": self.joined(message["content"], before, after)}

    def joined(self, content: Any, before: str, after: str) -> Any:
        if isinstance(content, list):
            first, last = ([self.text_block(text)] if text else [] for text in (before, after))
            return [*first, *content, *last]
        return "\n\n".join(filter(None, (before, content, after)))

    def rewritten(self, message: Json, part: Part, text: str) -> Json:
        """The message with `text` in place of one part."""
        new: Any = text
        if part.kind == "media":
            new = self.text_block(text)
        elif part.kind == "arguments":
            new = {"excerpt": text}
            new = as_text(new) if isinstance(value_at(message, part.path), str) else new
        changed: Json = replaced(message, part.path, new)
        return changed

    def content_parts(self, content: Any, path: Path, kind: Kind = "text") -> list[Part]:
        if content is None:
            return []
        if isinstance(content, str):
            return [Part(kind, content, path)]
        if not isinstance(content, list) or not all(isinstance(b, dict) for b in content):
            raise InputError(f"`{path[-1]}` must be text or a list of blocks")
        return [p for i, b in enumerate(content) for p in self.block_parts(b, (*path, i), kind)]

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        if text_field(block, "type") in self.text_types:
            return [Part(kind, text_field(block, "text"), (*path, "text"))]
        return [opaque("media" if is_media(block) else "other", block, path)]
