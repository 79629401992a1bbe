"""Speed, memory and start-up, beside the peers."""

import json
import os
import subprocess
import sys
import time
from contextlib import AbstractContextManager, closing
from importlib import metadata
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from bench import rivals
from bench.filling import database, digest
from bench.peer_process import HITS
from bench.places import ROOT, filled
from bench.report import OURS, Table, percentiles
from bench.talk import Talk
from bench.turns import Exchanges, exchanges, floor
from bench.vectors import CachedMiniLM

_MEAN, _MEMORY, _START = "Mean with indexing, ms", "Resident MB", "First prompt, s"
_MEMORY_TURNS = 5


def _store(system: str, cache: Path, talk: Talk, events: int) -> AbstractContextManager[Path]:
    if system == "ours":
        return database(cache, talk, events=events)
    kind = rivals.STORES[system]

    def fill(folder: Path) -> None:
        with closing(kind(folder, CachedMiniLM(cache))) as store:
            for turn in talk.history(events):
                store.add(turn)

    versions = list(map(metadata.version, kind.packages))
    return filled(cache / f"{system}-{events}-{digest(versions, talk.pool)}", fill)


def _run(system: str, cache: Path, talk: Talk, events: int, said: Exchanges) -> dict[str, Any]:
    with _store(system, cache, talk, events) as folder:
        started = time.time()
        output = subprocess.check_output(
            [sys.executable, "-m", "bench.peer_process", system, str(folder)],
            input=json.dumps([*chain(*said)]).encode(),
            cwd=ROOT,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        )
    result = json.loads(output.splitlines()[-1])
    return result | {"start": result["first_prompt_at"] - started}


def peers(talk: Talk, cache: Path, events: int, memory_events: int, turns: int) -> Table:
    if not try_to_load_from_cache(rivals.MODEL, "model.safetensors"):
        from sentence_transformers import SentenceTransformer

        SentenceTransformer(rivals.MODEL)
    CachedMiniLM(cache)  # fetches our own model
    rows, said = [], exchanges(talk, 1 + turns)
    for system, name in {"ours": OURS, **{k: s.name for k, s in rivals.STORES.items()}}.items():
        # The first run also warms the disk cache.
        large = _run(system, cache, talk, memory_events, said[: 1 + _MEMORY_TURNS])
        small = _run(system, cache, talk, events, said)
        if system == "ours":
            least = {"System": "Floor", **floor(said[1:])}
        rows.append(
            {
                "System": name,
                **percentiles([after - before for before, after in pairwise(small["marks"])]),
                _MEAN: 1000 * small["total"] / turns,
                _MEMORY: large["resident"] / 1e6,
                _START: small["start"],
            }
        )
    ours, *others = rows
    ratio = {c: ours[c] / min(row[c] for row in others) for c in (_MEAN, _MEMORY, _START)}
    notes = [
        f"Our turn has {1 / ratio[_MEAN]:.2f} times the speed of the fastest peer's, and takes "
        f"{ours[_MEAN] / least[_MEAN]:.2f} times the floor. Our resident memory is "
        f"{ratio[_MEMORY]:.2f} of the lightest peer's. Our first prompt takes {ratio[_START]:.2f} "
        "of the fastest peer's time.",
        f"Each system runs in its own process, on disk. Turns ({turns}) and the first prompt after "
        f"process start are at {events:,} events; memory is at {memory_events:,}.",
        f"A turn stores two messages and recalls once. Ours builds a whole prompt with default "
        f"settings; a peer only fetches {HITS} messages. Peers run MiniLM through "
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
        (_MEAN, _MEMORY, _START),
        packages=(*packages, "sentence-transformers", "torch"),
    )
