"""Replay coding agents' transcripts, and judge the request before each of their replies."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from bench import masking, rivals, tokens
from bench.billing import CACHED, NEW, Bill
from bench.datasets import DataError, items
from bench.needs import EDIT, SAID, TODOS, needs
from bench.places import DATABASE, scratch
from bench.report import OURS, Table
from bench.validity import Provider, without
from bench.vectors import CachedModel
from library_of_context import LibraryContextGovernor, LibraryOfContext

WHOLE = "Whole history"
_FAULTS = "Over budget", "Refused", "Task lost"
_MEASURES = EDIT, SAID, TODOS


def _sendable(message: Any) -> Any:
    """Models emit blank text blocks, which a provider will not take back. No baseline's fault."""
    if not isinstance(blocks := message.get("content"), list):
        return message
    return {**message, "content": [b for b in blocks if b["type"] != "text" or b["text"].strip()]}


def _replay(
    messages: list[Any], send: Callable[[list[Any]], list[Any]], dialect: str, budget: int
) -> Counter[Any]:
    totals: Counter[Any] = Counter()
    provider, bill = Provider(dialect, budget), Bill()
    for place, reply in enumerate(messages):
        if reply["role"] == "assistant":
            request = send(history := messages[:place])
            faults = provider.faults(history, request, reply)
            bill.add(list(map(without, request)))
            totals.update(faults, requests=1, valid=int(not faults))
            if tokens.size(history) > budget:
                totals.update(needs(history, reply, request))
    totals.update(cost=bill.total)
    return totals


def _governed(thread: LibraryContextGovernor, dialect: str, history: list[Any]) -> list[Any]:
    """As the manual shows it: with the history tools, and with each request's usage reported."""
    tools = thread.history_tools(dialect)
    messages = thread.govern(history, dialect=dialect, tools=tools).messages
    thread.report_usage(tokens.size([*messages, tools]))
    return messages


def _held(total: Counter[Any], measure: str) -> float | None:
    needed = total[measure, True] + total[measure, False]
    return 100 * total[measure, True] / needed if needed else None


def agents(paths: Sequence[Path], budget: int, vectors: CachedModel, *, trim: bool) -> Table:
    totals: dict[str, dict[str, Counter[Any]]] = defaultdict(lambda: defaultdict(Counter))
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
                OURS: partial(_governed, thread, dialect),
                masking.NAME: masking.Masking(budget),
                WHOLE: lambda history: history,
            }
            if trim:
                senders[rivals.TRIM] = lambda h: rivals.trimmed(h, budget)
                senders[f"{rivals.TRIM}, from any step"] = lambda h: rivals.trimmed(
                    h, budget, start_on=("human", "ai")
                )
            for name, send in senders.items():
                totals[dialect][name].update(_replay(messages, send, dialect, budget))
    if not totals:
        raise DataError("Those paths hold no transcript.")
    rows = [
        {
            "System": f"{name} ({dialect})",
            "Requests": total["requests"],
            "Valid %": 100 * total["valid"] / total["requests"],
            **{fault: total[fault] for fault in _FAULTS},
            "Cost": total["cost"] / systems[WHOLE]["cost"],
            **{measure: _held(total, measure) for measure in _MEASURES},
        }
        for dialect, systems in totals.items()
        for name, total in systems.items()
    ]
    notes = [
        "A valid request is within the budget, holds the user's current request, and breaks no "
        "rule of the provider, such as keeping signed thinking after its prefix has changed.",
        f"Cost is input cost against the whole history, both with a prompt cache ({CACHED} for a "
        f"repeated prefix, {NEW} for the rest). Invalid requests are priced too, and an empty "
        "one is free.",
        "The last three columns count only requests whose whole history is over the budget, and "
        "only what that history held. Text to edit: the text that the agent's real next edit "
        "replaced is visible, line numbers aside. User's words: an earlier message is there word "
        "for word, as the user's. Open to-dos: all are there. None of them is task success.",
        "Masking blanks the oldest tool output and long arguments down to 60% of the budget.",
        "`trim_messages` keeps the last messages and the system text, from a user message on: "
        "when the current tool loop outgrows the budget, it keeps nothing else. From any step is "
        '`start_on=("human", "ai")`.',
    ]
    return Table(
        "agents",
        f"Coding agents' requests at a budget of {budget:,} tokens",
        rows,
        notes,
        ("Valid %", "Cost", EDIT),
        packages=("langchain-core",) * trim,
    )
