"""Read a text for an index: its passages and their words.

A text is read when it is new, again for the index at a cut, for a segment, and at a waking or after
an erasure. So the latest readings are kept. They hold numbers, and are found by the text's hash.
"""

import threading
from typing import NamedTuple

from cachetools import LRUCache, cached

from library_of_context.recall.postings import codes_of
from library_of_context.recall.traits import described

_KEPT_BYTES = 4 * 2**20  # about 5,000 short messages, or four full segments of long ones
_BYTES_A_PASSAGE = 600  # besides its words


class Reading(NamedTuple):
    passages: list[tuple[int, int, int, int, int]]  # start, end, bytes, traits, length
    codes: list[bytes]  # of each passage's words

    @property
    def held_bytes(self) -> int:
        return sum(map(len, self.codes)) + _BYTES_A_PASSAGE * (1 + len(self.codes))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


@cached(
    LRUCache(_KEPT_BYTES, lambda reading: reading.held_bytes),
    key=lambda text, role, is_book, speaker: (hash((text, speaker)), len(text), role, is_book),
    lock=threading.Lock(),
)
def read(text: str, role: str, is_book: bool, speaker: str) -> Reading:
    found = Reading([], [])
    for start, end, traits, length in described(text, role, is_book=is_book):
        found.passages.append((start, end, _bytes(text[start:end]), traits, length))
        found.codes.append(codes_of(f"{speaker} {text[start:end]}"))
    return found
