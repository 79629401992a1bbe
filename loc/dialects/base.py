"""All that the rest of the product may know about a provider.

A dialect reads a message into parts (model/parts.py), says what state it carries (state.py),
counts it, and writes the few messages that we make up. It never converts between providers: what
is sent is the caller's own message, changed only at the paths of the parts that were shortened.

A class is a format. It has one instance for each family of models (families.py), since any model
may be served in any format.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cache, partial
from typing import Any, ClassVar

from library_of_context.dialects import caching, media
from library_of_context.dialects.blocks import (
    MEDIA_BLOCKS,
    inline_media,
    inner,
    is_compaction,
    objects,
    opaque,
    text_field,
)
from library_of_context.dialects.exchange import Endpoint
from library_of_context.dialects.families import Family, KeptReasoning
from library_of_context.dialects.state import CarriedState, State, said_states
from library_of_context.model.counting import MESSAGE_OVERHEAD, Counter, Fields
from library_of_context.model.errors import InputError
from library_of_context.model.parts import (
    Kind,
    Part,
    Path,
    as_text,
    details,
    replaced,
    strings,
    value_at,
)
from library_of_context.model.plain import Json
from library_of_context.model.values import Role

INTERRUPTED = "[interrupted: this call has no result]"
FORGOTTEN = "[forgotten]"
TOOL_LABEL = "[tool result]\n"
Paired = list[tuple[int | None, Json]]


class Dialect(ABC):
    name: ClassVar[str]
    endpoint: ClassVar[Endpoint | None] = None  # None if the proxy does not serve it
    usual_family: ClassVar[Family]  # assumed when nothing tells the model's
    # One reply is several items in a row, and other items may come between a call and its result.
    itemised: ClassVar[bool] = False

    content_field: ClassVar[str] = "content"
    text_types: ClassVar[tuple[str, ...]] = ("text",)
    known_types: ClassVar[frozenset[str]] = frozenset()  # of the parts of kind "other"
    fields: ClassVar[Fields]
    data_fields: ClassVar[tuple[str, ...]] = ("data", "file_data")  # hold a file as base64
    inner_text_fields: ClassVar[tuple[str, ...]] = ()  # hold text inside a structured result
    binary_fields: ClassVar[tuple[str, ...]] = ()  # which the provider's SDK holds as bytes
    sdk_needs_bytes: ClassVar[bool] = False  # it would take base64 text for the file itself

    def __init__(self, family: Family) -> None:
        self.family = family
        # Events are stored under `name`, and a request's record has this.
        self.key = self.name if family is self.usual_family else f"{self.name}-{family.name}"

    @property
    def kept_reasoning(self) -> KeptReasoning:
        return self.family.kept_reasoning

    @property
    def media_limits(self) -> Mapping[str, int]:
        """How many of each medium a request may hold."""
        return self.family.media_limits

    @property
    def request_bytes(self) -> int:
        return self.family.request_bytes

    # Reading

    @abstractmethod
    def read(self, message: Json) -> tuple[Role, list[Part]]:
        """Take a message apart, or raise InputError if it is not of this dialect."""

    @abstractmethod
    def call_parts(self, call: Json) -> list[Part]:
        """The parts of one call, as it stands in a model's reply."""

    def family_shown_by(self, message: Json) -> Family | None:
        """Whose reply this is, if a gateway has left a sign of that. It has not been read yet."""
        return None

    def transcript(self, given: Any) -> Any:
        """The list of messages that one of the provider's short forms stands for."""
        return given

    def check_whole(self, transcript: Sequence[Json]) -> None:
        """Raise InputError if it leaves some of its text with the provider."""
        return

    def content_parts(self, content: Any, path: Path, kind: Kind = "text") -> list[Part]:
        if content is None:
            return []
        if isinstance(content, str):
            return [Part(kind, content, path)]
        if not isinstance(content, list) or not all(isinstance(b, dict) for b in content):
            raise InputError(f"`{path[-1]}` must be text or a list of blocks")
        return [p for i, b in enumerate(content) for p in self.block_parts(b, (*path, i), kind)]

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        type_ = text_field(block, "type")
        if type_ in self.text_types:
            return [Part(kind, text_field(block, "text"), (*path, "text"))]
        source = block.get("source")
        is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
        if type_ in MEDIA_BLOCKS and not is_text:
            return [opaque("media", block, path, MEDIA_BLOCKS[type_])]
        whole = opaque("other", block, path)
        if type_ in self.known_types:
            return [whole, *self.inner_parts(block, path)]
        return [whole, *inline_media(block, path)]

    def inner_parts(self, block: Any, path: Path, kind: Kind = "output") -> list[Part]:
        """The text and the files inside a structured block."""
        parts = []
        for place, field, text in strings(block, path):
            if field not in self.inner_text_fields:
                parts += inline_media(text, place)
            elif text:
                parts.append(Part(kind, text, place, name=field))
        return details(parts)

    def extra_media(self, message: Json, *read_fields: str) -> list[Part]:
        """Files in fields of the message that we do not know, such as Ollama's `images`."""
        extra = (name for name in message if name not in ("role", self.content_field, *read_fields))
        return [part for name in extra for part in inline_media(message[name], (name,))]

    def system_texts(self, system: Any) -> list[str]:
        if not isinstance(system, list):
            if not isinstance(system, str | None):
                raise InputError("`system` must be text or a list of text blocks.")
            return [system] if system else []
        if not all(isinstance(inner(block, "text"), str) for block in system):
            raise InputError("`system` must be text or a list of text blocks.")
        return [block["text"] for block in system]

    # State

    def carried_state(self, message: Json) -> CarriedState:
        """How the message bears on later requests."""
        role, parts = self.read(message)
        holds_media = {part.path for part in parts if part.kind == "media"}
        unknown = [
            State("unknown item", part.text, kind=part.name)
            for part in parts
            if part.kind == "other" and part.name and part.name not in self.known_types
            if part.path not in holds_media
        ]
        return CarriedState(
            role,
            [*said_states(role, parts), *unknown],
            mentions=[part.call_id for part in parts if part.call_id],
            closes=[part.call_id for part in parts if part.kind == "result"],
        )

    def compacts(self, message: Json) -> bool:
        """Whether it holds Anthropic's summary, ahead of which the model reads nothing."""
        return any(map(is_compaction, objects(message.get(self.content_field))))

    # Counting

    def tokens(self, message: Json, count: Counter) -> int:
        """Exact for plain text."""
        content = message.get(self.content_field)
        if isinstance(content, str) and len(message) == 2:
            return MESSAGE_OVERHEAD + count(content)
        total, rest = MESSAGE_OVERHEAD, message
        for part in self.read(message)[1]:
            if part.kind == "media":
                total += self.media_tokens(message, part)
                rest = replaced(rest, part.path, None)
        return total + count.structure(rest, self.fields)

    def media_tokens(self, message: Json, part: Part) -> int:
        holder = value_at(message, part.path)
        return media.price(part.medium, holder, self.data_fields, self.family.prices)

    def is_large_image(self, message: Json, part: Part) -> bool:
        """Whether it lowers the number of images that this model takes."""
        if part.medium != "image" or media.LARGE_IMAGE not in self.media_limits:
            return False
        return media.has_large_image(value_at(message, part.path), self.data_fields)

    def media_bytes(self, message: Json, part: Part) -> int:
        return sum(len(text) for _, _, text in strings(value_at(message, part.path)))

    def system_tokens(self, system: Any, count: Counter) -> int:
        if isinstance(system, str) and system:
            return MESSAGE_OVERHEAD + count(system)
        return MESSAGE_OVERHEAD + count.structure(system, self.fields) if system else 0

    def tool_tokens(self, tools: list[Json], count: Counter) -> int:
        return count.tools(tools)

    def loaded_tools(self, transcript: Sequence[Json]) -> set[str]:
        """The deferred tools that the model has loaded, unless a message holds their schemas."""
        return set()

    def charged_tools(self, tools: list[Json], transcript: Sequence[Json]) -> list[Json]:
        """What the model is shown of the definitions: of a deferred tool, only the name."""
        loaded = cache(partial(self.loaded_tools, transcript))

        def shown(tool: Json) -> Json:
            names = self.tool_names(tool)
            deferred = tool.get("defer_loading") or inner(tool, "function", "defer_loading")
            if deferred and loaded().isdisjoint(names):
                return {"name": " ".join(names)}
            if inside := objects(tool.get("tools")):  # a namespace
                return {**tool, "tools": [shown(each) for each in inside]}
            return tool

        return [shown(tool) for tool in tools]

    @abstractmethod
    def input_tokens(self, usage: Json) -> int | None:
        """All the input of one request, cached or not.

        None if `usage` is not in this provider's form; 0 if it does not give the size.
        """

    # Writing

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Json:
        """A tool definition."""

    def tool_names(self, definition: Json) -> list[str]:
        return [str(definition.get("name") or definition.get("type", ""))]

    @abstractmethod
    def result(self, call: Part, text: str) -> Json:
        """The answer to one call."""

    @abstractmethod
    def skeleton(self, message: Json) -> Json:
        """What is left of a forgotten message: its role and the ids that pair it with others."""

    def message(self, role: str, text: str) -> Json:
        """A plain turn of the user or the assistant."""
        return {"role": role, "content": text}

    def text_block(self, text: str) -> Json:
        return {"type": self.text_types[0], "text": text}

    def attach(self, message: Json, *, before: str = "", after: str = "") -> Json:
        field = self.content_field
        return {**message, field: self.joined(message.get(field), before, after)}

    def joined(self, content: Any, before: str, after: str) -> Any:
        if isinstance(content, list):
            first, last = ([self.text_block(text)] if text else [] for text in (before, after))
            at = 1 if content and isinstance(content[0], dict) and is_compaction(content[0]) else 0
            return [*content[:at], *first, *content[at:], *last]
        return "\n\n".join(filter(None, (before, content, after)))

    def rewritten(self, message: Json, part: Part, text: str) -> Json:
        """The message with `text` in place of one part."""
        if part.kind == "media":
            return self._without_media(message, part, text)
        new: Any = text
        if part.kind == "arguments":
            new = {"excerpt": text}
            new = as_text(new) if isinstance(value_at(message, part.path), str) else new
        changed: Json = replaced(message, part.path, new)
        return changed

    def _without_media(self, message: Json, part: Part, marker: str) -> Json:
        old = value_at(message, part.path)
        new: Any
        if len(part.path) == 1 and "role" in message:  # an extra field
            rest = {name: value for name, value in message.items() if name != part.path[0]}
            return self.attach(rest, after=marker)
        if isinstance(old, dict):
            new = self.text_block(marker) | caching.own_markers(old)
        elif part.medium == "image":  # a field that must hold one, such as a screenshot
            prefix = "data:image/png;base64," if old.startswith("data:") else ""
            new = prefix + media.BLANK_PNG
        else:
            return message
        changed: Json = replaced(message, part.path, new)
        return changed

    # Making a request valid

    def tidy(self, message: Json) -> Json | None:
        """The message without what providers refuse; None if nothing is left of it."""
        return message

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        return list(group)

    def answers(self, result: Part, call: Part) -> bool:
        return result.call_id == call.call_id

    @abstractmethod
    def pair(self, group: Sequence[Json], apart: Set[str] = frozenset()) -> Paired:
        """Give each call of the group one result, and turn results with no call into text.

        The calls in `apart` are open or are answered in another group, and are left alone. Each
        message comes with the index of the one that it was made from, if any.
        """

    def unpaired(
        self, group: Sequence[Json], apart: Set[str]
    ) -> tuple[list[tuple[int, Part]], list[tuple[int, Part]]]:
        """The calls with no result and the results with no call, each with its message's index."""
        waiting: list[tuple[int, Part]] = []
        strays = []
        for index, part in self._calls_and_results(group, apart):
            if part.kind == "call":
                waiting.append((index, part))
            elif call := next((one for one in waiting if self.answers(part, one[1])), None):
                waiting.remove(call)
            else:
                strays.append((index, part))
        return waiting, strays

    def _calls_and_results(
        self, group: Sequence[Json], apart: Set[str]
    ) -> Iterator[tuple[int, Part]]:
        for index, message in enumerate(group):
            for part in self.read(message)[1]:
                if part.kind in ("call", "result") and part.call_id not in apart:
                    yield index, part

    def bridge(self, before: Json | None, after: Json, text: str) -> list[Json]:
        """Turns that must stand between two messages that we made neighbours, or before the first.

        Many chat templates refuse a user's turn after another or after a result, and no model's
        name tells which template its server has. So we never make such a pair.
        """
        is_user = self.read(after)[0] == "user"
        if before is None:
            return [self.message("user", text)] if self.family.strict_order and not is_user else []
        unanswered = is_user and self.read(before)[0] in ("user", "tool")
        return [self.message("assistant", text)] if unanswered else []

    @abstractmethod
    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        """Place the system text, the transcript's own opening instructions and protected text."""

    def cites(self, message: Json) -> bool:
        """Whether it points at a source by that source's place in the request."""
        return False

    def with_valid_citations(self, messages: Sequence[Json], intact: int) -> Iterator[Json]:
        """Each message, or a corrected copy. Nothing was taken from the first `intact` of them."""
        return iter(messages)

    def marked(self, message: Json, marker: Json) -> Json | None:
        """The message with a cache marker at its end, unless it cannot take one there."""
        content = message.get(self.content_field)
        blocks = [self.text_block(content)] if content and isinstance(content, str) else content
        if not blocks or not isinstance(blocks, list) or message.get("role") == "assistant":
            return None
        return {**message, self.content_field: [*blocks[:-1], blocks[-1] | marker]}

    def keep_cache_markers(self, sent: list[Json], transcript: Sequence[Json]) -> list[Json]:
        """The request, with the caller's markers back if their blocks were paged out."""
        for marker in caching.lost_markers(sent, transcript):
            for at in caching.places_for(marker, sent):
                if marked := self.marked(sent[at], marker):
                    sent = [*sent[:at], marked, *sent[at + 1 :]]
                    break
        return sent
