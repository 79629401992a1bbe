"""What each ranking signal is worth.

Each chat is indexed once, and each question is then ranked again with one weight at 0. This
measures the order of passages alone: how much a turn recalls, and the user's facts, play no part.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, pstdev
from typing import NamedTuple
from unittest import mock

import numpy as np
from tqdm import tqdm

from bench import tokens
from bench.datasets import Chat, Question, Turn, today_is
from bench.evidence import sample
from bench.report import Table
from bench.vectors import DIMENSIONS, CachedModel
from library_of_context.embedding.embedders import DEFAULT
from library_of_context.embedding.vectors import quantised
from library_of_context.model.corpus import Text
from library_of_context.model.events import DEFAULT_IMPORTANCE
from library_of_context.model.times import day_at
from library_of_context.recall.calibration import built_in
from library_of_context.recall.index import Index
from library_of_context.recall.matches import Matches, Query
from library_of_context.recall.passages import gist, to_embed
from library_of_context.recall.signals import WEIGHTS, Shortlist
from library_of_context.recall.subjects import subject_of

_DEPTHS = np.array([125, 250, 500, 1000, 2000])  # tokens from the top of a ranking
_SHORTLIST = 300  # passages, which is more than the deepest of those holds
_ALL, _WORDS = "All signals", "Gain from the embedder"
MEASURE = (
    "The share of a question's labelled passages that start within the first so many tokens of its "
    f"ranking, as a mean over {', '.join(map(str, _DEPTHS))} tokens. A signal's gain is what is "
    "lost with its weight at 0, ± the standard error over questions. Books are ranked as turns."
)


class Trial(NamedTuple):
    """One question. The arrays have a value for each passage."""

    matches: Matches
    sizes: np.ndarray
    evidence: np.ndarray  # its share of all the question's evidence

    def percent(self) -> float:
        rows = Shortlist(self.matches, _SHORTLIST).ranked(0)
        before = self.sizes[rows].cumsum() - self.sizes[rows]
        return 100 * float((self.evidence[rows] @ (before[:, None] < _DEPTHS)).mean())

    def without_embedder(self) -> "Trial":
        query = replace(self.matches.query, vector=None)
        return self._replace(matches=replace(self.matches, query=query))


def _index(turns: list[Turn], vectors: CachedModel) -> Index:
    index, texts, stored = Index(of_books=False), [], []
    for key, turn in enumerate(turns):
        at = turn.when.timestamp() if turn.when else 0
        texts.append(Text(key, turn.text, day_at(at, 0), DEFAULT_IMPORTANCE, at, turn.role))
        if embedded := vectors.embed(to_embed(turn.text, turn.role)[:1]):
            stored.append((key, quantised(np.array(embedded)).tobytes()))
    index.add(texts)
    index.add_vectors(stored, DIMENSIONS)
    return index


def _query(asked: Question, today: int, vectors: CachedModel) -> Query:
    text = asked.text.removeprefix(today_is(asked.when)) if asked.when else asked.text
    subject = subject_of(text, (turn[:2] for turn in reversed(asked.before or ())))
    own, earlier = vectors.embed([gist(subject.text), gist(subject.earlier)])
    mixed = own + subject.lean * earlier
    return Query(
        subject,
        0,
        today,
        mixed / np.linalg.norm(mixed),
        built_in(DEFAULT, DIMENSIONS),
    )


def trials(chat: Chat, vectors: CachedModel) -> Iterator[Trial]:
    turns = [*chat.turns, *(Turn("assistant", book) for book in chat.books)]
    index = _index(turns, vectors)
    spans = zip(index["key"], index["start"], index["end"], strict=True)
    sizes = np.array([tokens.size([{"content": turns[key].text[a:b]}]) for key, a, b in spans])
    for asked in chat.questions:
        evidence = np.zeros(len(index))
        for text in asked.evidence:
            starts = np.array([turn.text.find(text) for turn in turns])[index["key"]]
            overlaps = (starts < index["end"]) & (starts + len(text) > index["start"])
            held = sizes * (overlaps & (starts >= 0))
            evidence += held / max(1, held.sum()) / len(asked.evidence)
        today = day_at(asked.when.timestamp(), 0) if asked.when else int(index["day"].max())
        query = _query(asked, today, vectors)
        yield Trial(Matches(index, query, np.ones(len(index), bool)), sizes, evidence)


def _gain(gains: list[float]) -> str:
    if not any(gains):
        return "0"
    return f"{fmean(gains):+.1f} ± {pstdev(gains) / math.sqrt(len(gains)):.1f}"


def signals(chats: list[Chat], vectors: CachedModel) -> Table:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for chat in tqdm(chats, unit="chat", disable=None):
        for trial in trials(chat, vectors):
            found[_ALL][chat.dataset].append(usual := trial.percent())
            found[_WORDS][chat.dataset].append(usual - trial.without_embedder().percent())
            for signal in list(WEIGHTS):
                with mock.patch.dict(WEIGHTS, {signal: 0}):
                    found[f"`{signal.__name__}`"][chat.dataset].append(usual - trial.percent())
    rows = [
        {"Ranking": name}
        | {data: fmean(some) if name == _ALL else _gain(some) for data, some in by_data.items()}
        for name, by_data in found.items()
    ]
    notes = [MEASURE, f"{'; '.join(sample(chats).values())}."]
    return Table("signals", "Evidence near the top (%), and each signal's gain", rows, notes)
