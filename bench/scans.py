"""Our scan of sign bits beside usearch's own indexes, on very many vectors."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean, median

import numpy as np

from bench.report import Row, Table
from bench.talk import Talk
from bench.vectors import DIMENSIONS, CachedModel
from library_of_context.embedding.vectors import quantised
from library_of_context.recall.column import Array
from library_of_context.recall.narrowing import BY_SIGNS
from library_of_context.recall.vector_index import VectorIndex, load_usearch, unit

_WANTED = 20  # nearest vectors
_QUERIES = 50
_MIXED = 3  # real vectors in each stored one; embedding a million texts would take an hour
_AT_ONCE = 20_000  # vectors in memory as floats
_MB = 2**20
Search = Callable[[Array], Array]  # from a query to places, nearest first


def _stored(real: Array, count: int) -> Iterator[Array]:
    chance = np.random.default_rng(0)
    for start in range(0, count, _AT_ONCE):
        shape = min(_AT_ONCE, count - start), _MIXED
        shares = chance.dirichlet(np.ones(_MIXED), shape[0]).astype(np.float32)
        yield unit(np.einsum("ij,ijk->ik", shares, real[chance.integers(len(real), size=shape)]))


def _ours(vectors: Array, *, signs_only: bool) -> tuple[Search, int]:
    index = VectorIndex(DIMENSIONS)
    index.add(vectors)
    if signs_only:
        index.keep_signs_only()

    def search(query: Array) -> Array:
        places = index.nearest(query, np.zeros(0, int), BY_SIGNS)
        return places[np.argsort(-index.compare(query, places)[0])]

    return search, index.held_bytes


def _exact(vectors: Array) -> tuple[Search, int]:
    def search(query: Array) -> Array:
        find = load_usearch().search
        return find(vectors, quantised(query), _WANTED, "cos", exact=True, threads=1).keys

    return search, vectors.nbytes


def _graph(vectors: Array) -> tuple[Search, int]:
    index = load_usearch().Index(ndim=DIMENSIONS, metric="cos", dtype="i8")
    index.add(np.arange(len(vectors)), vectors, threads=1)
    return lambda query: index.search(quantised(query), _WANTED, threads=1).keys, index.memory_usage


def _graph_of_signs(vectors: Array) -> tuple[Search, int]:
    index = load_usearch().Index(ndim=DIMENSIONS, metric="hamming", dtype="b1")
    index.add(np.arange(len(vectors)), np.packbits(vectors > 0, axis=1), threads=1)

    def search(query: Array) -> Array:
        places = index.search(np.packbits(query > 0), BY_SIGNS, threads=1).keys
        return places[np.argsort(-(unit(vectors[places].astype(np.float32)) @ query))]

    return search, index.memory_usage + vectors.nbytes


_WAYS: dict[str, Callable[[Array], tuple[Search, int]]] = {
    "Ours: signs, then int8": lambda vectors: _ours(vectors, signs_only=False),
    "Ours: signs alone": lambda vectors: _ours(vectors, signs_only=True),
    "usearch: exact, int8": _exact,
    "usearch: HNSW, int8": _graph,
    "usearch: HNSW on signs, then int8": _graph_of_signs,
}


def scans(talk: Talk, cache: Path, count: int) -> Table:
    model = CachedModel(cache)
    real = np.array(model.embed(talk.pool))
    queries = np.array(model.embed(list(islice(talk.fresh, _QUERIES))))
    parts = [(quantised(some), queries @ some.T) for some in _stored(real, count)]
    vectors = np.concatenate([some for some, _ in parts])
    true = np.concatenate([cosines for _, cosines in parts], axis=1)
    nearest = np.argsort(-true)[:, :_WANTED]
    rows = list[Row]()
    for name, build in _WAYS.items():
        started = time.thread_time()
        search, size = build(vectors)
        built, seconds, shares, losses = time.thread_time() - started, [], [], []
        for query, cosines, wanted in zip(queries, true, nearest, strict=True):
            started = time.thread_time()
            found = search(query)[:_WANTED]
            seconds.append(time.thread_time() - started)
            shares.append(np.isin(wanted, found).mean())
            losses.append(cosines[wanted].mean() - cosines[found].mean())
        rows.append(
            {
                "Way": name,
                "Build, s": built,
                "MB": size // _MB,
                "Query, ms": 1000 * median(seconds),
                "Found %": 100 * fmean(shares),
                "Cosine lost, thousandths": 1000 * fmean(losses),
            }
        )
    notes = [
        f"Each of {count:,} vectors is a random mix of {_MIXED} real ones, and each of {_QUERIES} "
        f"queries is a real one. Times are of one core. Found is the share of the true {_WANTED} "
        "nearest, and the cosine lost is the mean by which those that came instead are farther.",
        talk.note,
    ]
    return Table("scans", "Finding the nearest vectors", rows, notes)
