"""A host may join several things in one message: results, prompts and images.

It does so when a prompt had no answer, was typed while a tool ran, or came with a picture. If the
thread already has one of them, the message is cut into pieces, and each piece is an event. So
none is stored twice, and each can be forgotten alone. Pieces that reach the request unchanged are
joined again, and the provider gets the host's own message. They are still counted as several
messages, which errs by a few tokens on the safe side.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from library_of_context.dialects import Dialect
from library_of_context.hosts.wrappers import typed
from library_of_context.model.parts import Part
from library_of_context.model.plain import Json, copied


class SplitMessage(NamedTuple):
    whole: Json
    pieces: list[Json]


def split_points(dialect: Dialect, parts: Sequence[Part], message: Json) -> list[slice]:
    """The blocks of each piece of a user's message; none unless it has a prompt and more.

    The results stay together. The host's own text goes with the piece that follows it, unless it
    follows a result. The last prompt is the last piece, as recall goes by the newest message.
    """
    field = dialect.content_field
    if not isinstance(blocks := message.get(field), list) or len(blocks) < 2:
        return []
    if any(part.path[:1] != (field,) for part in parts):
        return []
    prompts = {int(p.path[1]) for p in parts if p.kind == "text" and typed(p.text.strip())}
    said = sorted(prompts | {int(part.path[1]) for part in parts if part.kind != "text"})
    last_result = max((int(part.path[1]) for part in parts if part.kind == "result"), default=-1)
    if not prompts or min(prompts) < last_result:
        return []
    said = [block for block in said if block >= last_result]
    ends = [following if block == last_result else block + 1 for block, following in pairwise(said)]
    pieces = [slice(start, end) for start, end in pairwise([0, *ends, len(blocks)])]
    pieces.append(pieces.pop(said.index(max(prompts))))
    return pieces if ends else []


def piece(dialect: Dialect, message: Json, cut: slice) -> Json:
    return {**message, dialect.content_field: message[dialect.content_field][cut]}


def rejoined(messages: list[Json], splits: Sequence[SplitMessage]) -> list[Json]:
    """The request's messages, with each run of unchanged pieces as the message that it was."""
    start = 0
    for whole, pieces in splits:
        starts = (i for i in range(start, len(messages)) if messages[i] == pieces[0])
        at = next((i for i in starts if messages[i : i + len(pieces)] == pieces), None)
        if at is not None:
            messages, start = [*messages[:at], copied(whole), *messages[at + len(pieces) :]], at + 1
    return messages
