"""Score prompts by the labelled evidence that they hold, and get such prompts from our side."""

import html
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from bench import tokens
from bench.datasets import Chat, Question, Turn
from bench.places import DATABASE, scratch
from library_of_context import LibraryContextGovernor, LibraryOfContext

_RUN, _ENOUGH = 5, 0.8
MEASURE = (
    "Evidence recall, not answer accuracy: the mean share of a question's labelled turns that are "
    f"in the prompt. A turn counts if {_ENOUGH:.0%} of its {_RUN}-word runs are there. "
    "Systems see role, text and time only."
)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", html.unescape(text).lower())


def share(question: Question, prompt: list[Any]) -> float:
    shown = " ".join(_words(tokens.text(prompt)))

    def is_there(turn: str) -> bool:
        words = _words(turn)
        starts = range(max(1, len(words) - _RUN + 1))
        return fmean(" ".join(words[n : n + _RUN]) in shown for n in starts) >= _ENOUGH

    return fmean(map(is_there, question.evidence))


class Scores:
    """Shares by data set, system and budget."""

    def __init__(self) -> None:
        self._shares: dict[tuple[str, str, int], list[tuple[str, float]]] = defaultdict(list)
        self.over_budget: dict[tuple[str, str], int] = defaultdict(int)

    def add(self, chat: Chat, system: str, budget: int, asked: Question, prompt: list[Any]) -> None:
        self._shares[chat.dataset, system, budget].append((asked.kind, share(asked, prompt)))
        self.over_budget[chat.dataset, system] += tokens.size(prompt) > budget

    def percent(self, dataset: str, system: str, budget: int, kind: str | None = None) -> float:
        shares = self._shares[dataset, system, budget]
        return 100 * fmean(value for its_kind, value in shares if kind in (None, its_kind))


def sample(chats: list[Chat]) -> dict[str, str]:
    """Each data set's name, with how much of it was used."""
    sizes: dict[str, list[int]] = defaultdict(list)
    for chat in chats:
        sizes[chat.dataset].append(len(chat.questions))
    return {name: f"{name}: {sum(n)} questions, {len(n)} chats" for name, n in sizes.items()}


def record(thread: LibraryContextGovernor, turns: Iterable[Turn]) -> None:
    for turn in turns:
        thread.record(turn.role, turn.text, occurred_at=turn.when)


def settle(thread: LibraryContextGovernor) -> None:
    if not thread.flush(timeout=3600):
        raise RuntimeError("Indexing did not finish.")


@contextmanager
def stored(chat: Chat, embedder: Any) -> Iterator[Path]:
    """A closed database that holds the chat, recorded turn by turn and indexed."""
    with scratch(fast=True) as folder:
        with LibraryOfContext(folder / DATABASE, embedder=embedder) as library:
            thread = library.open_context_governor("chat")
            record(thread, chat.turns)
            settle(thread)
        yield folder


@contextmanager
def reopened(folder: Path, embedder: Any, budget: int) -> Iterator[LibraryContextGovernor]:
    """A thread remembers its last cut and desk, so each trial gets its own copy."""
    with scratch(fast=True) as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        with LibraryOfContext(copy / DATABASE, embedder=embedder) as library:
            yield library.open_context_governor(
                "chat",
                token_budget=budget,
                recent_token_budget=budget // 5,
                protected_token_budget=0,
            )
