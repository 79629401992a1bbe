"""How close each stored vector is to a query's."""

import numpy as np

from library_of_context.search.column import Array, Column

_EXACT = 1024  # vectors; above this, their sign bits pick the ones to compare exactly
_SMOOTHING = 30  # imagined unrelated vectors, which keep a small index's mean near zero


def _signs(vectors: Array) -> Array:
    count, dimensions = vectors.shape
    positive = np.zeros((count, dimensions + -dimensions % 64), bool)
    positive[:, :dimensions] = vectors.view(np.int16) > 0
    return np.packbits(positive, axis=1).view(np.uint64)


def _dots(vectors: Array, query: Array) -> Array:
    """Each vector searches for the query: the other way round, usearch would sort them all."""
    from usearch.index import search

    found = search(query.astype(np.float16)[None], vectors, 1, "ip", exact=True, threads=1)
    dots: Array = 1 - found.distances.ravel()
    return dots


class VectorIndex:
    """Unit vectors of one model, as float16."""

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._vectors = Column(np.float16, dimensions)
        self._signs = [Column(np.uint64) for _ in range(-(-dimensions // 64))]
        self._leans = Column(np.float32)  # each vector's product with the mean
        self._mean: Array = np.zeros(dimensions, np.float32)
        self._averaged = 0

    def __len__(self) -> int:
        return len(self._vectors.values)

    @property
    def held_bytes(self) -> int:
        return self._vectors.values.nbytes * 11 // 10

    def add(self, data: bytes) -> None:
        new = np.frombuffer(data, np.float16).reshape(-1, self._dimensions)
        self._vectors.extend(new)
        for column, words in zip(self._signs, _signs(new).T, strict=True):
            column.extend(words)

    def _centre(self) -> None:
        """The mean moves in steps that depend on the count alone, so a rebuild gives the same."""
        vectors = self._vectors.values
        shift = max(0, len(vectors).bit_length() - 3)
        if (averaged := len(vectors) >> shift << shift) != self._averaged:
            sample = vectors[: averaged : max(1, averaged // 4096)]
            self._mean = sample.sum(axis=0, dtype=np.float32) / (len(sample) + _SMOOTHING)
            self._averaged, self._leans = averaged, Column(np.float32)
        if len(new := vectors[len(self._leans.values) :]):
            self._leans.extend(_dots(new, self._mean))

    def compare(self, query: Array, wanted: Array, allowed: Array) -> tuple[Array, Array]:
        """Cosines with every vector: plain, and about the mean, which drops what all share.

        In a large index only the nearest of the `allowed`, and the `wanted`, are not left at 0.
        """
        self._centre()
        rows: Array | slice = slice(None)
        if len(self) > 2 * _EXACT:
            apart = np.zeros(len(self), np.uint16)
            for column, word in zip(
                self._signs, _signs(query.astype(np.float16)[None])[0], strict=True
            ):
                apart += np.bitwise_count(column.values ^ word)
            apart[~allowed] = self._dimensions
            rows = np.concatenate([apart.argpartition(_EXACT)[:_EXACT], wanted])
        plain, centred = np.zeros((2, len(self)), np.float32)
        plain[rows] = dots = _dots(self._vectors.values[rows], query)
        leans, lean, square = self._leans.values[rows], self._mean @ query, self._mean @ self._mean
        lengths = np.sqrt(np.maximum((1 - 2 * leans + square) * (1 - 2 * lean + square), 1e-6))
        centred[rows] = ((dots - leans - lean + square) / lengths).clip(-1, 1)
        return plain, centred
