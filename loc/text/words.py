"""The words of a text, as the index and its queries both see them.

Text is folded first, so that spellings which differ only in case, in Unicode form or in optional
marks are one word. Scripts without spaces are split into short runs of characters. A word is
stemmed in the main language of its script. Other languages share that script, so outside plain
ASCII a word is also found by its first letters, which is a fair stemmer for any language.
"""

import re
import unicodedata
from collections.abc import Iterator, Set
from itertools import pairwise

import Stemmer

# Thai, Lao, Myanmar and Khmer.
_UNSPACED_LETTERS = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3]+")
# Japanese, Chinese and Korean, where a character is a syllable or a word.
_UNSPACED_SYLLABLES = re.compile("[\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af]+")
_HUMPS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_HAS_HUMP = re.compile(r"[A-Z](?:(?<=[a-z].)|[A-Z][a-z]{2})")  # capitals are quick to find
_LETTERS = re.compile(r"[A-Za-z]+")
# In JSON a line's first word follows a written \n. The n stays too, as it may begin a path's part.
_AFTER_AN_ESCAPE = re.compile(r"\\[nrt](\w[\w./:-]*)")
# Letters, digits and combining marks, with the signs that join the parts of a name or path.
_WORD = r"(?:[^\W_]++|[\u0300-\u036f\u0900-\u0963\u0970-\u0eff\u1000-\u109f\u1780-\u17d3])++"
_WORDS = re.compile(_WORD)
_COMPOUND = re.compile(rf"{_WORD}(?:[-_./:]+{_WORD})*")
_LATIN_ACCENTS = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
# Soft hyphens and joiners, and the vowel marks that Hebrew and Arabic mostly leave out.
_OPTIONAL = re.compile(r"[\u00ad\u200b-\u200d\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670]")
_FOREIGN_LETTER = re.compile(r"[^\W\x00-\x7f]")
_STEMMERS = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0530", "\u058f", "armenian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
    ("\u0b80", "\u0bff", "tamil"),
)
_START_LETTERS = 5  # the usual best length for truncation, from Turkish to Finnish
_GRAM_LETTERS = 3  # about a syllable, in a script that has letters but no spaces
_NAME_WORDS = 8  # a name or path with more parts is looked for word by word only
_START = "^"  # marks the start of a word, as no word holds this sign
MOST_TERMS = 48  # of one query, half from each end; each term costs a look-up
_QUERY_CHARS = 4000  # the terms are taken from this much of a long text's two ends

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


def _grams(run: str, *sizes: int) -> str:
    """Unspaced scripts have no word breaks, so each run of these sizes stands as a word."""
    found = [run[i : i + size] for size in sizes for i in range(len(run) - size + 1)]
    return f" {' '.join(found or [run])} "


def _humps(text: str) -> list[str]:
    if not _HAS_HUMP.search(text):
        return []
    return [_HUMPS.sub(" ", word) for word in _LETTERS.findall(text) if _HAS_HUMP.search(word)]


def _searchable(text: str) -> str:
    """The text folded, with its unspaced runs and its camelCase names split into words."""
    if not text.isascii():
        text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text))
        text = text.replace("\u0131", "i")  # Turkish has an i with no dot, whose capital is I
        text = _UNSPACED_SYLLABLES.sub(lambda run: _grams(run[0], 1, 2), text)
        text = _UNSPACED_LETTERS.sub(lambda run: _grams(run[0], _GRAM_LETTERS), text)
    after_escapes = _AFTER_AN_ESCAPE.findall(text) if "\\" in text else []
    return " ".join([text, *_humps(text), *after_escapes]).casefold()


def word_starts(words: list[str]) -> list[str]:
    """Terms that find these words whatever their endings, in a passage with a foreign letter."""
    long = (word for word in words if len(word) >= _START_LETTERS and word.isalpha())
    return list(dict.fromkeys(_START + word[:_START_LETTERS] for word in long))


def joined_pairs(name: str) -> list[str]:
    """The neighbours in a name such as `net/io.py`, by which it is found inside a longer one."""
    return [f"{first} {second}" for first, second in pairwise(_WORDS.findall(name))]


def indexed_words(passage: str) -> list[str]:
    """All that a passage can be found by."""
    words = []
    for compound in _COMPOUND.findall(_searchable(passage)):
        if compound.isalnum():
            words.append(compound)
        else:
            words += [*_WORDS.findall(compound), *joined_pairs(compound)]
    if not passage.isascii() and _FOREIGN_LETTER.search(unicodedata.normalize("NFC", passage)):
        words += word_starts(words)
    return words


def stem(word: str) -> str:
    """The form that a word shares with its inflections, and with its spelling without accents."""
    language = "english"
    if not word.isascii():
        language = next((name for low, high, name in _STEMMERS if low <= word[0] <= high), language)
        word = unicodedata.normalize(
            "NFC", _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", word))
        )
    if word.startswith(_START):
        return word
    # A stemmer must not be shared between threads, and making one takes a microsecond.
    return str(Stemmer.Stemmer(language, 0).stemWord(word))


def ends(text: str, chars: int) -> str:
    """A long message states its business at its start or its end."""
    return text if len(text) <= chars else f"{text[: chars // 2]}\n{text[-chars // 2 :]}"


def each_term(subject: str, ignored: Set[str] = STOP_WORDS) -> Iterator[str]:
    """A name such as `net/io.py` counts both whole and word by word."""
    for match in _COMPOUND.finditer(_searchable(ends(subject, _QUERY_CHARS))):
        if (compound := match[0]).isalnum():
            if compound not in ignored:
                yield compound
        else:
            words = _WORDS.findall(compound)
            yield from (word for word in words if word not in ignored)
            if 1 < len(words) <= _NAME_WORDS:
                yield compound


def terms(subject: str, ignored: Set[str] = STOP_WORDS) -> list[str]:
    """What to look for."""
    unique = list(dict.fromkeys(each_term(subject, ignored)))
    if len(unique) <= MOST_TERMS:
        return unique
    return unique[: MOST_TERMS // 2] + unique[-MOST_TERMS // 2 :]
