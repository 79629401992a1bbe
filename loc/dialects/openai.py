"""What OpenAI's two formats share: results are messages of their own."""

from collections.abc import Sequence, Set

from library_of_context.dialects.base import INTERRUPTED, TOOL_LABEL, Dialect, Paired
from library_of_context.dialects.blocks import media_part
from library_of_context.dialects.families import GPT
from library_of_context.model.counting import Fields
from library_of_context.model.parts import Kind, Medium, Part, Path, strings, value_at
from library_of_context.model.plain import Json

# Blocks that mostly hold a link or an id, in which no file is there to be recognised.
_LINKED_MEDIA: dict[str, Medium] = {
    **dict.fromkeys(("video_url", "input_video", "input_video_reference"), "video"),
    "audio_url": "audio",
}


class OpenAI(Dialect):
    usual_family = GPT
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
        given, low_detail = strings(value_at(message, part.path)), self.family.prices.low_detail
        asks = part.medium == "image" and any(
            (f, text) == ("detail", "low") for _, f, text in given
        )
        if asks and low_detail:
            return low_detail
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
