"""Vectors are stored and searched as 8-bit numbers, each vector scaled to its own largest.

That moves a cosine by about 0.002, and halves the disk, the memory and the time to wake.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LARGEST_INT8 = 127
_TINY = 1e-12  # in place of a largest number of zero


def quantised(vectors: NDArray[Any]) -> NDArray[np.int8]:
    wide = vectors.astype(np.float32, copy=False)
    largest = np.maximum.reduce(np.abs(wide), axis=-1, keepdims=True, initial=_TINY)
    small: NDArray[np.int8] = np.rint(wide * (_LARGEST_INT8 / largest)).astype(np.int8)
    return small


def as_stored(data: bytes, dimensions: int) -> bytes:
    """From float16 vectors that lie end to end."""
    return quantised(np.frombuffer(data, np.float16).reshape(-1, dimensions)).tobytes()


def stored_by_text(vectors: Sequence[bytes], counts: Iterable[int]) -> list[bytes]:
    """From float16 vectors in order, the stored bytes of texts that have so many each."""
    dimensions = len(vectors[0]) // 2 if vectors else 1  # a float16 takes two bytes
    stored = as_stored(b"".join(vectors), dimensions)
    ends = accumulate((dimensions * count for count in counts), initial=0)
    return [stored[start:end] for start, end in pairwise(ends)]


def as_rows(vectors: Sequence[bytes]) -> NDArray[np.float32]:
    """From float16 vectors, as the embedder pool gives them."""
    return np.frombuffer(b"".join(vectors), np.float16).astype(np.float32).reshape(len(vectors), -1)
