"""The words of a text, as the index and its queries both see them."""

import re
import unicodedata
from collections.abc import Set
from itertools import pairwise

import Stemmer

_CJK = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
_CJK_RUN = re.compile(f"[{_CJK}]+")
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_HAS_HUMP = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}")
_LETTERS = re.compile(r"[A-Za-z]+")
# Letters, digits and combining marks, with the signs that join the parts of a name or path.
_WORD = r"(?:[^\W_]++|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])++"
_WORDS = re.compile(_WORD)
_COMPOUND = re.compile(rf"{_WORD}(?:[-_./:]+{_WORD})*")
_LATIN_ACCENTS = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
MOST_TERMS = 32
_QUERY_CHARS = 4000

STOP_WORDS = frozenset(
    """a about above after again all also am an and any are aren as at be because been before
    being below between both but by can could couldn d did didn do does doesn doing don down
    during each few for from further had hadn has hasn have haven having he her here hers
    herself him himself his how i if in into is isn it its itself just ll m many me might more
    most must my no nor not now of off on once only or other our ours out over own re s same she
    should shouldn so some such t than that the their theirs them then there these they this
    those through to too under until up ve very was wasn we were weren what when where which
    while who whom whose why will with would wouldn you your yours yourself""".split()  # noqa: SIM905
)
# A subject made only of these asks for nothing. Beside other words they count.
_SMALL_TALK = frozenset(
    """ah ahead alright awesome bye carry cheers continue cool done excellent fine go going good
    goodbye got great ha haha hello hey hi hm hmm k keep let lol look looks lot makes morning much
    next nice night nope oh ok okay perfect please proceed really right see sense sorry sounds sure
    tell thank thanks thx try understood well wow yeah yep yes""".split()  # noqa: SIM905
)


def _grams(run: str) -> list[str]:
    """Unspaced scripts have no word breaks, so each character and each pair stands as a word."""
    return [*run, *(run[i : i + 2] for i in range(len(run) - 1))]


def _humps(text: str) -> list[str]:
    if not _HAS_HUMP.search(text):
        return []
    return [_HUMPS.sub(" ", word) for word in _LETTERS.findall(text) if _HAS_HUMP.search(word)]


def searchable(text: str) -> str:
    """The text with its CJK runs and its camelCase names split into words."""
    if not text.isascii():
        text = _CJK_RUN.sub(lambda run: f" {' '.join(_grams(run[0]))} ", text)
    return " ".join([text.replace("\0", " "), *_humps(text)])


def joined_pairs(name: str) -> list[str]:
    """The neighbours in a name such as `net/io.py`, by which it is found inside a longer one."""
    return [f"{first} {second}" for first, second in pairwise(_WORDS.findall(name))]


def indexed_words(passage: str) -> list[str]:
    """All that a passage can be found by."""
    found = _COMPOUND.findall(searchable(passage).lower())
    names = [compound for compound in found if not compound.isalnum()]
    if not names:
        return found
    words = [compound for compound in found if compound.isalnum()]
    return words + [part for name in names for part in (*_WORDS.findall(name), *joined_pairs(name))]


def stem(word: str) -> str:
    """The form that a word shares with its inflections, and with its spelling without accents."""
    if not word.isascii():
        word = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", word))
    # A stemmer must not be shared between threads, and making one takes a microsecond.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def ends(text: str, chars: int) -> str:
    """A long message states its business at its start or its end."""
    return text if len(text) <= chars else f"{text[: chars // 2]}\n{text[-chars // 2 :]}"


def terms(subject: str, ignored: Set[str] = STOP_WORDS) -> list[str]:
    """What to look for. A name such as `net/io.py` counts both whole and word by word."""
    found = []
    for compound in _COMPOUND.findall(searchable(ends(subject, _QUERY_CHARS)).lower()):
        words = [compound] if compound.isalnum() else _WORDS.findall(compound)
        found += [word for word in words if word not in ignored]
        found += [compound] if 1 < len(words) <= 8 else []
    unique = list(dict.fromkeys(found))
    return (
        unique
        if len(unique) <= MOST_TERMS
        else unique[: MOST_TERMS // 2] + unique[-MOST_TERMS // 2 :]
    )


def is_small_talk(found: list[str]) -> bool:
    return _SMALL_TALK.issuperset(found)
