"""Do a cross-encoder or a larger embedder earn their cost?"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice
from statistics import fmean
from typing import Any
from unittest import mock

import numpy as np
from tqdm import tqdm

from bench.datasets import Chat
from bench.evidence import MEASURE, Scores, reopened, sample, stored
from bench.report import Table
from bench.vectors import CachedMiniLM
from library_of_context.actors.session.recall import Recall
from library_of_context.core.paging.recalling import FindPassages
from library_of_context.core.passages import gist

_BUDGETS = {"LoCoMo": 2000, "LongMemEval": 4000}
_CROSS_ENCODER, _E5 = "cross-encoder/ms-marco-MiniLM-L6-v2", "intfloat/e5-small-v2"
_RERANKED = 60


class E5:
    """An embedder is not told which texts are queries, but this one knows, for e5's prefixes."""

    dimensions = 384

    def __init__(self, chats: list[Chat]) -> None:
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(_E5, device="cpu")
        self._queries = {gist(asked.text) for chat in chats for asked in chat.questions}

    def embed(self, texts: list[str]) -> Any:
        marked = [f"{'query' if t in self._queries else 'passage'}: {t}" for t in texts]
        return self._model.encode(marked, batch_size=4, show_progress_bar=False)


class Reranker:
    """Reorders our best passages by the cross-encoder's rank plus `ours` times our own."""

    def __init__(self) -> None:
        from sentence_transformers import CrossEncoder

        self._model = CrossEncoder(_CROSS_ENCODER, device="cpu", max_length=256)
        self._known: dict[tuple[str, str], float] = {}

    def over(self, ours: float) -> Any:
        for_request = Recall.for_request

        def reranked(find: FindPassages, subject: str, *rest: Any) -> Iterator[Any]:
            found = find(subject, *rest)
            best = list(islice(found, _RERANKED))
            pairs = [(subject, passage.text) for passage in best]
            if new := [pair for pair in pairs if pair not in self._known]:
                scores = self._model.predict(new, batch_size=4, show_progress_bar=False)
                self._known.update(zip(new, scores, strict=True))
            ranks = np.argsort(np.argsort([-self._known[pair] for pair in pairs]))
            order = np.argsort(ranks + ours * np.arange(len(best)), kind="stable")
            return chain((best[n] for n in order), found)

        return mock.patch.object(
            Recall, "for_request", lambda *given: partial(reranked, for_request(*given))
        )


def models(chats: list[Chat], vectors: CachedMiniLM) -> Table:
    import torch

    torch.set_num_threads(1)
    e5, reranker, scores, used = E5(chats), Reranker(), Scores(), sample(chats)
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    fused = "cross-encoder, ranks summed with ours"
    for chat in tqdm(chats, unit="chat", disable=None):
        budget = _BUDGETS[chat.dataset]
        with stored(chat, vectors) as usual, stored(chat, e5) as other:
            variants = {
                "default (MiniLM, int8)": (usual, "minilm", nullcontext()),
                "e5-small-v2": (other, e5, nullcontext()),
                "cross-encoder": (usual, "minilm", reranker.over(0)),
                fused: (usual, "minilm", reranker.over(1)),
            }
            for name, (folder, embedder, patch) in variants.items():
                with reopened(folder, embedder, budget) as thread, patch:
                    thread.search("wake the index")
                    for asked in chat.questions:
                        started = time.process_time()
                        prompt = thread.build_prompt(focus=asked.text).messages
                        seconds[chat.dataset, name].append(time.process_time() - started)
                        scores.add(chat, name, budget, asked, prompt)
    rows = [{"Model": name} for name in variants]
    for dataset in used:
        for row, name in zip(rows, variants, strict=True):
            row[f"{dataset} %"] = scores.percent(dataset, name, _BUDGETS[dataset])
            spent = seconds[dataset, "cross-encoder" if name == fused else name]
            row[f"{dataset} CPU ms"] = 1000 * fmean(spent)
    notes = [
        MEASURE,
        "; ".join(f"{said}, budget {_BUDGETS[name]:,}" for name, said in used.items()) + ".",
        f"{_CROSS_ENCODER} reorders our best {_RERANKED} passages; both of its rows share one "
        f"scoring. {_E5} has its prefixes, and the ranking weights that were set for MiniLM. "
        "Both run on torch with one thread.",
    ]
    title = "Other models: evidence recall, and CPU time for one prompt"
    packages = "sentence-transformers", "torch"
    return Table("models", title, rows, notes, tuple(rows[0])[1:], packages=packages)
