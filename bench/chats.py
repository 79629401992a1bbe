"""Chats played turn by turn: what they cost, and what a real turn brings back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from tqdm import tqdm

from bench import tokens
from bench.billing import CACHED, NEW, Bill
from bench.datasets import Chat, DataError, Turn
from bench.evidence import MEASURE, Scores, record, sample, settle
from bench.places import DATABASE, scratch
from bench.report import Table
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext

WAYS = "prepare", "govern"
_REPLY = "Noted."


def _exchanges(chat: Chat) -> list[tuple[Turn, Turn]]:
    return [(a, b) for a, b in pairwise(chat.turns) if (a.role, b.role) == ("user", "assistant")]


def _bills(
    library: LibraryOfContext, chat: Chat, way: str, turns: int
) -> Iterator[Sequence[float]]:
    """After each turn: our cost so far, and the whole history's."""
    thread, history, ours, whole = library.open_context_governor("chat"), [], Bill(), Bill()
    for asked, answer in _exchanges(chat)[:turns]:
        history.append(asked.message)
        ours.add(
            (thread.govern(history) if way == "govern" else thread.prepare(asked.text)).messages
        )
        whole.add(history)
        yield ours.total, whole.total
        history.append(answer.message)
        if way == "prepare":
            thread.commit(answer.text)
        settle(thread)


def cost(chats: list[Chat], marks: Sequence[int], vectors: CachedModel) -> Table:
    if not (chats := [chat for chat in chats if len(_exchanges(chat)) >= max(marks)]):
        raise DataError(f"No chat there has {max(marks)} turns. Give fewer with --turns.")
    rows = []
    for dataset in dict.fromkeys(chat.dataset for chat in chats):
        some = [chat for chat in chats if chat.dataset == dataset]
        for way in WAYS:
            ours, whole = Counter[int](), Counter[int]()
            for chat in tqdm(some, unit="chat", disable=None):
                with (
                    scratch(fast=True) as folder,
                    LibraryOfContext(folder / DATABASE, embedder=vectors) as library,
                ):
                    for turn, totals in enumerate(_bills(library, chat, way, max(marks)), 1):
                        ours[turn] += totals[0]
                        whole[turn] += totals[1]
            rows.append(
                {"Call": way, "Data": dataset, "Chats": len(some)}
                | {f"Turn {turn}": ours[turn] / whole[turn] for turn in marks}
            )
    note = (
        "Input cost so far with default settings, against sending the whole history. Both have a "
        f"prompt cache: {CACHED} for a repeated prefix and {NEW} for the rest."
    )
    return Table("cost", "The cost of a chat", rows, [note], tuple(rows[0])[3:])


def _prompts(library: LibraryOfContext, chat: Chat, way: str, budget: int) -> Iterator[list[Any]]:
    """Each question is a real turn. One with its own earlier turns has its own thread."""

    def opened(name: str, turns: Sequence[Turn]) -> tuple[Any, list[Any]]:
        thread = library.open_context_governor(
            name, token_budget=budget, recent_token_budget=budget // 5
        )
        history = [turn.message for turn in turns]
        if way == "prepare":
            record(thread, turns)
        elif history:
            thread.govern(history)
        settle(thread)
        return thread, history

    for book in chat.books:
        library.shelve(book)
    thread, history = opened("chat", chat.turns)
    for number, asked in enumerate(chat.questions):
        if asked.before is not None:
            thread, history = opened(f"question {number}", asked.before)
        if way == "prepare":
            yield thread.prepare(asked.text).messages
            thread.commit(_REPLY)
        else:
            history.append(Turn("user", asked.text).message)
            yield thread.govern(history).messages
            history.append(Turn("assistant", _REPLY).message)


def live(
    chats: list[Chat], ways: Sequence[str], budgets: Sequence[int], vectors: CachedModel
) -> Table:
    scores, sizes = Scores(), dict[tuple[str, str, int], list[int]]()
    for chat in tqdm(chats, unit="chat", disable=None):
        for way, budget in ((way, budget) for way in ways for budget in budgets):
            with (
                scratch(fast=True) as folder,
                LibraryOfContext(folder / DATABASE, embedder=vectors) as library,
            ):
                prompts = _prompts(library, chat, way, budget)
                for asked, prompt in zip(chat.questions, prompts, strict=True):
                    scores.add(chat, way, budget, asked, prompt)
                    sizes.setdefault((chat.dataset, way, budget), []).append(tokens.size(prompt))
    rows = [
        {"Data": dataset, "Call": way, "Budget": budget}
        | {"Evidence %": scores.percent(dataset, way, budget), "Mean tokens": round(fmean(some))}
        for (dataset, way, budget), some in sizes.items()
    ]
    notes = [MEASURE, f"{'; '.join(sample(chats).values())}."]
    return Table("live", "Labelled evidence in the prompt of a real turn", rows, notes)
