"""Replay coding agents' transcripts, and judge the request before each of their replies."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from bench import rivals, tokens
from bench.datasets import DataError, items
from bench.places import DATABASE, scratch
from bench.report import OURS, Table
from bench.validity import Provider, without
from bench.vectors import CachedMiniLM
from library_of_context import LibraryOfContext

WHOLE = "Whole history"
_CACHED, _NEW = 0.1, 1.25  # the price of a token, against one sent with no cache
_NAME = re.compile(
    r"""\b(?: [\w-]+\.(?:py|go|js|ts|md|json|toml|yaml|yml)  # a file
    | [A-Za-z]\w*_\w+  # snake_case
    | [A-Z]?[a-z]+[A-Z]\w+  # camelCase
    )\b""",
    re.VERBOSE,
)
_FAULTS = "Over budget", "Refused", "Task lost"


@lru_cache(20_000)
def _names_in(text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(text))


def _names(values: Iterable[Any]) -> set[str]:
    return set().union(*(_names_in(tokens.text(value)) for value in values))


def _arguments(reply: Any) -> list[Any]:
    calls = [json.loads(call["function"]["arguments"]) for call in reply.get("tool_calls") or ()]
    return calls + [b["input"] for b in without(reply)["content"] if b["type"] == "tool_use"]


def _sendable(message: Any) -> Any:
    """Models emit blank text blocks, which a provider will not take back. No baseline's fault."""
    if not isinstance(blocks := message.get("content"), list):
        return message
    return {**message, "content": [b for b in blocks if b["type"] != "text" or b["text"].strip()]}


def _replay(
    messages: list[Any], send: Callable[[list[Any]], list[Any]], provider: Provider
) -> Counter[str]:
    totals: Counter[str] = Counter()
    previous: list[Any] = []
    for place, reply in enumerate(messages):
        if reply["role"] == "assistant":
            request = send(history := messages[:place])
            faults = provider.faults(history, request, reply)
            current = list(map(without, request))
            same = takewhile(lambda pair: pair[0] == pair[1], zip(previous, current, strict=False))
            previous, cached = current, len(list(same))
            cost = _CACHED * tokens.size(request[:cached]) + _NEW * tokens.size(request[cached:])
            needed = _names(_arguments(reply)) & _names(history)
            kept = needed & _names(request)
            totals.update(
                faults,
                requests=1,
                valid=int(not faults),
                cost=cost,
                needed=len(needed),
                kept=len(kept),
            )
    return totals


def agents(paths: Sequence[Path], budget: int, vectors: CachedMiniLM, *, trim: bool) -> Table:
    totals: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for file, data in tqdm(list(items(paths)), unit="run", disable=None):
        messages = data.get("messages") if isinstance(data, dict) else data
        if not isinstance(messages, list) or not all("role" in message for message in messages):
            raise DataError(f"{file} holds no list of messages.")
        messages = list(map(_sendable, messages))
        blocks = (block for message in messages for block in without(message)["content"])
        dialect = "anthropic" if any(b["type"] == "tool_use" for b in blocks) else "openai"
        with (
            scratch(fast=True) as folder,
            LibraryOfContext(folder / DATABASE, embedder=vectors) as library,
        ):
            thread = library.open_context_governor("run", token_budget=budget)
            senders = {
                OURS: lambda h, t=thread, d=dialect: t.govern(h, dialect=d).messages,
                WHOLE: lambda history: history,
            }
            if trim:
                senders[rivals.TRIM] = lambda h: rivals.trimmed(h, budget)
                senders[f"{rivals.TRIM}, from any step"] = lambda h: rivals.trimmed(
                    h, budget, start_on=("human", "ai")
                )
            for name, send in senders.items():
                totals[dialect][name].update(_replay(messages, send, Provider(dialect, budget)))
    if not totals:
        raise DataError("Those paths hold no transcript.")
    rows = [
        {
            "System": f"{name} ({dialect})",
            "Requests": total["requests"],
            "Valid %": 100 * total["valid"] / total["requests"],
            **{fault: total[fault] for fault in _FAULTS},
            "Cost": total["cost"] / systems[WHOLE]["cost"],
            "Names kept %": 100 * total["kept"] / total["needed"] if total["needed"] else None,
        }
        for dialect, systems in totals.items()
        for name, total in systems.items()
    ]
    notes = [
        "A valid request is within the budget, holds the user's current request, and breaks no "
        "rule of the provider, such as keeping signed thinking after its prefix has changed.",
        f"Cost is input cost against the whole history, both with a prompt cache ({_CACHED} for a "
        f"repeated prefix, {_NEW} for the rest). Invalid requests are priced too, and an empty "
        "one is free.",
        "Names kept: of the identifiers and file names in the agent's real next call that had "
        "come up before, the share still in the request. It is a proxy, not task success.",
        "`trim_messages` keeps the last messages and the system text, from a user message on: "
        "when the current tool loop outgrows the budget, it keeps nothing else. From any step is "
        '`start_on=("human", "ai")`.',
    ]
    return Table(
        "agents",
        f"Coding agents' requests at a budget of {budget:,} tokens",
        rows,
        notes,
        ("Valid %", "Cost", "Names kept %"),
        packages=("langchain-core",) * trim,
    )
