"""A NumPy array that can be appended to."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


class Column:
    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._data: Array = np.empty((0, *row_shape), dtype)
        self.values = self._data

    def extend(self, rows: ArrayLike) -> None:
        new = np.asarray(rows, self._data.dtype)
        used, needed = len(self.values), len(self.values) + len(new)
        if needed > len(self._data):
            self._data = np.empty((needed + needed // 4, *self._data.shape[1:]), self._data.dtype)
            self._data[:used] = self.values
        self._data[used:needed] = new
        self.values = self._data[:needed]
