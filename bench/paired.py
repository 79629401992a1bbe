"""Time this code and release 1.0.0 in one run, each in a process of its own, turn about."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean, median

from bench import release
from bench.filling import THREAD, database, settle
from bench.places import DATABASE, scratch
from bench.report import Row, Table
from bench.sides import DATED, blocks, serve, started
from bench.talk import Talk
from library_of_context import LibraryOfContext, RuntimeSettings

_REPEATS = 5  # of a waking and of an erasure
Said = list[tuple[str, str]]


class _Side:
    """What runs in each process. It uses only calls that both releases have."""

    def __init__(self, folder: Path) -> None:
        # With room for one live thread, calling on another retires ours.
        settings = RuntimeSettings(max_active_threads=1)
        self._library = LibraryOfContext(folder / DATABASE, runtime_settings=settings)
        self._thread = self._library.open_context_governor(THREAD)
        settle(self._library)

    def warm(self, said: Said) -> float:
        """The mean seconds of a turn, with the wait for indexing."""
        began = time.perf_counter()
        for asked, reply in said:
            self._thread.prepare(asked)
            self._thread.commit(reply)
        self._thread.flush(timeout=3600)
        return (time.perf_counter() - began) / len(said)

    def _one(self, asked: str, reply: str) -> float:
        began = time.perf_counter()
        self._thread.prepare(asked)
        self._thread.commit(reply)
        seconds = time.perf_counter() - began
        settle(self._library)
        return seconds

    def alone(self, said: Said) -> float:
        """As when a model or a person takes a while: indexing ends before the next turn."""
        return fmean(self._one(asked, reply) for asked, reply in said)

    def waking(self, said: Said) -> float:
        self._library.open_context_governor("another").status()
        return self._one(*said[0])

    def after_an_erasure(self, said: Said) -> float:
        oldest = min(self._thread.search(said[0][1]), key=lambda match: match.sequence)
        self._thread.forget(oldest.event_id)
        return self._one(*said[0])


@contextmanager
def _opened(cache: str, distinct: str, events: str, *chat: str) -> Iterator[_Side]:
    talk = Talk([Path(path) for path in chat], int(distinct))
    with database(Path(cache), talk, events=int(events)) as folder:
        yield _Side(folder)


def against_the_release(
    chat: Sequence[Path], distinct: int, cache: Path, sizes: Sequence[int], turns: int
) -> Table:
    fresh, rows = Talk(chat, distinct).fresh, list[Row]()

    def said(count: int) -> Said:
        return [(next(fresh), next(fresh)) for _ in range(count)]

    with scratch() as site:
        environments = release.environment(site), dict(os.environ)
        for events in sizes:
            with ExitStack() as stack:
                sides = []
                for environment in environments:
                    arguments = cache, distinct, events, *(path.resolve() for path in chat)
                    side = started("bench.paired", *arguments, environment=environment)
                    sides.append(stack.enter_context(side))
                    sides[-1]("warm", [(DATED, "Nothing."), *said(1)])
                singles = [said(1) for _ in range(2 * _REPEATS)]
                for title, measure, rounds, summary in (
                    ("Waking", "waking", singles[:_REPEATS], median),
                    ("The turn after an erasure", "after_an_erasure", singles[_REPEATS:], median),
                    ("A warm turn", "warm", blocks(said(turns)), fmean),
                    ("A turn after a pause", "alone", blocks(said(turns)), fmean),
                ):
                    seconds = [[ask(measure, some) for ask in sides] for some in rounds]
                    old, new = (1000 * summary(side) for side in zip(*seconds, strict=True))
                    case = f"{title}, {events:,} events"
                    rows.append(
                        {"Case": case, "1.0.0, ms": old, "Now, ms": new, "Ratio": new / old}
                    )
    notes = [
        f"Release 1.0.0 (commit {release.COMMIT}) and this code get the same messages, turn about. "
        f"Waking and the turn after an erasure are medians of {_REPEATS}; a warm turn is the mean "
        f"of {turns}, with the wait for indexing. A turn after a pause is the mean of as "
        "many, each begun with nothing left to index."
    ]
    return Table("against-1.0.0", "Against release 1.0.0", rows, notes)


if __name__ == "__main__":
    serve(_opened)
