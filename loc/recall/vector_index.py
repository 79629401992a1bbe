"""How close each stored vector is to a query's.

Vectors are kept as int8, and usearch compares them with the query. In a large index, the Hamming
distance between sign bits first picks those that are worth comparing. An index that would not fit
in memory keeps the sign bits alone, and compares the query with those.

All texts of one conversation share a direction, so there is also a *centred* cosine, taken after
the mean vector m is subtracted. It needs no second comparison. For unit vectors v and q, the
product of v - m and q - m is v.q - v.m - q.m + m.m, and each v.m is kept between queries.
"""

import math
from contextlib import suppress
from functools import cache
from types import ModuleType

import numpy as np

from library_of_context.embedding.models.running import load_onnxruntime
from library_of_context.embedding.vectors import quantised
from library_of_context.recall.column import Array, Column

_SMOOTHING = 30  # imagined unrelated vectors, which keep a small index's mean near the model's
_MEAN_SAMPLE = 2048  # vectors; more would not move the mean
_WORD_BITS = 64  # signs are compared a machine word at a time
_MEAN_BITS = 3  # the mean is made again when the count's top bits change: four times a doubling
# The cosine between a vector and its signs, if its numbers are spread normally. A cosine with the
# signs is divided by this. At 384 dimensions it then misses the true one by about 0.04.
_SIGNS_KEEP = math.sqrt(2 / math.pi)
_AT_ONCE = 256  # vectors as floats; the allocator keeps the most that a thread has ever used
_SCANNED_AT_ONCE = 2**16  # words of signs, which then stay in the processor's cache
_TINY = 1e-12  # in place of a length of zero
_LEAST_SQUARE = 1e-6  # of two centred lengths' product, which rounding could take below zero


def unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Array = vectors / np.maximum(lengths, _TINY)[:, None]
    return scaled


def _in_parts(places: Array) -> list[Array]:
    return [places[start : start + _AT_ONCE] for start in range(0, len(places), _AT_ONCE)]


def _signs(vectors: Array) -> Array:
    count, dimensions = vectors.shape
    bits = np.zeros((count, math.ceil(dimensions / _WORD_BITS) * 8), np.uint8)
    bits[:, : math.ceil(dimensions / 8)] = np.packbits(vectors > 0, axis=1)
    return bits.view(np.uint64)


@cache
def load_usearch() -> ModuleType:
    """Slow the first time. ONNX Runtime must be loaded first; `models/running.py` says why."""
    with suppress(ModuleNotFoundError):  # it has no build for some platforms
        load_onnxruntime()
    import usearch.index

    return usearch.index


def _cosines(vectors: Array, query: Array) -> Array:
    """All are int8. Each vector searches the query: the other way round, usearch would sort."""
    found = load_usearch().search(query[None], vectors, 1, "cos", exact=True, threads=1)
    cosines: Array = 1 - found.distances.reshape(len(vectors))
    return cosines


class VectorIndex:
    """Vectors of one model, each at a place that counts from 0."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self._vectors: Column | None = Column(np.int8, dimensions)
        self._signs = [Column(np.uint64) for _ in range(math.ceil(dimensions / _WORD_BITS))]
        self._mean_products = Column(np.float32)  # each v.m, or NaN until it is first needed
        self._mean: Array = np.zeros(dimensions, np.float32)
        self._averaged = 0
        self.usual: Array = self._mean  # the model's own mean; a search sets it
        self._usual_in_mean: Array | None = None
        self._direction: Array | None = None
        self._along = Column(np.float32)

    def __len__(self) -> int:
        return len(self._mean_products.values)

    @property
    def held_bytes(self) -> int:
        columns = self._vectors, *self._signs, self._mean_products, self._along
        return sum(column.values.nbytes for column in columns if column)

    def add(self, new: Array) -> None:
        """`new` comes from `quantised`."""
        if self._vectors:
            self._vectors.extend(new)
        for column, words in zip(self._signs, _signs(new).T, strict=True):
            column.extend(words)
        self._mean_products.extend(np.full(len(new), np.nan, np.float32))

    def keep_signs_only(self) -> None:
        self._vectors = None

    def _at(self, places: Array) -> tuple[Array, float]:
        """The vectors as int8, and how much of a product with them is the true vectors'."""
        if self._vectors:
            return self._vectors.values.take(places, axis=0), 1
        words = np.stack([column.values[places] for column in self._signs], axis=1)
        bits = np.unpackbits(words.view(np.uint8), axis=1, count=self.dimensions).view(np.int8)
        return 2 * bits - 1, _SIGNS_KEEP

    def _units(self, places: Array) -> Array:
        vectors, kept = self._at(places)
        return unit(vectors.astype(np.float32)) / kept

    def _products(self, places: Array, other: Array) -> Array:
        """Of each unit vector with another vector."""
        length, query = math.sqrt(other @ other), quantised(other)
        if self._vectors and 2 * len(places) > len(self):  # quicker than copying most of them
            products: Array = _cosines(self._vectors.values, query).take(places) * length
        else:
            vectors, kept = self._at(places)
            products = _cosines(vectors, query) * (length / kept)
        return products

    def _centre(self) -> None:
        """The mean moves in steps that depend on the count alone, so a rebuild gives the same."""
        shift = max(0, len(self).bit_length() - _MEAN_BITS)
        averaged = len(self) >> shift << shift
        if averaged != self._averaged or self.usual is not self._usual_in_mean:
            sample = np.arange(0, averaged, math.ceil(averaged / _MEAN_SAMPLE))
            total = np.sum([self._units(some).sum(axis=0) for some in _in_parts(sample)], axis=0)
            self._mean = (total + _SMOOTHING * self.usual) / (len(sample) + _SMOOTHING)
            self._averaged, self._usual_in_mean = averaged, self.usual
            self._mean_products.values[:] = np.nan

    def centred(self, places: Array) -> Array:
        """These vectors about the mean, at unit length."""
        self._centre()
        return unit(self._units(places) - self._mean)

    def along(self, direction: Array) -> Array:
        """Each unit vector's product with a direction, which is kept for the next call."""
        if direction is not self._direction:
            self._direction, self._along = direction, Column(np.float32)
        for places in _in_parts(np.arange(len(self._along.values), len(self))):
            self._along.extend(self._products(places, direction))
        return self._along.values

    def nearest(self, query: Array, shut: Array, most: int) -> Array:
        """The places of that many vectors, by their signs. None of them is one of the `shut`."""
        apart = np.zeros(len(self), np.uint16)
        for column, word in zip(self._signs, _signs(query[None])[0], strict=True):
            for start in range(0, len(self), _SCANNED_AT_ONCE):
                part = slice(start, start + _SCANNED_AT_ONCE)
                apart[part] += np.bitwise_count(column.values[part] ^ word)
        apart[shut] = self.dimensions + 1
        most = min(most, len(self))
        farthest = min(np.partition(apart, most - 1)[most - 1], self.dimensions)
        places = (apart <= farthest).nonzero()[0][::-1]  # of equals, the newest
        found: Array = places[apart[places].argsort(kind="stable")[:most]]
        return found

    def _with_the_mean(self, places: Array) -> Array:
        """Each v.m."""
        self._centre()
        known = self._mean_products.values
        if len(new := places[np.isnan(known.take(places))]):
            known[new] = self._products(new, self._mean)
        return known.take(places)

    def _about_the_mean(self, v_q: Array, v_m: Array, q_m: Array | float) -> Array:
        m_m = float(self._mean @ self._mean)
        lengths = np.sqrt(np.maximum((1 + m_m - 2 * v_m) * (1 + m_m - 2 * q_m), _LEAST_SQUARE))
        centred: Array = ((v_q - v_m + (m_m - q_m)) / lengths).clip(-1, 1)
        return centred

    def compare(self, query: Array, places: Array) -> tuple[Array, Array]:
        """Cosines with a unit vector: plain, and about the mean, which drops what all share."""
        v_m, v_q = self._with_the_mean(places), self._products(places, query)
        return v_q, self._about_the_mean(v_q, v_m, float(self._mean @ query))
