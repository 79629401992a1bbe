"""Fit the built-in models' calibrations, and say how good their priors are on other messages."""

import csv
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from bench import datasets
from bench.report import Table
from library_of_context.embedding.embedders import BUILT_IN, named
from library_of_context.embedding.models import granite
from library_of_context.recall.calibration import SAMPLES, SAMPLES_LAST, Calibration, file_name
from library_of_context.recall.passages import gist
from library_of_context.recall.traits import traits_of
from library_of_context.recall.vector_index import unit

MESSAGES = Path(__file__).with_name("data") / "lasting.tsv"
_HELD_OUT = 5  # one message in so many
_DIGITS = 5
_LOOSE = 3  # times the size of a confounder, so that the penalty hardly holds its weight back


class Example(NamedTuple):
    text: str
    lasts: bool  # it matters in a later chat
    is_english: bool = True


def labelled() -> list[Example]:
    """In 18 languages. A model wrote and labelled them."""
    with MESSAGES.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [Example(text, label == "1", language == "en") for label, language, text in rows]


def granite_mean() -> np.ndarray:
    return granite.as_published(*granite.download())([one.text for one in labelled()]).mean(axis=0)


def _rounded(value: object) -> bytes:
    numbers = json.loads(json.dumps(value), parse_float=lambda text: round(float(text), _DIGITS))
    return msgspec.json.encode(numbers) + b"\n"


def _auc(scores: np.ndarray, lasts: np.ndarray) -> float:
    return 100 * float((scores[lasts][:, None] > scores[~lasts]).mean())


def _examples(paths: Sequence[Path]) -> list[Example]:
    """In a data set, a user's message lasts if it is evidence. Of LongMemEval, whose other messages
    are personal too, only the impersonal sittings are used.
    """
    found = [
        Example(t.text, False) for ts in datasets.impersonal(paths) for t in ts if t.role == "user"
    ]
    for chat in datasets.chats(paths) if paths else ():
        evidence = [text for question in chat.questions for text in question.evidence]
        evidence += [needs for _, needs in chat.pairs]
        said = [turn.text for turn in chat.turns if turn.role == "user"]
        if chat.dataset != "LongMemEval":
            is_english = sum(" the " in text for text in said) > len(said) / 20
            found += [Example(t, any(e in t for e in evidence), is_english) for t in said]
    return found


def _confounders(examples: Sequence[Example]) -> np.ndarray:
    """The public sets' impersonal messages are English and long, which says nothing of a user's."""
    columns = np.array([(e.is_english, math.log(len(e.text.encode()) + 20)) for e in examples])
    return _LOOSE * (columns - columns.mean(axis=0))


def _fitted(vectors: np.ndarray, examples: Sequence[Example]) -> Calibration:
    texts, lasts, _ = zip(*examples, strict=True)
    return Calibration.fit(vectors, texts, lasts, _confounders(examples))


def fit(paths: Sequence[Path], *, write: bool) -> Table:
    if not granite.MEAN_FILE.exists():  # it is never made again: stored vectors depend on it
        granite.MEAN_FILE.write_bytes(_rounded(granite_mean().tolist()))
    written, rows = labelled(), []
    held_out = set(written[::_HELD_OUT])
    for name in BUILT_IN:
        spec = named(name)
        examples = [*map(Example, SAMPLES, SAMPLES_LAST), *written, *_examples(paths)]
        examples = [example for example in examples if spec.reads(example.text)]
        vectors = unit(np.array(spec.load()([gist(example.text) for example in examples])))
        is_test = np.array([example in held_out for example in examples])
        lasts, is_english = np.array([example[1:] for example in examples]).T
        traits = np.array([traits_of(example.text, "user") for example in examples])
        for fitted_to, calibration in (
            ("the samples", Calibration.fit(vectors[: len(SAMPLES)])),
            ("all", _fitted(vectors[~is_test], [e for e in examples if e not in held_out])),
        ):
            prior = calibration.prior(vectors @ calibration.direction, traits)
            row = {"Model": name, "Fitted to": fitted_to}
            for label, some in ("English", is_english), ("Others", ~is_english):
                row[f"{label} AUC %"] = _auc(prior[is_test & some], lasts[is_test & some])
                row[f"{label} mean prior"] = float(prior[is_test & some].mean())
            rows.append(row)
        if write:
            file = granite.MEAN_FILE.with_name(file_name(name))
            file.write_bytes(_rounded(msgspec.to_builtins(_fitted(vectors, examples))))
    notes = [
        f"One in {_HELD_OUT} of {len(written):,} model-written, model-labelled messages is held "
        "out. AUC is the chance that one which matters later gets the higher prior of two."
    ]
    return Table("fit", "The prior on held-out messages", rows, notes)
