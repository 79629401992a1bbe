"""What a passage is worth before any query, and what a date in the query adds."""

import math
import re
from datetime import date

import numpy as np

from library_of_context.core.events import MONTHS
from library_of_context.search.column import Array

_QUESTION = re.compile(r"(?:^|(?<=[.!?\n]))[^.!?\n]*\?")
_SHORT, _LONG, _OPENING = 0.25, 0.5, 0.25
_PAUSE_SECONDS = 3600
_MONTHS = [month.lower() for month in MONTHS]
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"\b(?:{_DAY} (?:of )?)?({'|'.join(_MONTHS)})\b(?: {_DAY}\b)?(?:,? (\d{{4}})\b)?"
)
_ISO = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b")
_EPOCH = date(1970, 1, 1).toordinal()
_RETOLD_DAYS = 7  # people tell of a day during the week after it


class Priors:
    """A message that only asks tells little, a long one costs much, and news comes first."""

    def __init__(self) -> None:
        self._last_at = self._since_pause = 0.0

    def of(self, text: str, at: float, passages: int) -> list[float]:
        if abs(at - self._last_at) > _PAUSE_SECONDS:
            self._since_pause = 0
        told = len(_QUESTION.sub("", text[:2000])) if "?" in text else len(text)
        worth = _SHORT * math.log(min(told + 20, 250) / 250)
        worth -= _LONG * math.log(min(max(len(text) / 400, 1), 6))
        first, self._last_at, self._since_pause = (
            self._since_pause,
            at,
            self._since_pause + passages,
        )
        return [worth + _OPENING / (1 + (first + n) / 2) for n in range(passages)]


def in_named_dates(subject: str, days: Array) -> Array | None:
    """Which of the days fall on a date or in a month that the subject names."""
    named = [(int(y), int(m), int(d or 0)) for y, m, d in _ISO.findall(subject)]
    named += [
        (int(year or 0), _MONTHS.index(month) + 1, int(before or after or 0))
        for before, month, after, year in _WRITTEN.findall(subject.lower())
        if month != "may" or before or after or year
    ]
    if not named:
        return None
    inside = np.zeros(len(days), bool)
    first, last = (1970 + int(day / 365.25) for day in (days.min(), days.max()))
    for year, month, day in named[:8]:
        for each in [year] if year else range(max(first, last - 50) - 1, last + 2):
            try:
                start = date(each, month, day or 1).toordinal() - _EPOCH
            except ValueError:
                continue
            inside |= (days >= start - 1) & (days <= start + _RETOLD_DAYS + (0 if day else 30))
    return inside
