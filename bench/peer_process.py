"""One system in a process of its own, with its real embedder. It imports only what that needs.

Its arguments are the system, its folder and the model.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

from bench import rivals
from bench.datasets import Turn
from bench.places import DATABASE
from bench.sides import DATED, serve

HITS = 20


class Ours:
    def __init__(self, folder: Path) -> None:
        from library_of_context import LibraryOfContext

        self._library = LibraryOfContext(folder / DATABASE)
        self._thread = self._library.open_context_governor("chat")
        self.ask, self.reply = self._thread.prepare, self._thread.commit
        self.close = self._library.close

    def finish(self) -> None:
        if not self._thread.flush(timeout=600) or self._thread.status()["embedder"]["error"]:
            raise RuntimeError("The model did not do its work.")


class Theirs:
    def __init__(self, system: str, folder: Path, model: str) -> None:
        self._store = rivals.STORES[system](folder, model)
        self.close = self._store.close

    def ask(self, text: str) -> None:
        if not self._store.search(text, HITS):
            raise RuntimeError("The store is empty.")
        self._store.add(Turn("user", text))

    def reply(self, text: str) -> None:
        self._store.add(Turn("assistant", text))

    def finish(self) -> None:
        """A peer indexes before it returns."""


class _Side:
    def __init__(self, memory: Ours | Theirs) -> None:
        self._memory = memory

    def first_turn(self, asked: str, reply: str) -> float:
        """The time of day at which the first prompt was ready."""
        self._memory.ask(asked)
        ready_at = time.time()
        self._memory.reply(reply)
        self._memory.ask(DATED)
        self._memory.finish()
        return ready_at

    def turns(self, said: list[tuple[str, str]]) -> list[float]:
        """The seconds of each turn, and last those of the wait for indexing."""
        marks = [time.perf_counter()]
        for asked, reply in said:
            self._memory.ask(asked)
            self._memory.reply(reply)
            marks.append(time.perf_counter())
        self._memory.finish()
        return [after - before for before, after in pairwise([*marks, time.perf_counter()])]

    def resident(self) -> int:
        import psutil

        return psutil.Process().memory_info().rss


@contextmanager
def _opened(system: str, folder: str, model: str) -> Iterator[_Side]:
    with closing(
        Ours(Path(folder)) if system == "ours" else Theirs(system, Path(folder), model)
    ) as memory:
        yield _Side(memory)


if __name__ == "__main__":
    serve(_opened)
