"""Fit the built-in models' calibrations, and say how good their priors are on other messages."""

import csv
import json
from pathlib import Path

import msgspec
import numpy as np

from bench.report import Table
from library_of_context.search.calibration import SAMPLES, Calibration, file_name
from library_of_context.search.embedders import BUILT_IN, named
from library_of_context.search.models import granite

MESSAGES = Path(__file__).with_name("data") / "lasting.tsv"
_HELD_OUT = 5  # one message in so many
_DIGITS = 5


def labelled() -> tuple[list[str], np.ndarray, np.ndarray]:
    """Messages, whether each matters in a later chat, and its language. A model wrote them all."""
    with MESSAGES.open(encoding="utf-8", newline="") as file:
        labels, languages, texts = zip(
            *csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE), strict=True
        )
    return list(texts), np.array(labels) == "1", np.array(languages)


def granite_mean() -> np.ndarray:
    return granite.as_published(*granite.download())(labelled()[0]).mean(axis=0)


def _rounded(value: object) -> bytes:
    numbers = json.loads(json.dumps(value), parse_float=lambda text: round(float(text), _DIGITS))
    return msgspec.json.encode(numbers) + b"\n"


def _auc(scores: np.ndarray, lasts: np.ndarray) -> float:
    return 100 * float((scores[lasts][:, None] > scores[~lasts]).mean())


def fit(*, write: bool) -> Table:
    if not granite.MEAN_FILE.exists():  # it is never made again: stored vectors depend on it
        granite.MEAN_FILE.write_bytes(_rounded(granite_mean().tolist()))
    texts, lasts, languages = labelled()
    rows = []
    for name in BUILT_IN:
        spec = named(name)
        vectors = np.array(spec.load()([*SAMPLES, *texts]), np.float64)
        samples, vectors = np.split(
            vectors / np.linalg.norm(vectors, axis=1)[:, None], [len(SAMPLES)]
        )
        readable = np.array([spec.reads(text) for text in texts])
        held_out = readable & (np.arange(len(texts)) % _HELD_OUT == 0)
        for fitted_to, used in ("the samples", readable & False), ("all", readable & ~held_out):
            scores = vectors @ Calibration.fit(samples, vectors[used], lasts[used]).direction
            row = {"Model": name, "Fitted to": fitted_to}
            for label, some in ("English", languages == "en"), ("Others", languages != "en"):
                row[f"{label} AUC %"] = _auc(scores[held_out & some], lasts[held_out & some])
            rows.append(row)
        if write:
            calibration = Calibration.fit(samples, vectors[readable], lasts[readable])
            file = granite.MEAN_FILE.with_name(file_name(name))
            file.write_bytes(_rounded(msgspec.to_builtins(calibration)))
    notes = [
        f"{len(texts):,} model-written, model-labelled messages in {len(set(languages))} "
        f"languages; one in {_HELD_OUT} is held out. AUC is the chance that a message which "
        "matters later gets a higher prior than one which does not."
    ]
    return Table("fit", "The prior on held-out messages", rows, notes)
