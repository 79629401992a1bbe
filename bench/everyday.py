"""Whether a new chat gets what its user said in everyday words, and nothing that misleads."""

import html
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from statistics import fmean
from typing import Any

from tqdm import tqdm

from bench import rivals, tokens
from bench.datasets import Chat, Turn
from bench.evidence import record, settle
from bench.places import DATABASE, scratch
from bench.recall import SYSTEMS
from bench.report import Table
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext

_DEFAULT_HITS = {"mem0": 20, "langgraph": 10}  # what each one's `search` gives unless told


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, html.unescape(text))).casefold()


def _with_filler(user: Chat, filler: Sequence[list[Turn]], count: int) -> list[Turn]:
    chance, first, last = random.Random(user.turns[0].text), user.turns[0].when, user.turns[-1].when
    turns = [*user.turns]
    for sitting in chance.sample(filler, count):
        when = first + (last - first) * chance.random()
        turns += (turn._replace(when=when) for turn in sitting)
    return sorted(turns, key=lambda turn: turn.when)


def _ours(user: Chat, budget: int, vectors: CachedModel) -> Iterator[list[Any]]:
    with (
        scratch(fast=True) as folder,
        LibraryOfContext(folder / DATABASE, embedder=vectors) as library,
    ):
        for when, turns in groupby(user.turns, lambda turn: turn.when):
            record(thread := library.open_context_governor(str(when), user_id="user"), turns)
            settle(thread)
        for number, asked in enumerate(user.questions):
            thread = library.open_context_governor(str(number), user_id="user", token_budget=budget)
            yield thread.prepare(asked.text, occurred_at=asked.when).messages
            library.forget_thread(str(number))


def _theirs(system: str, user: Chat, budget: int, vectors: CachedModel) -> Iterator[list[Any]]:
    """For each question, a prompt with the default number of hits, and one that is full."""
    with scratch(fast=True) as folder, closing(rivals.STORES[system](folder, vectors)) as store:
        for turn in user.turns:
            store.add(turn)
        for asked in user.questions:
            hits = store.search(asked.text, len(user.turns))
            yield [
                rivals.packed([], asked.text, some, budget)
                for some in (hits[: _DEFAULT_HITS[system]], hits)
            ]


def _prompts(system: str, user: Chat, budget: int, vectors: CachedModel) -> dict[str, Any]:
    if system == "ours":
        return {SYSTEMS[system]: list(_ours(user, budget, vectors))}
    usual, full = zip(*_theirs(system, user, budget, vectors), strict=True)
    return {SYSTEMS[system]: usual, f"{SYSTEMS[system]}, filling the budget": full}


def everyday(
    users: list[Chat],
    filler: Sequence[list[Turn]],
    counts: Sequence[int],
    systems: Sequence[str],
    budget: int,
    vectors: CachedModel,
) -> Table:
    found: dict[tuple[int, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    cases = [(count, user, system) for count in counts for user in users for system in systems]
    for count, user, system in tqdm(cases, unit="user", disable=None):
        user = user._replace(turns=_with_filler(user, filler, count))
        for name, prompts in _prompts(system, user, budget, vectors).items():
            for asked, prompt in zip(user.questions, prompts, strict=True):
                shown, row = _letters(tokens.text(prompt)), found[count, name]
                if asked.evidence:
                    row["Evidence %"].append(
                        100 * all(_letters(e) in shown for e in asked.evidence)
                    )
                alone = (_letters(a) in shown and _letters(b) not in shown for a, b in user.pairs)
                row["Misleading %"].append(100 * any(alone))
                row["Mean tokens"].append(tokens.size(prompt))
    rows = [
        {"System": name, "Other chats": count} | {column: fmean(v) for column, v in row.items()}
        for (count, name), row in found.items()
    ]
    notes = [
        f"{len(users)} invented users, whose chats and labels a model wrote. Each probe opens a "
        f"new chat, within {budget:,} tokens. The other chats are LongMemEval's impersonal ones.",
        "Evidence is the share of probes whose prompt holds all that their answer needs. A prompt "
        "misleads if it holds a sentence without what sets it right, such as an old fact alone.",
    ]
    return Table("everyday", "A new chat of an everyday user", rows, notes)
