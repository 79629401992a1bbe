"""What the pool's workers run: checked calls of the model, and telling the store which it is."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from library_of_context.actors.writer import Writes
from library_of_context.embedding.cache import VectorCache
from library_of_context.embedding.embedders import BUILT_IN, DEFAULT, Choice, EmbedderSpec, named
from library_of_context.embedding.models.running import Embed
from library_of_context.embedding.vectors import as_rows
from library_of_context.model.errors import EmbedderError, StaleError
from library_of_context.recall.calibration import SAMPLES, Calibration, built_in
from library_of_context.recall.vector_index import load_usearch
from library_of_context.store.store import Store
from library_of_context.store.values import StoredModel
from library_of_context.store.writes import AdoptModel

PROBE = "Virtual memory keeps 3 red apples near the harbour; what does the library remember?"
_LABEL_CHARS = 16  # of the probe's hash in hex, which tells two models of one name apart
_TINY = 1e-12  # in place of a length of zero
_SAME_MODEL = 0.15  # the most distance between probes of one model on two processors
# Of an embedder's own message, which is stored with the job and shown in `status`.
_ERROR_CHARS = 300


class Model(NamedTuple):
    id: int
    name: str
    dimensions: int
    label: str  # names it in a cache that other databases may share
    calibration: Calibration


class OtherModelError(EmbedderError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The database has its vectors from {name}, which this program was not given, so it "
            "searches by words alone. Open it with that embedder, or change it with `reembed`."
        )


def current_model(store: Store) -> StoredModel | None:
    return next((model for model in store.models() if model.current), None)


def chosen(store: Store, choice: Choice, *, take_over: bool = False) -> EmbedderSpec:
    """The embedder to load. Without `take_over`, it must be the database's, if that has one."""
    current = current_model(store)
    name = current.name if current else DEFAULT
    spec = choice if isinstance(choice, EmbedderSpec) else named(name)
    if spec is None or (current and spec.name != name and not take_over):
        raise OtherModelError(name)
    return spec


def describe(error: BaseException, texts: Sequence[str] = ()) -> str:
    """The error's own words, unless they quote the text."""
    said = str(error)[:_ERROR_CHARS]
    quotes = any(
        word in text for word in re.findall(r"\w{4,}", said) for text in texts if text != PROBE
    )
    return type(error).__name__ if quotes or not said else f"{type(error).__name__}: {said}"


def load(store: Store, choice: Choice, take_over: bool) -> tuple[EmbedderSpec, Embed]:
    source = chosen(store, choice, take_over=take_over)
    try:
        return source, source.load()
    except BaseException as error:
        raise EmbedderError(
            f"The model did not load, so search uses words alone. {describe(error)}"
        ) from None


def checked(embed: Embed, texts: list[str], dimensions: int | None) -> list[bytes]:
    """Unit vectors, as float16."""
    try:
        rows = np.asarray(embed(texts), np.float32)
        wanted = len(texts), dimensions or rows.shape[-1]
    except BaseException as error:
        raise EmbedderError(f"The embedder failed: {describe(error, texts)}") from None
    if rows.shape != wanted or not np.isfinite(rows).all():
        raise EmbedderError(
            f"The embedder failed: it must give {len(texts)} finite vectors of {dimensions} "
            f"numbers, and gave the shape {rows.shape}"
        )
    rows = rows / (np.sqrt(np.vecdot(rows, rows)) + _TINY)[:, None]
    return [row.tobytes() for row in rows.astype(np.float16)]


def cached(
    embed: Embed, model: Model, cache: VectorCache, texts: list[str], *, stored: bool
) -> tuple[list[bytes], int]:
    """The vectors, and how many were new. The probe is never taken from the cache."""
    found = {} if texts == [PROBE] else cache.get(model.label, texts, shared=stored)
    found = {text: data for text, data in found.items() if len(data) == 2 * model.dimensions}
    if missing := [text for text in dict.fromkeys(texts) if text not in found]:
        found |= zip(missing, checked(embed, missing, model.dimensions), strict=True)
    cache.put(model.label, found, shared=stored and texts != [PROBE])
    return [found[text] for text in texts], len(missing)


def _same_model(first: bytes, second: bytes) -> bool:
    a, b = (np.frombuffer(data, np.float16).astype(np.float32) for data in (first, second))
    return a.shape == b.shape and float(np.linalg.norm(a - b)) < _SAME_MODEL


def adopt(
    store: Store, writes: Writes, source: EmbedderSpec, embed: Embed, take_over: bool
) -> Model:
    """Make this the store's model. Without `take_over`, another one that is current stays so."""
    (probe,) = checked(embed, [PROBE], source.dimensions)
    dimensions = len(probe) // 2  # a float16 takes two bytes
    while True:
        known = store.models()
        # A built-in model is pinned, so its name is enough, however a processor rounds.
        named_alike = (m for m in known if m.name == source.name)
        ours = next(
            (m for m in named_alike if m.name in BUILT_IN or _same_model(m.probe, probe)), None
        )
        other = next((m for m in known if m.current and m != ours), None)
        if other and not take_over:
            same_name = other.name == source.name
            raise OtherModelError(f"another model named {other.name}" if same_name else other.name)
        try:
            number = writes.commit(
                AdoptModel(ours.id if ours else None, source.name, probe, len(known))
            )
        except StaleError:
            continue
        load_usearch()  # here, and not in the first turn that compares vectors

        label = f"{source.name}:{hashlib.sha256(probe).hexdigest()[:_LABEL_CHARS]}"
        calibration = built_in(source.name, dimensions) or Calibration.fit(
            as_rows(checked(embed, [*SAMPLES], dimensions))
        )
        return Model(number, source.name, dimensions, label, calibration)
