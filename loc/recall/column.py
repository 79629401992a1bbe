"""A NumPy array that can be appended to."""

import math
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
_MAPPED_BYTES = 2**16  # a smaller array is not worth a call to the system
_HUGE_PAGES_FROM = 4 * 2**20  # as in NumPy; faults on small pages take a third of a waking
_GROWTH = 3  # so that little is copied; the pages of a map take no memory until they are written


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """A large array gets a map of its own, which goes back to the system when it is dropped.
    The allocator would keep it for the thread that made it, and each session is a thread.
    """
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _MAPPED_BYTES:
        return np.empty(shape, dtype)
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError:
        raise MemoryError from None
    if sys.platform == "linux" and size >= _HUGE_PAGES_FROM:
        with suppress(OSError):  # the kernel may have none
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, memory)


class Column:
    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._data: Array = np.empty((0, *row_shape), dtype)
        self.values = self._data

    @classmethod
    def of(cls, values: Array) -> "Column":
        column = cls(values.dtype)
        column._data = column.values = values
        return column

    def extend(self, rows: ArrayLike) -> None:
        new = np.asarray(rows, self._data.dtype)
        used, needed = len(self.values), len(self.values) + len(new)
        if needed > len(self._data):
            length = max(needed, _GROWTH * used)
            self._data = empty((length, *self._data.shape[1:]), self._data.dtype)
            self._data[:used] = self.values
        self._data[used:needed] = new
        self.values = self._data[:needed]
