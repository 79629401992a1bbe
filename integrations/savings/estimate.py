"""Price a set of transcripts, and add them up by session."""

import os
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from library_of_context.billing.catalogue import find_model
from library_of_context.integrations.savings.pricing import Bill, Bills, price
from library_of_context.integrations.savings.reading import conversations_in
from library_of_context.model.errors import InputError, LibraryError

_BYTES_A_WORKER = 2**20  # starting a process takes less time than pricing this much
_MOST_WORKERS = 8  # each holds a tokenizer and a whole transcript
Progress = Callable[[float], object]  # is given the bytes that have been priced since its last call


class Options(NamedTuple):
    budget: int | None
    keep_warm_minutes: int


class _Priced(NamedTuple):
    """One call."""

    id: str
    at: float
    host: str
    session_id: str
    model: str | None
    bills: Bills | None  # None if the model's prices are not known


class _File(NamedTuple):
    path: Path
    calls: list[_Priced]
    problem: str = ""  # why it was not read


class Session(NamedTuple):
    """With its subagents."""

    id: str
    host: str
    began: float
    ended: float
    requests: int
    bills: Bills


@dataclass
class Savings:
    options: Options
    sessions: list[Session]  # the dearest first
    unpriced: Counter[str]  # requests, by model
    skipped: dict[Path, str]  # why each file was not read

    @property
    def requests(self) -> int:
        return sum(session.requests for session in self.sessions)

    @property
    def bills(self) -> Bills:
        return _summed(session.bills for session in self.sessions)


def _summed(each: Iterable[Bills]) -> Bills:
    by_way = zip(Bills(Bill(), Bill(), Bill()), *each, strict=True)
    return Bills(*(Bill(*map(sum, zip(*bills, strict=True))) for bills in by_way))


def _price_file(path: Path, options: Options, progress: Progress) -> list[_Priced]:
    conversations, priced = conversations_in(path), list[_Priced]()
    calls = sum(len(conversation.calls) for conversation in conversations)
    advance = partial(progress, path.stat().st_size / max(1, calls))
    for conversation in conversations:
        billed = [call for call in conversation.calls if call.usage.input]
        conversation.calls = known = [call for call in billed if find_model(call.model)]
        each = price(conversation, *options, advance) if known else []
        bills = {call.id: one for call, one in zip(known, each, strict=True)}
        named = conversation.host, conversation.session_id
        priced += (_Priced(c.id, c.at, *named, c.model, bills.get(c.id)) for c in billed)
    return priced


def _sessions(calls: Iterable[_Priced]) -> list[Session]:
    by_session: dict[tuple[str, str], list[tuple[float, Bills]]] = {}
    for call in calls:
        if call.bills:
            by_session.setdefault((call.session_id, call.host), []).append((call.at, call.bills))
    sessions = [
        Session(*named, min(some)[0], max(some)[0], len(some), _summed(b for _, b in some))
        for named, some in by_session.items()
    ]
    return sorted(sessions, key=lambda session: -session.bills.without.total)


def _file(options: Options, path: Path, progress: Progress = int) -> _File:
    try:
        return _File(path, _price_file(path, options, progress))
    except (InputError, OSError) as error:
        return _File(path, [], str(error.strerror if isinstance(error, OSError) else error))


def _end_quietly_at_ctrl_c() -> None:
    """The parent hears it too, and says so."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _files(sizes: Mapping[Path, int], options: Options, progress: Progress) -> Iterator[_File]:
    shares = sum(sizes.values()) // _BYTES_A_WORKER
    if (workers := min(len(sizes), shares, os.cpu_count() or 1, _MOST_WORKERS)) < 2:
        yield from (_file(options, path, progress) for path in sizes)
        return
    largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
    pool = ProcessPoolExecutor(workers, initializer=_end_quietly_at_ctrl_c)
    try:
        for future in as_completed([pool.submit(_file, options, path) for path in largest_first]):
            progress(sizes[future.result().path])
            yield future.result()
    except BrokenExecutor:
        raise LibraryError(
            "A worker was stopped, perhaps for lack of memory. Give fewer files."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def estimate(sizes: Mapping[Path, int], options: Options, progress: Progress = int) -> Savings:
    """`sizes` has the transcripts, each with its bytes."""
    read = sorted(_files(sizes, options, progress), key=lambda file: file.path)
    files = [file.calls for file in read]
    skipped = {file.path: file.problem for file in read if file.problem}
    # A resumed or forked session begins with a copy of its source, which therefore ends sooner.
    files.sort(key=lambda calls: max((call.at for call in calls), default=0))
    once = {call.id: call for calls in reversed(files) for call in calls}.values()
    unpriced = Counter(call.model or "no name" for call in once if call.bills is None)
    return Savings(options, _sessions(once), unpriced, skipped)
