"""Carry through a reader what it would drop, as characters in the text.

Unicode sets these noncharacters aside for a program's own use, so no document holds them.
"""

import re

RAISED, LOWERED, LEVEL = "\ufdd0", "\ufdd1", "\ufdd2"  # `LEVEL` ends either of the others
SHIFTS = {"superscript": RAISED, "subscript": LOWERED}  # by their names in DOCX and XLSX
NEW_SLIDE = "\ufdd3"
TICKED, UNTICKED = "☒", "☐"
UNKNOWN = "\ufffd"  # stands for what could not be read

_SHIFTED = re.compile(f"([{RAISED}{LOWERED}])([^{RAISED}{LOWERED}{LEVEL}]*){LEVEL}")
_MARKS = re.compile(f"[{RAISED}{LOWERED}{LEVEL}]")
_ONE_TERM = re.compile(r"[-−–+]?\w+")
_READ_THE_SAME = re.compile(r"st|nd|rd|th|er|re|ème|[ºª]|[^\w+−–-]*")  # as in 1st, or ®


def comment(author: str | None, text: str, on: str = "") -> str:
    about = f" on {on}" * bool(on) + f" by {author}" * bool(author and author.strip())
    return f"[Comment{about}: {' '.join(text.split())}]"


def escaped(paragraph: str) -> str:
    """So that none of its lines passes for a heading, or opens a code block."""
    return re.sub(r"(?m)^(?=#+ |```|~~~)", r"\\", paragraph)


def struck(text: str) -> str:
    """Text that has struck parts already stays as it is."""
    words = text.strip()
    return text.replace(words, f"~~{words}~~") if words and "~~" not in words else text


def _written(found: re.Match[str]) -> str:
    mark, text = found.groups()
    term, before = text.strip(), found.string[found.start() - 1 : found.start()]
    if _READ_THE_SAME.fullmatch(term):
        return text
    if mark == LOWERED and not (before.isdigit() and term[0].isdigit()):
        return text  # people write and search for H2O
    sign = "^" if mark == RAISED else "_"
    written = sign + (term if _ONE_TERM.fullmatch(term) else f"({term})")
    runs_on = term[-1].isdigit() and found.string[found.end() : found.end() + 1].isalnum()
    return text.replace(term, f"{sign}({term})" if runs_on and text == term else written)


def spelt_out(text: str) -> str:
    """Raised and lowered text as people type it: 10^6, x^(n+1), 101_2."""
    if LEVEL not in text:
        return text
    for mark in RAISED, LOWERED:  # an editor may split one exponent into several runs
        run = f"{mark}[^{RAISED}{LOWERED}{LEVEL}]*{LEVEL}"
        text = re.sub(f"(?:{run}){{2,}}", lambda m: m[0][0] + _MARKS.sub("", m[0]) + LEVEL, text)
    return _MARKS.sub("", _SHIFTED.sub(_written, text))
