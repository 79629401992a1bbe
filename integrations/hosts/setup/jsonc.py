"""JSON with comments and trailing commas, as editors allow it, changed in place.

Blanking the comments and those commas gives plain JSON of the same length. So a place that the
standard parser finds there is the same place in the real text, and all around it can stay.
"""

import json
import re
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*+"'
_COMMENTS = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMAS = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    start: int
    value_start: int
    end: int


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)


def as_json(text: str) -> str:
    return _blanked(_TRAILING_COMMAS, _blanked(_COMMENTS, text))


def _members(plain: str, opening: int) -> dict[str, _Member]:
    def next_after(position: int) -> int:
        return found.end() if (found := _BETWEEN.match(plain, position)) else position

    members, end = {}, opening + 1
    while plain[start := next_after(end)] != "}":
        key, key_end = _DECODER.raw_decode(plain, start)
        _, end = _DECODER.raw_decode(plain, value_start := next_after(key_end))
        members[key] = _Member(start, value_start, end)
    return members


def rewritten(text: str, wanted: dict[str, Any], opening: int | None = None) -> str:
    """The text, with the object that opens at `opening` made equal to `wanted`."""
    opening = as_json(text).index("{") if opening is None else opening
    present = _DECODER.raw_decode(as_json(text), opening)[0]
    for key in present | wanted:
        member = _members(as_json(text), opening).get(key)
        if member is None:
            text = _with_member(text, opening, key, wanted[key], is_only=not present)
            present = present | {key: wanted[key]}
        elif key not in wanted:
            text = _without_member(text, member)
        elif isinstance(present[key], dict) and isinstance(wanted[key], dict):
            text = rewritten(text, wanted[key], member.value_start)
        elif present[key] != wanted[key]:
            value = json.dumps(wanted[key], ensure_ascii=False)
            text = text[: member.value_start] + value + text[member.end :]
    return text


def _with_member(text: str, opening: int, key: str, value: Any, *, is_only: bool) -> str:
    """It goes first, so that no other member needs a new comma."""
    line = text[:opening].rpartition("\n")[2]
    indent = "\n" + line[: len(line) - len(line.lstrip())] + "  "
    member = f"{json.dumps(key)}: {json.dumps(value, indent=2, ensure_ascii=False)}"
    added = indent + member.replace("\n", indent) + ("" if is_only else ",")
    return text[: opening + 1] + added + text[opening + 1 :]


def _without_member(text: str, member: _Member) -> str:
    """Its comma goes with it: the one after it, or else the one before."""
    bare = _blanked(_COMMENTS, text)
    before, after = text[: member.start], text[member.end :]
    if (comma := re.match(r"\s*,", bare[member.end :])) is not None:
        after = after[: comma.end() - 1] + after[comma.end() :]
    elif (previous := bare[: member.start].rstrip()).endswith(","):
        before = before[: len(previous) - 1] + before[len(previous) :]
    follows_a_comment = bare[: member.start].rstrip() != bare[: len(text[: member.start].rstrip())]
    keeps_its_line = follows_a_comment and not after.startswith("\n")
    return (before if keeps_its_line else before.rstrip()) + after
