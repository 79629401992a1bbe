"""Speed, memory and start-up, beside the peers."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from importlib import metadata
from pathlib import Path

from bench import rivals
from bench.filling import database, digest
from bench.peer_process import HITS
from bench.places import filled
from bench.report import OURS, Table
from bench.sides import Ask, blocks, started
from bench.talk import Talk
from bench.turns import MEAN, exchanges, floor, timings
from bench.vectors import CachedModel

_MEMORY, _START = "Resident MB", "First prompt, s"
_MEMORY_TURNS = 5


def _store(
    system: str, cache: Path, talk: Talk, events: int, model: str
) -> AbstractContextManager[Path]:
    if system == "ours":
        return database(cache, talk, events=events, model=model)
    kind = rivals.STORES[system]

    def fill(folder: Path) -> None:
        with closing(kind(folder, CachedModel(cache, model))) as store:
            for turn in talk.history(events):
                store.add(turn)

    versions = list(map(metadata.version, kind.packages))
    return filled(cache / f"{system}-{model}-{events}-{digest(versions, talk.pool)}", fill)


@contextmanager
def _running(
    system: str, cache: Path, talk: Talk, events: int, model: str
) -> Iterator[tuple[Ask, float]]:
    """A system that has had its first turn, and the seconds from its start to its first prompt."""
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with _store(system, cache, talk, events, model) as folder:
        began = time.time()
        with started("bench.peer_process", system, folder, model, environment=offline) as ask:
            yield ask, ask("first_turn", *exchanges(talk, 1)[0]) - began


def peers(
    talk: Talk, cache: Path, events: int, memory_events: int, turns: int, model: str
) -> Table:
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(rivals.MODELS[model])  # both are fetched now, and not while being timed
    CachedModel(cache, model)
    names = {"ours": OURS, **{system: kind.name for system, kind in rivals.STORES.items()}}
    said, resident = exchanges(talk, turns), []
    for system in names:  # this also warms the disk cache
        with _running(system, cache, talk, memory_events, model) as (ask, _):
            ask("turns", said[:_MEMORY_TURNS])
            resident.append(ask("resident") / 1e6)
    with ExitStack() as stack:
        sides = [
            stack.enter_context(_running(system, cache, talk, events, model)) for system in names
        ]
        rounds = [[ask("turns", some) for ask, _ in sides] for some in blocks(said)]
        least = {"System": "Floor", **floor(said, model)}
    rows = [
        {"System": name, **timings(seconds), _MEMORY: megabytes, _START: first_prompt}
        for name, seconds, megabytes, (_, first_prompt) in zip(
            names.values(), zip(*rounds, strict=True), resident, sides, strict=True
        )
    ]
    ours, *others = rows
    ratio = {c: ours[c] / min(row[c] for row in others) for c in (MEAN, _MEMORY, _START)}
    notes = [
        f"Our turn has {1 / ratio[MEAN]:.2f} times the speed of the fastest peer's, and takes "
        f"{ours[MEAN] / least[MEAN]:.2f} times the floor. Our resident memory is "
        f"{ratio[_MEMORY]:.2f} of the lightest peer's. Our first prompt takes {ratio[_START]:.2f} "
        "of the fastest peer's time.",
        f"Each system runs in its own process, on disk, and they take turns. Turns ({turns}) and "
        f"the first prompt after process start are at {events:,} events; memory is at "
        f"{memory_events:,}.",
        f"A turn stores two messages and recalls once. Ours builds a whole prompt with default "
        f"settings; a peer only fetches {HITS} messages. Peers run {model} through "
        "sentence-transformers, as their documentation does, and we run it as int8 ONNX. "
        "`trim_messages` stores and recalls nothing, so it has no row.",
        "The floor is two durable SQLite commits and one query embedding.",
        talk.note,
    ]
    packages = [package for store in rivals.STORES.values() for package in store.packages]
    return Table(
        "peers",
        "Speed, memory and start-up",
        [*rows, least],
        notes,
        (MEAN, _MEMORY, _START),
        packages=(*packages, "sentence-transformers", "torch"),
    )
