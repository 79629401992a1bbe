"""What OpenAI's two formats share: results are messages of their own, and the prices."""

import math
import re
from collections.abc import Mapping, Sequence, Set
from typing import ClassVar

from library_of_context.dialects import anthropic
from library_of_context.dialects.base import INTERRUPTED, TOOL_LABEL, Dialect, Paired
from library_of_context.dialects.blocks import media_part
from library_of_context.dialects.exchange import Overflow
from library_of_context.dialects.media import Prices
from library_of_context.model.counting import Fields
from library_of_context.model.parts import Kind, Medium, Part, Path, strings, value_at
from library_of_context.model.plain import Json

_LOW_DETAIL = 85  # tokens
_TILE = 170  # tokens for each tile, at high detail
# Blocks that mostly hold a link or an id, in which no file is there to be recognised.
_LINKED_MEDIA: dict[str, Medium] = {
    **dict.fromkeys(("video_url", "input_video", "input_video_reference"), "video"),
    "audio_url": "audio",
}
_TOO_LONG = re.compile(r"context_length_exceeded|maximum context length|exceeds the context window")
_LIMIT = re.compile(r"(?:maximum context length is|configured limit of) (\d+) tokens")
_FOR_REPLY = re.compile(r"(\d+) in the completion")
_COUNTED = re.compile(r"resulted in (\d+) tokens|(\d+) in the messages|has (\d+) input tokens")


# How OpenAI sizes an image. Sides are in pixels.
_PATCH_SIDE, _TOKENS_A_PATCH, _MOST_FOR_PATCHES = 32, 1.2, 3000
_TILE_SIDE, _LONGEST_SIDE, _SHORTEST_SIDE = 512, 2048, 768  # it is shrunk to these before tiling


def _image_tokens(width: int, height: int) -> int:
    """At high detail: the dearer of the older models' tiles and the newer ones' patches."""
    patches = math.ceil(
        _TOKENS_A_PATCH * math.ceil(width / _PATCH_SIDE) * math.ceil(height / _PATCH_SIDE)
    )
    shrink = min(1, _LONGEST_SIDE / max(width, height), _SHORTEST_SIDE / min(width, height))
    tiles = math.ceil(width * shrink / _TILE_SIDE) * math.ceil(height * shrink / _TILE_SIDE)
    return max(_LOW_DETAIL + _TILE * tiles, min(patches, _MOST_FOR_PATCHES))


def overflow(error: str) -> Overflow | None:
    def number(pattern: re.Pattern[str]) -> int:
        found = pattern.search(error)
        return int(next(filter(None, found.groups()))) if found else 0

    if claude := anthropic.overflow(error):  # behind a gateway
        return claude
    if not _TOO_LONG.search(error):
        return None
    return Overflow(number(_COUNTED), max(0, number(_LIMIT) - number(_FOR_REPLY)))


class OpenAI(Dialect):
    media_limits: ClassVar[Mapping[Medium, int]] = {"image": 500}
    prices = Prices(_image_tokens)
    fields = Fields(
        unread=("role", "type", "cache_control", "prompt_cache_breakpoint"),
        free_form=("input", "arguments", "tools"),
        signatures=("signature",),
        encrypted=("encrypted_content",),
        encrypted_types=("redacted_thinking",),
    )

    def block_parts(self, block: Json, path: Path, kind: Kind) -> list[Part]:
        parts = super().block_parts(block, path, kind)
        if medium := _LINKED_MEDIA.get(block["type"]):
            return [parts[0], media_part(medium, path)]
        return parts

    def media_tokens(self, message: Json, part: Part) -> int:
        given = strings(value_at(message, part.path))
        if part.medium == "image" and any((f, text) == ("detail", "low") for _, f, text in given):
            return _LOW_DETAIL
        return super().media_tokens(message, part)

    def interrupted(self, message: Json, call: Part) -> Json | None:
        """The result that closes a call of `message`, unless it may stay open."""
        return self.result(call, INTERRUPTED)

    def pair(self, group: Sequence[Json], apart: Set[str] = frozenset()) -> Paired:
        waiting, strays = self.unpaired(group, apart)
        closers = filter(None, (self.interrupted(group[index], call) for index, call in waiting))
        told = {
            index: "\n".join(p.text for p in self.read(group[index])[1] if p.kind == "output")
            for index, _ in strays
        }
        return [
            *((index, message) for index, message in enumerate(group) if index not in told),
            *((None, closer) for closer in closers),
            *((index, self.message("user", TOOL_LABEL + text)) for index, text in told.items()),
        ]
