"""Evidence recall: against the peers, and by question type."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from tqdm import tqdm

from bench import rivals, tokens
from bench.datasets import Chat, Question, Turn
from bench.evidence import MEASURE, Scores, reopened, sample, stored
from bench.places import scratch
from bench.report import OURS, Lines, Table
from bench.vectors import CachedModel

SYSTEMS = {"ours": OURS} | {key: store.name for key, store in rivals.STORES.items()}
SYSTEMS["trim"] = rivals.TRIM


def _prompts(
    system: str, chat: Chat, budgets: Sequence[int], vectors: CachedModel
) -> Iterator[tuple[int, Question, list[Any]]]:
    if system == "ours":
        with stored(chat, vectors) as folder:
            for budget in budgets:
                with reopened(folder, vectors, budget) as thread:
                    for asked in chat.questions:
                        yield budget, asked, thread.build_prompt(focus=asked.text).messages
    elif system == "trim":
        history = [turn.message for turn in chat.turns]
        for budget in budgets:
            # One window serves all of a chat's questions, so it leaves room for the longest.
            longest = max((Turn("user", q.text).message for q in chat.questions), key=_size)
            window = rivals.trimmed([*history, longest], budget)[:-1]
            for asked in chat.questions:
                yield budget, asked, [*window, Turn("user", asked.text).message]
    else:
        with scratch(fast=True) as folder, closing(rivals.STORES[system](folder, vectors)) as store:
            for turn in chat.turns:
                store.add(turn)
            # Twice as many average turns as the largest budget takes.
            most = 2 * max(budgets) * len(chat.turns) // tokens.size(t.message for t in chat.turns)
            for asked in chat.questions:
                hits = store.search(asked.text, min(most, len(chat.turns)))
                for budget in budgets:
                    yield budget, asked, rivals.packed(chat.turns, asked.text, hits, budget)


def _size(message: Any) -> int:
    return tokens.size([message])


def recall(
    chats: list[Chat], systems: Sequence[str], budgets: Sequence[int], vectors: CachedModel
) -> Iterator[Table]:
    scores, used = Scores(), sample(chats)
    for chat in tqdm(chats, unit="chat", disable=None):
        for system in systems:
            for budget, asked, prompt in _prompts(system, chat, budgets, vectors):
                scores.add(chat, SYSTEMS[system], budget, asked, prompt)

    def curve(dataset: str, name: str, kind: str | None = None) -> dict[float, float]:
        return {budget: scores.percent(dataset, name, budget, kind) for budget in budgets}

    def columns(*of: str) -> dict[str, float]:
        return {f"{budget:,}": percent for budget, percent in curve(*of).items()}

    names = [SYSTEMS[system] for system in systems]
    stores = [rivals.STORES[system] for system in systems if system in rivals.STORES]
    yield Table(
        "recall",
        "Labelled evidence in the prompt (%), by token budget",
        [
            {"System": name, "Data": dataset, **columns(dataset, name)}
            | {"Over budget": scores.over_budget[dataset, name]}
            for dataset in used
            for name in names
        ],
        [
            MEASURE,
            f"{'; '.join(used.values())}.",
            "Every system gets the vectors of our default model, and a fifth "
            "of the budget for recent turns. A store's hits fill the rest, best first, with no "
            "framing; one that does not fit is skipped.",
            "mem0 is its default install with `infer=False`, so its optional keyword and entity "
            "signals are off. LlamaIndex keeps one node for each exchange, in a local Qdrant. "
            "LangGraph is given its documented `fields`; if it ignores that, as "
            "langgraph-checkpoint-sqlite 3.2 does, it embeds the role with the text, as JSON.",
        ],
        lines=Lines(
            {title: {name: curve(data, name) for name in names} for data, title in used.items()},
            "token budget",
            "evidence recall, %",
            doubling=True,
        ),
        packages=("langchain-core",) * ("trim" in systems)
        + tuple(package for store in stores for package in store.packages),
    )
    if "ours" in systems:
        kinds = Counter((chat.dataset, asked.kind) for chat in chats for asked in chat.questions)
        rows = [
            {"Type": f"{dataset} {kind}", "Questions": number, **columns(dataset, OURS, kind)}
            for (dataset, kind), number in sorted(kinds.items())
        ]
        title = "Our evidence recall (%), by question type and token budget"
        yield Table("recall-types", title, rows, [MEASURE], tuple(rows[0])[2:5])
