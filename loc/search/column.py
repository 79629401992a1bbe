"""A NumPy array that can be appended to."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


class Column:
    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._data: Array = np.empty((0, *row_shape), dtype)
        self.values = self._data

    def reserve(self, more: int) -> None:
        """Make room for that many rows, and a quarter again so that appending rarely copies."""
        used = len(self.values)
        if (needed := used + more) > len(self._data):
            self._data = np.empty((needed + needed // 4, *self._data.shape[1:]), self._data.dtype)
            self._data[:used] = self.values
            self.values = self._data[:used]

    def extend(self, rows: ArrayLike) -> None:
        new = np.asarray(rows, self._data.dtype)
        self.reserve(len(new))
        used = len(self.values)
        self._data[used : used + len(new)] = new
        self.values = self._data[: used + len(new)]
