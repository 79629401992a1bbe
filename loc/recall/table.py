"""Passages by column, with their vectors."""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Self

import msgspec
import numpy as np

from library_of_context.recall.column import Array, Column
from library_of_context.recall.vector_index import VectorIndex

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
        self._first_rows = Column(np.int32)  # for each vector

    def __len__(self) -> int:
        return len(self["key"])

    def __getitem__(self, column: str) -> Array:
        return self._columns[column].values

    @property
    def held_bytes(self) -> int:
        vectors = self.vectors.held_bytes + self._first_rows.values.nbytes if self.vectors else 0
        return self._row.itemsize * len(self) + vectors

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

    def attach(self, found: Iterable[tuple[Sequence[int], int]], offered: Array) -> list[int]:
        """Give each list of rows the vector with that number, unless it has one.

        Returns the numbers of those that were taken.
        """
        vectors, places = self._vector_index(offered.shape[1]), self["vector"]
        picks: list[int] = []
        first_rows = []
        for rows, number in found:
            if rows and places[rows[0]] < 0:
                for row in rows:
                    places[row] = len(vectors) + len(picks)
                picks.append(number)
                first_rows.append(rows[0])
        if picks:
            vectors.add(offered[picks])
            self._first_rows.extend(first_rows)
        return picks

    def nearest(self, query: Array, allowed: Array, most: int) -> Array:
        """About that many of the rows that are `allowed`, one for each of the nearest vectors."""
        if not self.vectors:
            return np.zeros(0, np.intp)
        shut, first_rows = (~allowed).nonzero()[0], self._first_rows.values
        places = self["vector"][shut]
        return first_rows[self.vectors.nearest(query, places[first_rows[places] == shut], most)]

    def only(self, rows: Array) -> Self:
        """A copy for reading that has only these rows. It shares the vectors."""
        part = copy(self)
        part._columns = {name: Column.of(self[name][rows]) for name in self._columns}
        return part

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
            places, first_rows = np.unique(rows["vector"], return_index=True)
            self._first_rows.extend(first_rows[places >= 0] + len(self))
            rows["vector"] += len(vectors) * (rows["vector"] >= 0)
            vectors.add(offered.take(np.frombuffer(part.picks, _PICK), axis=0))
        else:
            rows["vector"] = -1
        self.extend(rows)
