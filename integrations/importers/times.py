"""Read a time as records spell it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

_NUMBER = re.compile(r"\d{9,}(?:\.\d*)?")  # a shorter one may be a date, such as 20240304
_SECONDS_BELOW = 10**11  # the year 5138; a larger number counts thousandths, or smaller parts
_YEARS = range(1971, 3000)  # 1970 is what a missing time becomes, and later is a wrong unit
_LONGEST = 100  # characters; the parser is slow on long text
# Two defaults that differ in every field of the date show whether the text left one out.
_DEFAULTS = (datetime(2001, 1, 1), datetime(2002, 2, 2))  # noqa: DTZ001


def iso_time(value: object) -> str | None:
    """ISO 8601 text, or None for a time that is unreadable or could mean two different days.

    Programs stamp their records in UTC wherever they run. Such a time is given in the local
    zone, so that its day is the user's own, as for a turn that is recorded live.
    """
    with suppress(ValueError, ArithmeticError, OSError):
        when = _read(value.strip() if isinstance(value, str) else value)
        if when and when.year in _YEARS:
            return (when if when.utcoffset() else when.astimezone()).isoformat()
    return None


def _read(value: object) -> datetime | None:
    match value:
        case str() if _NUMBER.fullmatch(value):
            return _read(float(value))
        case str():
            with suppress(ValueError):
                return datetime.fromisoformat(value)
            return _in_words(value) if len(value) < _LONGEST else None
        case int() | float() if 1 < value < _SECONDS_BELOW * 10**9:
            while value >= _SECONDS_BELOW:
                value /= 1000
            return datetime.fromtimestamp(value, UTC)
    return None


def _zone(name: str | None, offset: int | None) -> tzinfo | int | None:
    if name and offset is None:
        raise ValueError("an abbreviation such as CST names several zones")
    return offset


def _in_words(text: str) -> datetime | None:
    from dateutil import parser

    # JavaScript writes GMT+0100 for east of Greenwich, which the parser would take for west.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \([\w ]+\)$", " ", text)
    year_first = bool(re.match(r"\d{4}", text))
    first, second = (
        parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
        for default, day_first in zip(_DEFAULTS, (False, not year_first), strict=True)
    )
    return first if first == second else None
