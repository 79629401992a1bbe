"""Split a document into overlapping chapters at natural breaks, keeping all its whitespace.

Counting tokens is slow, so a chapter is cut by characters and then counted. If it is too large,
it is cut again, shorter in proportion. The next chapter starts from that proportion.
"""

import re
from collections.abc import Callable, Iterator

PAGE_BREAK = "\f"
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_WORD_START = re.compile(r"(?<=\s)\S")
_SHORTEST_OVERLAP = 12  # characters; a shorter match may be chance
_CHARS_A_TOKEN = 4  # the first guess, which is right for English prose
_MOST_CHARS_A_TOKEN = 16  # so that a run of spaces does not make the next guess huge
_MOST_TRIES = 64  # bounds the search in text that repeats itself


def natural_end(text: str, start: int, limit: int) -> int:
    """The best break in the second half of `text[start:limit]`, else `limit`."""
    if limit >= len(text):
        return len(text)
    for separator in _BREAKS:
        if (found := text.rfind(separator, (start + limit) // 2, limit)) >= 0:
            return found + len(separator)
    return limit


def chapters(text: str, tokens: int, overlap: int, count: Callable[[str], int]) -> Iterator[str]:
    start = 0  # of this chapter
    done = 0  # the end of the last one
    chars = _CHARS_A_TOKEN * tokens
    while done < len(text):
        end = natural_end(text, start, start + chars)
        size = count(text[start:end])
        if size > tokens and end - start > 1:
            chars = max(1, min((end - start) * tokens // size, end - start - 1))
            continue
        if end <= done:  # the overlap left no room for anything new
            start = done
            continue
        if text[start:end].strip():
            yield text[start:end]
        chars = max(1, min((end - start) * tokens // max(1, size), _MOST_CHARS_A_TOKEN * tokens))
        # The next starts about `overlap` tokens back: at a line if it can, or else at a word.
        back = end - (end - start) * overlap // tokens
        line = text.find("\n", back, end - 1) + 1
        word = _WORD_START.search(text, back, end)
        start, done = max(start + 1, line or (word.start() if word else back)), end


def shared_length(first: str, second: str) -> int:
    """How much of the end of one chapter the next one repeats."""
    start = 0
    for _ in range(_MOST_TRIES):
        if (start := first.find(second[:_SHORTEST_OVERLAP], start + 1)) < 0:
            break
        if second.startswith(first[start:]):
            return len(first) - start
    return 0
