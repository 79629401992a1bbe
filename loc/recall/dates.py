"""The days that a question names: "on 3 May", "last Friday", "three weeks ago", "vorgestern".

Patterns find the phrases, and dateparser reads them. Its own search is too slow for every turn,
and takes words such as "may" and "second" for dates.
"""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import NamedTuple

import numpy as np

from library_of_context.model.times import MONTHS
from library_of_context.recall.column import Array
from library_of_context.text.words import ends

_EPOCH = date(1970, 1, 1)
_CHARS = 1200  # of a message, half from each end; a date deeper inside was most likely pasted
_MOST_PHRASES = 4  # in one message; a pasted log may have hundreds, and each takes dateparser time
_SHORT_BYTES = 4  # a weekday's name that is no longer is an abbreviation, and may be any word
_WEEK_DAYS, _YEAR_DAYS = 7, 365.25
_YEARS_BACK = 10  # in which a date with no year is looked for
_RETOLD_DAYS = 7  # people tell of a day during the week after it
_NEARLY = 0.6  # the worth of a day that may be meant, or on which the named one may be told of
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_WEEKDAY = "|".join(_WEEKDAYS)
_MONTH = "|".join(month.lower() for month in MONTHS)
_SHORT_MONTH = r"(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:,? \d{4})"
_AMOUNT = r"(?:(?:twenty|thirty|forty|fifty|sixty)[ -])?\w+ (?:day|week|fortnight|month|year)s?"
_ENGLISH = re.compile(
    rf"\b(?:(?P<calendar>{_DAY} (?:of )?(?:{_MONTH}|{_SHORT_MONTH}){_YEAR}?"
    rf"|(?:{_MONTH}|{_SHORT_MONTH})(?: {_DAY}\b{_YEAR}?|{_YEAR})"
    rf"|(?:(?<=in )|(?<=of )|(?<=last ))may|(?!may)(?:{_MONTH})|\d{{4}}-\d\d(?:-\d\d)?)"
    rf"|(?P<weekday>{_WEEKDAY})(?P<before> before last)?"
    rf"|(?:{_AMOUNT},? (?:and )?)?{_AMOUNT} ago(?: yesterday)?|(?:day before )?yesterday"
    r"|last (?:night|week|month|year)|this (?:morning|afternoon|week|month)|on the \d\d?[snrt][tdh]"
    r"|\d\d?/\d\d?/\d{4})\b"
)
# Everyday phrases that dateparser does not know, in words that it does. Each comes after a word
# that it holds, which spares most messages the search.
_REWORDED = tuple(
    (word, re.compile(pattern), plain)
    for word, pattern, plain in (
        ("couple", r"\ba couple(?: of)? (?=day|week|month|year|night)", "2 "),
        ("few", r"\ba few (?=day|week|month|year|night)", "3 "),
        ("several", r"\bseveral (?=day|week|month|year|night)", "3 "),
        ("back", r"\b(day|week|month|year|night|evening|morning)s? back\b", r"\1s ago"),
        (" ago", r"\b(?:night|evening|morning)s? ago\b", "days ago"),
        ("before last", r"\b(?:night|evening) before last\b", "2 days ago"),
        ("before last", r"\b(week|month|year) before last\b", r"2 \1s ago"),
        ("weekend", r"\bweekend before last\b", "saturday before last, sunday before last"),
        ("weekend", r"\bweekend\b", "saturday, sunday"),
        (" ago", rf"\b(?:two|2) ({_WEEKDAY})s ago\b", r"\1 before last"),
        (" ago", rf"\ba week ago (?:on |last )?({_WEEKDAY})\b", r"\1 before last"),
        ("past", r"\bpast (week|month|year)\b", r"last \1"),
        ("previous", r"\bprevious (week|month|year)\b", r"last \1"),
        ("today", r"\b(?:earlier|did \w+ \w+) today\b", "this morning"),
    )
)
# Other languages, each with the letters or the common words that give it away.
_TELLS = {
    language: re.compile(tell)
    for language, tell in {
        "de": r"\b(?:ich|wir|habe|haben|der|das|ist|und)\b",
        "es": r"¿|\b(?:qué|cuál|dónde|el|los|hace)\b",
        "fr": r"\b(?:je|j['’]ai|nous|est-ce|quel|quelle|les)\b|\bqu['’]",
        "it": r"\b(?:cosa|che|ho|abbiamo)\b",
        "nl": r"\b(?:ik|wat|heb|het)\b",
        "pt": r"\b(?:eu|o que|não|você)\b",
        "ru": r"[а-я]",
        "el": r"[α-ω]",
        "ar": r"[\u0621-\u064a]",
        "hi": r"[\u0905-\u0939]",
        "th": r"[\u0e01-\u0e2e]",
        "ja": r"[\u3041-\u30ff]",
        "zh": r"[\u4e00-\u9fff]",
        "ko": r"[\uac00-\ud7af]",
    }.items()
}
_UNSPACED = ("th", "ja", "zh", "ko")
# dateparser reads these, but does not list them with its other phrases.
_UNLISTED = "vorgestern|anteayer|avant-hier|altro ieri|eergisteren|anteontem|позавчера|前天|一昨日"


class Days(NamedTuple):
    """Counted from 1970, both ends included."""

    first: int
    last: int
    worth: float


def _dateparser(module: str) -> ModuleType:
    """Slow to import. The package comes first, or two threads could wait for each other's part."""
    import_module("dateparser")
    return import_module(f"dateparser.{module}")


@cache
def _phrases_of(language: str) -> re.Pattern[str]:
    """The same groups as in English, from dateparser's own words for the language."""
    words = _dateparser(f"data.date_translation_data.{language}").info

    def either(names: list[str]) -> str:
        return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))

    def past(kind: str) -> list[str]:
        units = re.compile(r"[^0] (?:day|week|month|year) ago")
        return [one for key, some in words[kind].items() if units.search(key) for one in some]

    months = either([name for month in MONTHS for name in words[month.lower()]])
    weekdays = either(
        [name for day in _WEEKDAYS for name in words[day] if len(name.encode()) > _SHORT_BYTES]
    )
    edge, amount = ("", r"\\d+") if language in _UNSPACED else (r"\b", r"\\w+")
    counted = (re.sub(r"\(\\d.*?\)", amount, one) for one in past("relative-type-regex"))
    return re.compile(
        rf"{edge}(?:(?P<calendar>\d\d?\.? (?:de )?(?:{months})(?: (?:de )?\d{{4}})?)"
        rf"|(?P<weekday>{weekdays})(?P<before>)|{_UNLISTED}|{either(past('relative-type'))}"
        rf"|{'|'.join(sorted(counted, key=len, reverse=True))}){edge}"
    )


@lru_cache(256)
def _read(phrase: str, language: str, today: date) -> tuple[date, str] | None:
    """A day in the period that the phrase names, and the period's length by name."""
    settings = {"RELATIVE_BASE": datetime.combine(today, time.max), "PREFER_DATES_FROM": "past"}
    parser = _dateparser("date").DateDataParser
    try:
        found = parser(languages=[language], settings=settings).get_date_data(phrase)
    except (ValueError, OverflowError):
        return None
    return (found.date_obj.date(), found.period) if found.date_obj else None


def _period(day: date, length: str) -> tuple[int, int]:
    first = last = day
    if length == "week":
        first = day - timedelta(day.weekday())
        last = first + timedelta(_WEEK_DAYS - 1)
    elif length == "month":
        first = day.replace(day=1)
        last = (first + timedelta(31)).replace(day=1) - timedelta(1)
    elif length == "year":
        first, last = day.replace(month=1, day=1), day.replace(month=12, day=31)
    return (first - _EPOCH).days, (last - _EPOCH).days


def _meant(phrase: re.Match[str], language: str, today: date) -> Iterator[Days]:
    if not (read := _read(phrase["weekday"] or phrase[0], language, today)):
        return
    day, length = read
    first, last = _period(day, length)
    if phrase["weekday"]:  # "last Friday" is, to some, the Friday of last week
        back = _WEEK_DAYS if phrase["before"] else 0
        yield Days(first - back, last - back, 1)
        yield Days(first - back - _WEEK_DAYS, last - back - _WEEK_DAYS, _NEARLY)
    elif phrase["calendar"]:
        years = 1 if re.search(r"\d{4}", phrase[0]) else _YEARS_BACK
        for shift in (round(_YEAR_DAYS * year) for year in range(years)):
            yield Days(first - shift, last - shift, 1)
            yield Days(first - shift - 1, last - shift + _RETOLD_DAYS, _NEARLY)
    elif "ago" in phrase[0] and length != "day":  # that very day, or thereabouts
        middle, reach = (day - _EPOCH).days, (last - first) // 2
        yield Days(middle, middle, 1)
        yield Days(middle - reach, middle + reach, _NEARLY)
    else:
        yield Days(first, last, 1)
        yield Days(first, last + 1, _NEARLY)


def _phrases(text: str) -> Iterator[tuple[re.Match[str], str]]:
    for word, pattern, plain in _REWORDED:
        if word in text:
            text = pattern.sub(plain, text)
    yield from ((phrase, "en") for phrase in _ENGLISH.finditer(text))
    if language := next((name for name, tell in _TELLS.items() if tell.search(text)), None):
        yield from ((phrase, language) for phrase in _phrases_of(language).finditer(text))


def nearness(text: str, today: int, days: Array) -> Array | None:
    """How well each day fits the dates in the text, from 0 to 1. None if it names none."""
    phrases = list(islice(_phrases(ends(text, _CHARS).lower()), _MOST_PHRASES))
    if not phrases or not len(days):
        return None
    earliest = int(days.min())
    calendar = np.zeros(days.max() + 1 - earliest, np.float32)  # far fewer than the passages
    for phrase, language in phrases:
        worth = np.zeros_like(calendar)
        try:
            for first, last, value in _meant(phrase, language, _EPOCH + timedelta(today)):
                named = worth[max(0, first - earliest) : max(0, last + 1 - earliest)]
                np.maximum(named, value, out=named)
        except OverflowError:  # the first or last year of the calendar
            continue
        calendar += worth  # "Tuesday last week" fits both
    total: Array = calendar[days - earliest]
    return total / max(1, total.max()) if total.any() else None
