"""RTF. Before anydoc reads it, deleted and hidden text is taken out, and raised text is marked."""

import re
from typing import NamedTuple

from library_of_context.documents import marks
from library_of_context.documents.blocks import as_one_section, markdown
from library_of_context.documents.contents import Contents
from library_of_context.documents.symbols import in_font, symbol
from library_of_context.model.errors import InputError

_TOKEN = re.compile(
    rb"(?P<text>(?:[^\\{}]++|\\'..|\\u-?\d+ ?|\\[\\{}~_-])++)"
    rb"|(?P<open>\{(?:\s*\\\*)?\s*(?:\\(?P<aside>header|footer|annotation)[lrf]?\b ?)?)"
    rb"|(?P<close>\})"
    rb"|\\(?P<word>[a-zA-Z]+)(?P<number>-?\d+)? ?"
    rb"|\\.",
    re.DOTALL,
)
_SYMBOL_FONT = re.compile(  # in the table of fonts
    rb"\\f(\d{1,9})(?:\\[a-z]+\d*|\{[^{}]*\}|\s){0,20}+(Symbol|Wingdings(?: 2)?)[;{]"
)
_SYMBOL_FIELD = re.compile(rb'\{\\field\s*\{\\\*\\fldinst[\s{]*SYMBOL (\d+) \\\\f "([\w ]+)"')
_WORDS = re.compile(rb"[\w\s.,]+")  # with no escape, and no `;` as a font's name has
_SHIFTS = {b"super": marks.RAISED, b"up": marks.RAISED, b"sub": marks.LOWERED, b"dn": marks.LOWERED}
# Control words that stand for a character, and so go with the text that is deleted or hidden.
_CHARACTERS = re.compile(rb"e[mn]dash|[lr](?:dbl)?quote|bullet|tab|line|(?:em|en|qm)space")
_LABELS = {b"header": b"Header", b"footer": b"Footer", b"annotation": b"Comment"}
_EMPTY_ASIDE = re.compile(r"(?:Header|Footer|Comment):")
_END_OF_BODY = "\ufdd4"  # a noncharacter, like those in `marks`


class _Style(NamedTuple):
    deleted: bool = False
    hidden: bool = False
    shift: str = ""
    font: bytes | None = None

    def after(self, word: bytes, number: bytes | None) -> "_Style":
        on = number != b"0"
        if word == b"f":
            return self._replace(font=number)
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
    return rb"{\uc0\u%d }" % int.from_bytes(ord(character).to_bytes(2), signed=True)


def _before_its_field(found: re.Match[bytes]) -> bytes:
    """Word saves a symbol as a field that has no text."""
    return _character(symbol(found[2].decode(), int(found[1]))) + found[0]


def _rewritten(data: bytes) -> bytes:
    """anydoc skips headers, footers and comments, so they are moved behind the body."""
    data = _SYMBOL_FIELD.sub(_before_its_field, data)
    fonts = {number: name.decode() for number, name in _SYMBOL_FONT.findall(data)}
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
        elif (style.deleted or style.hidden) and (
            token["text"] or _CHARACTERS.fullmatch(token["word"] or b"")
        ):
            piece = b"{}"  # which still ends the control word before it
        elif token["word"]:
            style = style.after(token["word"], token["number"])
        elif token["text"]:
            if style.font in fonts and _WORDS.fullmatch(piece):
                shown = in_font(fonts[style.font], re.sub("[\r\n]", "", piece.decode()))
                piece = b"".join(map(_character, shown))
            if style.shift:
                piece = _character(style.shift) + piece + _character(marks.LEVEL)
        out += piece
    raise InputError("it is damaged, and ends too soon. Save or download it again")


def read_rtf(data: bytes) -> Contents:
    body, *asides = markdown(_rewritten(data), "rtf").split(_END_OF_BODY)
    lines = (" ".join(aside.split()) for aside in asides)
    return as_one_section(body.strip(), (x for x in lines if not _EMPTY_ASIDE.fullmatch(x)))
