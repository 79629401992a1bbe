"""The whole bill of real Claude Code sessions: system text, history, pauses and output."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from tqdm import tqdm

from bench import masking, tokens
from bench.billing import Bill
from bench.datasets import DataError, items
from bench.needs import EDIT, SAID, TODOS, needs
from bench.places import DATABASE, scratch
from bench.report import OURS, Table
from bench.validity import without
from bench.vectors import CachedModel
from library_of_context import LibraryOfContext
from library_of_context.billing.catalogue import Cost, find_model

WHOLE, CLIFF = "Whole history", "CliffCompaction"
FIXED_TOKENS = 30_000  # about what Claude Code's system text and tools take
CACHE_SECONDS = 300
REREAD_TOKENS, REREAD_CALL_TOKENS = 2000, 100  # a file, and the output that asks for it
_LIMITS = 20_000, 180_000  # of a rival's history, between which a like size is looked for
_HALVINGS = 5  # of that range, which leaves 5,000 tokens

Send = Callable[[list[Any]], list[Any]]


class Session(NamedTuple):
    messages: list[Any]
    times: list[float]


@cache
def _system() -> list[Any]:
    return [
        {"type": "text", "text": " rule" * FIXED_TOKENS, "cache_control": {"type": "ephemeral"}}
    ]


def _sessions(paths: Sequence[Path]) -> list[Session]:
    found = []
    for file, data in items(paths):
        try:
            times = [datetime.fromisoformat(text).timestamp() for text in data["times"]]
            found.append(Session(data["messages"], times))
        except (LookupError, TypeError, ValueError):
            raise DataError(f"{file} must hold `messages`, and their `times`.") from None
    if not found:
        raise DataError("Those paths hold no session.")
    return found


def _replay(session: Session, send: Send, prices: Cost, *, judged: bool = True) -> Counter[Any]:
    """The session's pauses pass on the wall clock."""
    totals: Counter[Any] = Counter()
    bill, real, last = Bill(prices.read, prices.written), time.time, session.times[0]
    for place, reply in enumerate(session.messages):
        if reply["role"] != "assistant":
            continue
        history, now = session.messages[:place], session.times[place - 1]
        with mock.patch("time.time", partial(lambda ahead: real() + ahead, now - real())):
            sent = send(history)
        size = FIXED_TOKENS + tokens.size(sent)
        totals.update(requests=1, tokens=size)
        if not judged:
            continue
        if now - last > CACHE_SECONDS:
            bill.expire()
        last = now
        bill.add([{"role": "system", "content": _system()}, *map(without, sent)])
        bill.total += prices.output * tokens.size([reply])
        totals.update(needed := list(needs(history, reply, sent)))
        if (EDIT, False) in needed:
            bill.total += prices.read * size + prices.written * REREAD_TOKENS
            bill.total += prices.output * REREAD_CALL_TOKENS
    totals["dollars"] = bill.total
    return totals


def _ours(session: Session, model: str, vectors: CachedModel, prices: Cost) -> Counter[Any]:
    with (
        scratch(fast=True) as folder,
        LibraryOfContext(folder / DATABASE, embedder=vectors) as library,
    ):
        thread = library.open_context_governor("session", model=model)
        tools = thread.history_tools("anthropic")

        def send(history: list[Any]) -> list[Any]:
            prompt = thread.govern(history, dialect="anthropic", system=_system(), tools=tools)
            thread.report_usage(tokens.size([*prompt.messages, prompt.system, tools]))
            return prompt.messages

        return _replay(session, send, prices)


def _cliff(limit: int) -> Send:
    from cliffcompaction.config import Config
    from cliffcompaction.dialects import detect
    from cliffcompaction.engine import Engine

    engine, dialect = Engine(Config(threshold_tokens=limit)), detect("/v1/messages")
    return lambda history: engine.prepare({"messages": history}, dialect).outgoing_body()[
        "messages"
    ]


def _like_limit(
    rival: Callable[[int], Send], sessions: list[Session], wanted: int, prices: Cost
) -> int:
    """The limit at which a rival sends about as many tokens in all as we do."""
    low, high = _LIMITS
    for _ in range(_HALVINGS):
        limit = (low + high) // 2
        sent = sum(_replay(one, rival(limit), prices, judged=False)["tokens"] for one in sessions)
        low, high = (limit, high) if sent < wanted else (low, limit)
    return (low + high) // 2


def _row(name: str, each: list[Counter[Any]], whole: list[Counter[Any]]) -> dict[str, Any]:
    total, dollars = sum(each, Counter[Any]()), sum(one["dollars"] for one in whole)
    shares = (one["dollars"] / base["dollars"] for one, base in zip(each, whole, strict=True))
    needed = {m: total[m, True] + total[m, False] for m in (EDIT, SAID, TODOS)}
    return {
        "System": name,
        "Tokens a request": total["tokens"] // total["requests"],
        "Bill": total["dollars"] / dollars,
        "Dearest session": max(shares),
        **{m: 100 * total[m, True] / count if count else None for m, count in needed.items()},
    }


def bills(paths: Sequence[Path], model: str, vectors: CachedModel, *, cliff: bool) -> Table:
    if (known := find_model(model)) is None:
        raise DataError("The prices of that model are not known.")
    sessions, prices = _sessions(paths), known.prices(time.time())
    ours = [_ours(one, model, vectors, prices) for one in tqdm(sessions, disable=None)]
    results, sent = {OURS: ours}, sum(one["tokens"] for one in ours)
    rivals = {masking.NAME: masking.Masking, **({CLIFF: _cliff} if cliff else {})}
    for name, rival in rivals.items():
        limit = _like_limit(rival, sessions, sent, prices)
        results[f"{name} at {limit:,}"] = [_replay(one, rival(limit), prices) for one in sessions]
    results[WHOLE] = [_replay(one, list, prices) for one in sessions]
    notes = [
        f"The bill is against the whole history's, at the model's list prices. Each request has "
        f"{FIXED_TOKENS:,} tokens of system text, the session's own pauses pass, the cache lasts "
        f"{CACHE_SECONDS} seconds, and output is charged.",
        "An edit whose text was not in the request is charged one more request, to read the file.",
        "Each rival has the limit on history at which it sends about as many tokens as we do.",
    ]
    requests = sum(one["requests"] for one in ours)
    return Table(
        "bills",
        f"The whole bill of {len(sessions)} sessions with {requests:,} requests, on {model}",
        [_row(name, each, results[WHOLE]) for name, each in results.items()],
        notes,
        ("Bill", EDIT),
        packages=("genai-prices", *("cliffcompaction",) * cliff),
    )
