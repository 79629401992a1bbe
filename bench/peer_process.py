"""One system in a process of its own, with its real embedder. It imports only what that needs.

Arguments: the system and its folder. Input: JSON messages, the user's and the assistant's by turns.
"""

import json
import sys
import time
from pathlib import Path

from bench import rivals
from bench.datasets import Turn
from bench.places import DATABASE

HITS = 20
# Our date parser loads at the first such question, once in a process, which is no warm turn.
DATED = "What did I say last week, on Friday or on 3 May?"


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
    def __init__(self, system: str, folder: Path) -> None:
        self._store = rivals.STORES[system](folder, None)
        self.close = self._store.close

    def ask(self, text: str) -> None:
        if not self._store.search(text, HITS):
            raise RuntimeError("The store is empty.")
        self._store.add(Turn("user", text))

    def reply(self, text: str) -> None:
        self._store.add(Turn("assistant", text))

    def finish(self) -> None:
        """A peer indexes before it returns."""


def main(system: str, folder: str) -> None:
    import psutil

    said = json.load(sys.stdin)
    memory = Ours(Path(folder)) if system == "ours" else Theirs(system, Path(folder))
    memory.ask(said[0])
    first_prompt_at = time.time()
    memory.reply(said[1])
    memory.ask(DATED)
    memory.finish()
    marks = [time.perf_counter()]
    for asked, reply in zip(said[2::2], said[3::2], strict=True):
        memory.ask(asked)
        memory.reply(reply)
        marks.append(time.perf_counter())
    memory.finish()
    result = {
        "first_prompt_at": first_prompt_at,
        "total": time.perf_counter() - marks[0],
        "marks": marks,
        "resident": psutil.Process().memory_info().rss,
    }
    memory.close()
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
