"""Find the ids in a query. Unlike a word, an id has no near match: `A17` says nothing of `A18`."""

import re

from library_of_context.text.words import terms

_TOKEN = re.compile(r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*")
# A letter with a digit after it, or a number that is too long for a year or a small amount.
_ID = re.compile(r"[A-Za-z][-_]?\d|\d{5}")
_LONGEST_QUERY = 400  # characters; a longer text is no search for an id


def ids_in(query: str) -> list[str]:
    tokens = _TOKEN.findall(query) if len(query) <= _LONGEST_QUERY else []
    return list(dict.fromkeys(filter(_ID.search, tokens)))


def is_only_ids(query: str) -> bool:
    """Whether it has an id, and no other word to search for."""
    ids = ids_in(query)
    return bool(ids) and not terms(
        _TOKEN.sub(lambda found: found[0] * (found[0] not in ids), query)
    )


def has_id(text: str, name: str) -> bool:
    """In any case, with any sign between its parts, and perhaps after an escaped line break."""
    parts = r"[\W_]?".join(re.split("[-_]", name))
    whole = rf"(?:(?<![a-z0-9])|(?<=\\[nrt])){parts}(?![a-z0-9])"
    return bool(re.search(whole, text, re.IGNORECASE))
