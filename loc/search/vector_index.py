"""How close each stored vector is to a query's.

Vectors are kept as int8, and usearch compares them with the query. In a large index, the Hamming
distance between sign bits first picks the rows that are worth comparing.

All texts of one conversation share a direction, so there is also a *centred* cosine, taken after
the mean vector m is subtracted. It needs no second comparison. For unit vectors v and q, the
product of v - m and q - m is v.q - v.m - q.m + m.m, and each v.m is kept between queries.
"""

import math
from functools import cache
from types import ModuleType

import numpy as np

from library_of_context.core.vectors import quantised
from library_of_context.search.column import Array, Column
from library_of_context.search.minilm import load_onnxruntime

_EXACT = 1024  # vectors; above twice this, their sign bits pick the ones to compare exactly
_SMOOTHING = 30  # imagined unrelated vectors, which keep a small index's mean near zero
_MEAN_SAMPLE = 4096  # vectors; more would not move the mean
_WORD_BITS = 64  # signs are compared a machine word at a time
_MEAN_BITS = 3  # the mean is made again when the count's top bits change: four times a doubling
_TINY = 1e-12  # in place of a length of zero
_LEAST_SQUARE = 1e-6  # of two centred lengths' product, which rounding could take below zero


def unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Array = vectors / np.maximum(lengths, _TINY)[:, None]
    return scaled


def _signs(vectors: Array) -> Array:
    count, dimensions = vectors.shape
    bits = np.zeros((count, math.ceil(dimensions / _WORD_BITS) * 8), np.uint8)
    bits[:, : math.ceil(dimensions / 8)] = np.packbits(vectors > 0, axis=1)
    return bits.view(np.uint64)


@cache
def load_usearch() -> ModuleType:
    """Slow the first time. ONNX Runtime must be loaded first; `minilm.py` says why."""
    load_onnxruntime()
    import usearch.index

    return usearch.index


def _cosines(vectors: Array, query: Array) -> Array:
    """Each vector searches for the query: the other way round, usearch would sort them all."""
    found = load_usearch().search(quantised(query)[None], vectors, 1, "cos", exact=True, threads=1)
    cosines: Array = 1 - found.distances.ravel()
    return cosines


class VectorIndex:
    """Vectors of one model."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self._vectors = Column(np.int8, dimensions)
        self._signs = [Column(np.uint64) for _ in range(math.ceil(dimensions / _WORD_BITS))]
        self._mean_products = Column(np.float32)  # each unit vector's product with the mean
        self._mean: Array = np.zeros(dimensions, np.float32)
        self._averaged = 0
        self._direction: Array | None = None
        self._along = Column(np.float32)

    def __len__(self) -> int:
        return len(self._vectors.values)

    @property
    def values(self) -> Array:
        return self._vectors.values

    @property
    def held_bytes(self) -> int:
        """A byte and a sign bit for each number, and a float for each vector."""
        return self._vectors.values.nbytes * 9 // 8 + 4 * len(self)

    def add(self, new: Array) -> None:
        """`new` comes from `quantised`."""
        self._vectors.extend(new)
        for column, words in zip(self._signs, _signs(new).T, strict=True):
            column.extend(words)

    def _centre(self) -> None:
        """The mean moves in steps that depend on the count alone, so a rebuild gives the same."""
        vectors = self._vectors.values
        shift = max(0, len(vectors).bit_length() - _MEAN_BITS)
        if (averaged := len(vectors) >> shift << shift) != self._averaged:
            sample = vectors[: averaged : max(1, averaged // _MEAN_SAMPLE)].astype(np.float32)
            lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", sample, sample)), _TINY)
            self._mean = np.einsum("i,ij->j", 1 / lengths, sample) / (len(sample) + _SMOOTHING)
            self._averaged, self._mean_products = averaged, Column(np.float32)
        if len(new := vectors[len(self._mean_products.values) :]):
            self._mean_products.extend(_cosines(new, self._mean) * np.linalg.norm(self._mean))

    def centred(self, rows: Array) -> Array:
        """These vectors about the mean, at unit length."""
        self._centre()
        return unit(unit(self._vectors.values[rows].astype(np.float32)) - self._mean)

    def along(self, direction: Array) -> Array:
        """Each unit vector's product with a direction, which is kept for the next call."""
        if direction is not self._direction:
            self._direction, self._along = direction, Column(np.float32)
        if len(new := self._vectors.values[len(self._along.values) :]):
            self._along.extend(_cosines(new, direction) * np.linalg.norm(direction))
        return self._along.values

    def compare(self, query: Array, wanted: Array, allowed: Array) -> tuple[Array, Array]:
        """Cosines with every vector: plain, and about the mean, which drops what all share.

        In a large index only the nearest of the `allowed`, and the `wanted`, are not left at 0.
        """
        self._centre()
        rows: Array | slice = slice(None)
        if len(self) > 2 * _EXACT:
            apart = np.zeros(len(self), np.uint16)
            for column, word in zip(self._signs, _signs(query[None])[0], strict=True):
                apart += np.bitwise_count(column.values ^ word)
            apart[~allowed] = self.dimensions
            rows = np.concatenate([apart.argpartition(_EXACT)[:_EXACT], wanted])
        plain, centred = np.zeros((2, len(self)), np.float32)
        plain[rows] = dots = _cosines(self._vectors.values[rows], query)
        v_m, q_m, m_m = (
            self._mean_products.values[rows],
            self._mean @ query,
            self._mean @ self._mean,
        )
        lengths = np.sqrt(np.maximum((1 - 2 * v_m + m_m) * (1 - 2 * q_m + m_m), _LEAST_SQUARE))
        centred[rows] = ((dots - v_m - q_m + m_m) / lengths).clip(-1, 1)
        return plain, centred
