"""RTF. Before anydoc reads it, deleted and hidden text is taken out, and raised text is marked."""

import re
from typing import NamedTuple

from library_of_context.documents import marks
from library_of_context.documents.blocks import as_one_section, markdown
from library_of_context.documents.contents import Contents
from library_of_context.model.errors import InputError

_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'..|\\u-?\d+ ?|\\[\\{}~_-])++)"
    rb"|(?P<open>\{(?:\s*\\\*)?\s*(?:\\(?P<aside>header|footer|annotation)[lrf]?\b ?)?)"
    rb"|(?P<close>\})"
    rb"|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d+)? ?"
    rb"|\\.",
    re.DOTALL,
)
_SHIFTS = {b"super": marks.RAISED, b"up": marks.RAISED, b"sub": marks.LOWERED, b"dn": marks.LOWERED}
_LABELS = {b"header": b"Header", b"footer": b"Footer", b"annotation": b"Comment"}
_EMPTY_ASIDE = re.compile(r"(?:Header|Footer|Comment):")
_END_OF_BODY = "\ufdd4"  # a noncharacter, like those in `marks`


class _Style(NamedTuple):
    deleted: bool = False
    hidden: bool = False
    shift: str = ""

    def after(self, word: bytes, on: bool) -> "_Style":
        if word == b"plain":
            return _Style()
        if word == b"deleted":
            return self._replace(deleted=on)
        if word == b"v":
            return self._replace(hidden=on)
        if word in _SHIFTS or word == b"nosupersub":
            return self._replace(shift=_SHIFTS.get(word, "") * on)
        return self


def _character(character: str) -> bytes:
    return rb"{\uc0\u%d }" % (ord(character) - 2**16)  # RTF's numbers are signed


def _rewritten(data: bytes) -> bytes:
    """anydoc skips headers, footers and comments, so they are moved behind the body."""
    body, asides = bytearray(), bytearray()
    style, at = _Style(), 0
    groups: list[tuple[_Style, bytearray]] = []
    out = body
    while token := _TOKEN.match(data, at):
        piece, at = token[0], token.end()
        if token["open"]:
            groups.append((style, out))
            if token["aside"]:
                out, style = asides, _Style()
                piece = rb"\par\pard\plain %s{%s: " % (
                    _character(_END_OF_BODY),
                    _LABELS[token["aside"]],
                )
        elif token["close"]:
            if len(groups) == 1:
                return bytes(body + asides + b"}")
            out += piece
            style, out = groups.pop()
            continue
        elif token["word"] == b"bin":  # so many bytes of a picture
            at += max(0, int(token["number"] or 0))
            continue
        elif token["word"]:
            style = style.after(token["word"], token["number"] != b"0")
        elif token["text"] and (style.deleted or style.hidden):
            piece = b"{}"  # which still ends the control word before it
        elif token["text"] and style.shift:
            piece = _character(style.shift) + piece + _character(marks.LEVEL)
        out += piece
    raise InputError("it is damaged, and ends too soon. Save or download it again")


def read_rtf(data: bytes) -> Contents:
    body, *asides = markdown(_rewritten(data), "rtf").split(_END_OF_BODY)
    lines = (" ".join(aside.split()) for aside in asides)
    return as_one_section(body.strip(), (x for x in lines if not _EMPTY_ASIDE.fullmatch(x)))
