"""Stretches of texts, by column, with their vectors. An index is made of two such tables."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from library_of_context.search.column import Array, Column
from library_of_context.search.vector_index import VectorIndex

_PICK = np.dtype("<i4")


class PackedTable(msgspec.Struct, array_like=True):
    """A table as a segment holds it."""

    rows: memoryview
    picks: memoryview  # which of the segment's vectors are its own, in its order


class Table:
    """Its rows are in the order of their `key`. Each has the place of its `vector`, or -1."""

    def __init__(self, row: np.dtype[np.void]) -> None:
        self._row = row
        self._columns = {name: Column(row[name]) for name in row.names or ()}
        self.vectors: VectorIndex | None = None

    def __len__(self) -> int:
        return len(self["key"])

    def __getitem__(self, column: str) -> Array:
        return self._columns[column].values

    @property
    def held_bytes(self) -> int:
        return self._row.itemsize * len(self) + (self.vectors.held_bytes if self.vectors else 0)

    def rows_of(self, keys: Sequence[int] | Array) -> tuple[Array, Array]:
        """For each key, its first row and the row after its last."""
        return self["key"].searchsorted(keys, "left"), self["key"].searchsorted(keys, "right")

    def _vector_index(self, dimensions: int) -> VectorIndex:
        if self.vectors is None:
            self.vectors = VectorIndex(dimensions)
        return self.vectors

    def extend(self, rows: Array) -> None:
        for name, column in self._columns.items():
            column.extend(rows[name])

    def attach(self, found: Iterable[tuple[int, int, int]], offered: Array) -> list[int]:
        """Give each range of rows the vector with that number, unless it has one.

        Returns the numbers of those that were taken.
        """
        vectors, places, picks = self._vector_index(offered.shape[1]), self["vector"], list[int]()
        for first, last, number in found:
            if first < last and places[first] < 0:
                places[first:last] = len(vectors) + len(picks)
                picks.append(number)
        if picks:
            vectors.add(offered[picks])
        return picks

    def part(self, picks: list[int]) -> PackedTable:
        rows = np.empty(len(self), self._row)
        for name in self._columns:
            rows[name] = self[name]
        return PackedTable(memoryview(rows.tobytes()), np.array(picks, _PICK).data)

    def add_part(self, part: PackedTable, offered: Array | None) -> None:
        """`offered` is the segment's vectors, unless they are of another model."""
        rows = np.frombuffer(part.rows, self._row).copy()
        if offered is not None and part.picks:
            vectors = self._vector_index(offered.shape[1])
            rows["vector"] += len(vectors) * (rows["vector"] >= 0)
            vectors.add(offered.take(np.frombuffer(part.picks, _PICK), axis=0))
        else:
            rows["vector"] = -1
        self.extend(rows)
