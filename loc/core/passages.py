"""The passages that a text is searched and recalled in, and the parts of it that are embedded.

Stored vectors follow these rules, so changing them needs a migration that queues the texts again.
"""

from library_of_context.core.chapters import natural_end
from library_of_context.core.words import ends

_PASSAGE_CHARS = 1000
_GIST_CHARS = 440  # about 96 tokens; embedding costs by the token, and words cover the rest
_BOOK_VECTORS = 16


def passages(text: str) -> list[tuple[int, int]]:
    spans, start = [], 0
    while start < len(text):
        end = natural_end(text, start, start + _PASSAGE_CHARS)
        spans.append((start, end))
        start = end
    return spans


def gist(text: str) -> str:
    """What is embedded of an event or a query, so that a user's message is embedded only once."""
    return ends(text, _GIST_CHARS)


def to_embed(text: str, *, is_book: bool) -> list[str]:
    """An event has one vector for all its passages. A book has one for each of its first few."""
    if not text.strip():
        return []
    if not is_book:
        return [gist(text)]
    spans = passages(text[: (_BOOK_VECTORS + 1) * _PASSAGE_CHARS])
    return [text[start:end] for start, end in spans[:_BOOK_VECTORS]]
