"""The passages that a text is searched and recalled in, and the parts of it that are embedded.

Stored vectors follow these rules, so changing them needs a migration that queues the texts again.
"""

import unicodedata

from library_of_context.hosts.wrappers import own_words
from library_of_context.text.chapters import natural_end
from library_of_context.text.words import ends

_PASSAGE_CHARS = 1000  # about 250 tokens, which is as much as the default model reads
_GIST_CHARS = 440  # about 96 tokens; embedding costs by the token, and words cover the rest
_BOOK_VECTORS = 16  # this bounds the work for one book; its later passages are found by words


def passages(text: str) -> list[tuple[int, int]]:
    spans, start = [], 0
    while start < len(text):
        end = natural_end(text, start, start + _PASSAGE_CHARS)
        spans.append((start, end))
        start = end
    return spans


def gist(text: str) -> str:
    """What is embedded of an event or a query, so that a user's message is embedded only once."""
    return ends(unicodedata.normalize("NFC", own_words(text) or text), _GIST_CHARS)


def to_embed(text: str, role: str) -> list[str]:
    """An event has one vector. A book, whose role is empty, has one for each early passage."""
    if not text.strip():
        return []
    if role:
        return [gist(text)]
    spans = passages(text[: (_BOOK_VECTORS + 1) * _PASSAGE_CHARS])
    return [text[start:end] for start, end in spans[:_BOOK_VECTORS]]
