"""Stretches of texts, by column, with their vectors. An index is made of two such tables."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from library_of_context.search.column import Array, Column
from library_of_context.search.vector_index import VectorIndex, quantised


class PackedTable(msgspec.Struct, array_like=True):
    """A table as a segment holds it."""

    rows: memoryview
    vectors: memoryview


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

    def attach(self, found: Iterable[tuple[int, int, bytes]], dimensions: int) -> None:
        """Give each range of rows a float16 vector, unless it has one."""
        vectors, places, new = self._vector_index(dimensions), self["vector"], list[bytes]()
        for first, last, data in found:
            if first < last and places[first] < 0:
                places[first:last] = len(vectors) + len(new)
                new.append(data)
        if new:
            vectors.add(quantised(np.frombuffer(b"".join(new), np.float16).reshape(-1, dimensions)))

    def part(self) -> PackedTable:
        rows = np.empty(len(self), self._row)
        for name in self._columns:
            rows[name] = self[name]
        held = self.vectors.values.tobytes() if self.vectors else b""
        return PackedTable(memoryview(rows.tobytes()), memoryview(held))

    def reserve_parts(self, parts: Sequence[PackedTable], dimensions: int) -> None:
        for column in self._columns.values():
            column.reserve(sum(len(part.rows) for part in parts) // self._row.itemsize)
        if dimensions:
            self._vector_index(dimensions).reserve(sum(len(p.vectors) for p in parts) // dimensions)

    def add_part(self, part: PackedTable, dimensions: int) -> None:
        """`dimensions` is 0 if its vectors are of another model."""
        rows = np.frombuffer(part.rows, self._row).copy()
        if dimensions and part.vectors:
            vectors = self._vector_index(dimensions)
            rows["vector"] += len(vectors) * (rows["vector"] >= 0)
            vectors.add(np.frombuffer(part.vectors, np.int8).reshape(-1, dimensions))
        else:
            rows["vector"] = -1
        self.extend(rows)
