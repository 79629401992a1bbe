"""Write a date or a time as its format in XLSX or XLS says. It is stored as a number of days."""

import re
from datetime import datetime, timedelta
from functools import cache

from library_of_context.model.times import DAY_SECONDS

LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # quoted, escaped or padding; or a colour or a locale
_TOKEN = re.compile(rf"(?i){LITERAL}|AM/PM|A/P|[ye]+|m+|d+|h+|s+|(?<=s)\.0+|.")
_UNIT = re.compile(r"(?i)\[?([yemdhs])\1*\]?")
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_NAMES = {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "AM/PM": "%p", "A/P": "%p"}
_LEAP_DAY = 60  # Excel counts a 29 February 1900, which never was


@cache
def _tokens(code: str) -> list[str]:
    """Those of its first section, with `n` for minutes: an `m` after hours or before seconds."""
    tokens = [*_TOKEN.findall(code), ";"]
    tokens = [t.upper() if t.upper() in _NAMES else t for t in tokens[: tokens.index(";")]]
    units = [at for at, token in enumerate(tokens) if _UNIT.fullmatch(token)]
    for at in units:
        tokens[at] = tokens[at].lower()
    letters = "".join(tokens[at].lstrip("[")[0] for at in units)
    for found in re.finditer("(?<=h)m|m(?=s)", letters):
        if tokens[at := units[found.start()]] in ("m", "mm"):
            tokens[at] = "n" * len(tokens[at])
    return tokens


def as_date(days: float, code: str, epoch: datetime) -> str:
    """Raises ValueError or OverflowError for a number that is no date."""
    tokens = _tokens(code)
    letters, seconds = {token[0] for token in tokens}, abs(days) * DAY_SECONDS
    if days < 1 and letters & set("yemd"):
        raise ValueError("A formula gives 0 for an empty cell, and that is no day.")
    decimals = max((len(token) - 1 for token in tokens if token.startswith(".0")), default=0)
    elapsed = timedelta(seconds=round(seconds, decimals) if letters & set("hns[") else seconds)
    weekday = at = epoch + elapsed
    if epoch.year < 1900 and elapsed.days < _LEAP_DAY:
        at += timedelta(days=1)
    hour = (at.hour % 12 or 12) if "AM/PM" in tokens or "A/P" in tokens else at.hour
    numbers = {"m": at.month, "d": at.day, "h": hour, "n": at.minute, "s": at.second}

    def written(token: str) -> str:
        if name := _NAMES.get(token) or _NAMES.get(token[:4]):
            return (weekday if token[0] == "d" else at).strftime(name)
        match token[0]:
            case '"' | "\\":
                return token[1:].removesuffix('"')
            case "[" if token[1:2] in _SECONDS and _UNIT.fullmatch(token):  # as in [h]:mm
                return f"{int(elapsed.total_seconds()) // _SECONDS[token[1]]:0{len(token) - 2}}"
            case "[" | "_" | "*":
                return ""
            case "y" | "e":
                return f"{at:%y}" if token in ("y", "yy") else str(at.year)
            case "." if len(token) > 1:
                return f".{at.microsecond:06}"[: len(token)]
            case letter if letter in numbers:
                return f"{numbers[letter]:0{len(token)}}"
        return token

    return "-" * (days < 0) + "".join(map(written, tokens)).strip()
