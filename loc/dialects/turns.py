"""What Anthropic, Gemini and Bedrock share: a turn is a list of blocks, calls are blocks of the
assistant's turn, and their results are blocks of the user's next turn.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

from library_of_context.dialects.base import FORGOTTEN, INTERRUPTED, TOOL_LABEL, Dialect, Paired
from library_of_context.dialects.citations import Cited, Source, Sources
from library_of_context.model.errors import InputError
from library_of_context.model.parts import Part, readable
from library_of_context.model.plain import Json
from library_of_context.model.values import Role


class Turns(Dialect):
    """The path of a result part is that of its block."""

    @abstractmethod
    def is_result(self, block: Json) -> bool: ...

    @abstractmethod
    def is_reasoning(self, block: Json) -> bool: ...

    @abstractmethod
    def bare_call(self, call: Part) -> Json:
        """A call's block with no arguments."""

    def sources(self, block: Json) -> Iterable[Source]:
        """What a reply could cite in it."""
        return ()

    def citations(self, block: Json) -> list[tuple[Json, Cited | None]]:
        return []

    def with_citations(self, block: Json, citations: list[Json]) -> list[Json]:
        """The blocks that stand for one that now has these."""
        return [block]

    def echoing(self, ours: Json, message: Json, part: Part) -> Json:
        """Our block for a call or a result in `message`, with what it must repeat of that."""
        return ours

    def interrupted(self, call: Part) -> Json:
        return self.result(call, INTERRUPTED)

    def speaker(self, message: Json) -> str:
        """The user, the assistant or the system. Results are the user's."""
        return str(message["role"])

    def blocks(self, message: Json) -> list[Json]:
        content = message.get(self.content_field) or []
        return [self.text_block(content)] if isinstance(content, str) else content

    def with_blocks(self, message: Json, blocks: list[Json]) -> Json | None:
        """The message itself if these are its blocks, and None if there are none."""
        blocks = sorted(blocks, key=lambda block: not self.is_result(block))
        if not blocks:
            return None
        if blocks == self.blocks(message):
            return message
        return {**message, self.content_field: blocks}

    def role_of(self, speaker: Role, parts: Sequence[Part]) -> Role:
        kinds = {part.kind for part in parts}
        if ("call" in kinds and speaker != "assistant") or (
            "result" in kinds and speaker != "user"
        ):
            raise InputError("calls belong to the assistant, and results to the user")
        return "tool" if "result" in kinds else speaker

    def without_reasoning(self, group: Sequence[Json]) -> list[Json | None]:
        def stripped(message: Json) -> Json | None:
            kept = [block for block in self.blocks(message) if not self.is_reasoning(block)]
            unchanged = len(kept) == len(self.blocks(message))
            return message if unchanged else self.with_blocks(message, kept)

        return [stripped(message) for message in group]

    def pair(self, group: Sequence[Json], apart: Set[str] = frozenset()) -> Paired:
        waiting, strays = self.unpaired(group, apart)
        changed = {index: list(self.blocks(group[index])) for index, _ in strays}
        for index, result in strays:
            at = int(result.path[-1])
            output = readable(self.block_parts(changed[index][at], (), "text"))
            changed[index][at] = self.text_block(TOOL_LABEL + output)
        closers = [self.echoing(self.interrupted(c), group[index], c) for index, c in waiting]
        speakers = [*map(self.speaker, group), ""]
        after = waiting[0][0] if waiting else 0
        at = next(i for i in range(after, len(speakers)) if speakers[i] != "assistant")
        if closers and speakers[at] == "user":
            changed[at] = changed.get(at, self.blocks(group[at])) + closers
        paired: Paired = [
            (index, (index in changed and self.with_blocks(message, changed[index])) or message)
            for index, message in enumerate(group)
        ]
        if closers and speakers[at] != "user":
            paired.insert(at, (None, {"role": "user", self.content_field: closers}))
        return paired

    def bridge(self, before: Json | None, after: Json, text: str) -> list[Json]:
        """The user opens. A system turn comes after the user's and before the assistant's."""
        last, following = before and self.speaker(before), self.speaker(after)
        roles = ["assistant"] if last == "system" and following != "assistant" else []
        if (following == "system" and last != "user") or (not last and following != "user"):
            roles.append("user")
        return [self.message(role, text) for role in roles] or super().bridge(before, after, text)

    def cites(self, message: Json) -> bool:
        return any(map(self.citations, self.blocks(message)))

    def with_valid_citations(self, messages: Sequence[Json], intact: int) -> Iterator[Json]:
        sources = Sources()
        for index, message in enumerate(messages):
            blocks = []
            for block in self.blocks(message):
                sources.add(self.sources(block))
                given = self.citations(block)
                found = (sources.corrected(*each, intact=index < intact) for each in given)
                valid = [citation for citation in found if citation is not None]
                same = valid == [citation for citation, _ in given]
                blocks += [block] if same else self.with_citations(block, valid)
            same = blocks == self.blocks(message)
            yield message if same else {**message, self.content_field: blocks}

    def head(self, system: Any, leading: list[Json], extra: str) -> tuple[Any, list[Json]]:
        for text in (*(readable(self.read(message)[1]) for message in leading), extra):
            system = self.joined(system, "", text) if text else system
        return system, []

    def skeleton(self, message: Json) -> Json:
        def emptied(part: Part) -> Json:
            ours = self.bare_call(part) if part.kind == "call" else self.result(part, FORGOTTEN)
            return self.echoing(ours, message, part)

        blocks = [emptied(p) for p in self.read(message)[1] if p.kind in ("call", "result")]
        bare = self.message(self.speaker(message), FORGOTTEN)
        return {**bare, self.content_field: blocks} if blocks else bare
