"""The embedder pool: one worker for queries, so that they never queue behind the backlog, and two
for the backlog. Every failure of an embedder is contained here.
"""

import hashlib
import os
import re
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from library_of_context.actors.base import Mailbox, Task, Worker, wait
from library_of_context.actors.log import log
from library_of_context.actors.writer import Write
from library_of_context.core.errors import ClosedError, EmbedderError, LibraryError
from library_of_context.core.limits import RuntimeSettings
from library_of_context.core.plain import Json
from library_of_context.search.cache import VectorCache
from library_of_context.search.embedders import Embed, Source
from library_of_context.store import outbox

PROBE = "Virtual memory keeps 3 red apples near the harbour; what does the library remember?"
_LOAD_GRACE_SECONDS = 1.5  # a model on disk is worth waiting for; a download is not
_RELOAD_SECONDS = 30
_TEXTS_A_CALL = 8  # so that closing never has long to wait
_RUSH_SECONDS, _BURST_SECONDS = 0.25, 30
_MOST_ABANDONED = 8  # workers stuck in a call that never returned


class Model(NamedTuple):
    id: int
    dimensions: int
    label: str  # names it in a cache that other databases may share


class Embedder(Worker):
    pass


class PoliteEmbedder(Worker):
    """It gives way to turns. Only a little, as it holds the interpreter now and then."""

    def on_start(self) -> None:
        if sys.platform == "linux":  # elsewhere this would slow the whole process
            with suppress(OSError):
                os.nice(5)


def _describe(error: BaseException, texts: Sequence[str]) -> str:
    """The error's own words, unless they quote the text."""
    said = str(error)[:300]
    quotes = any(
        word in text for word in re.findall(r"\w{4,}", said) for text in texts if text != PROBE
    )
    return type(error).__name__ if quotes or not said else f"{type(error).__name__}: {said}"


def _same_model(first: bytes, second: bytes) -> bool:
    import numpy as np

    a, b = (np.frombuffer(data, np.float16).astype(np.float32) for data in (first, second))
    return a.shape == b.shape and float(np.linalg.norm(a - b)) < 0.15  # processors differ a little


class EmbedderPool:
    def __init__(
        self, source: Source | None, cache: VectorCache, writer: Mailbox, settings: RuntimeSettings
    ) -> None:
        self.cache, self._source, self._writer, self._settings = cache, source, writer, settings
        self.model: Model | None = None
        self.error: str | None = None
        self._embed: Embed | None = None
        self._lock = threading.Lock()
        self._turns = threading.Lock()  # for an embedder that takes one call at a time
        self._workers = {lane: self._worker(lane) for lane in ("query", "backlog", "polite")}
        self._abandoned: list[Mailbox] = []
        self._busy_since: dict[str, float] = {}
        self._loading: Future[None] | None = None
        self._load_started = self._asked_at = self._rushed_at = self._rush_began = 0.0
        self._stopped = False

    def _worker(self, lane: str) -> Mailbox:
        return Mailbox(
            PoliteEmbedder if lane == "polite" else Embedder, self._settings.embed_timeout_seconds
        )

    @property
    def loading(self) -> bool:
        """Whether the model is worth waiting for. One that has failed before is not."""
        return self._under_way and self.error is None

    @property
    def _under_way(self) -> bool:
        return self._loading is not None and not self._loading.done()

    @property
    def absent(self) -> bool:
        """There is no model, or it cannot be loaded: texts are indexed by their words alone."""
        return self._embed is None and not self.loading

    def load(self, *, again: bool = False) -> None:
        """Start loading, unless that is done, under way, or failed only a moment ago."""
        self._replace_stuck()
        with self._lock:
            rested = time.monotonic() - self._load_started > _RELOAD_SECONDS
            if (
                self._source
                and not self.model
                and not self._under_way
                and (again or rested or not self._loading)
            ):
                self._load_started = time.monotonic()
                self._loading = self._workers["backlog"].send(Task(self._load))

    def _load(self) -> None:
        assert self._source
        try:
            self._embed = self._embed or self._source.load()
        except BaseException as error:
            self.error = (
                f"The model did not load, so search uses words alone. {_describe(error, ())}"
            )
            log().warning("embedder_unavailable", error=type(error).__name__)
            return
        name, (probe,) = self._source.name, self._call("backlog", [PROBE])
        adopt = Write(lambda db: outbox.adopt(db, name, probe, lambda old: _same_model(old, probe)))
        label = f"{name}:{hashlib.sha256(probe).hexdigest()[:16]}"
        self.model = Model(self._writer.ask(adopt), len(probe) // 2, label)
        import usearch.index  # noqa: F401  here, and not in the first turn that compares vectors

    def _call(self, lane: str, texts: list[str]) -> list[bytes]:
        """Checked unit vectors, as float16."""
        import numpy as np

        assert self._source and self._embed
        self._busy_since[lane] = started = time.monotonic()
        try:
            with nullcontext() if self._source.concurrent else self._turns:
                rows = np.asarray(self._embed(texts), np.float32)
            size = self.model.dimensions if self.model else self._source.dimensions
            if rows.shape != (len(texts), size or rows.shape[-1]) or not np.isfinite(rows).all():
                raise EmbedderError(
                    f"it must give {len(texts)} finite vectors of {size} numbers, "
                    f"and gave the shape {rows.shape}"
                )
        except BaseException as error:
            said = str(error) if isinstance(error, EmbedderError) else _describe(error, texts)
            self.error = f"The embedder failed: {said}"
            raise EmbedderError(self.error) from None
        finally:
            if self._busy_since.get(lane) == started:
                del self._busy_since[lane]
        self.error = None
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        return [row.tobytes() for row in rows.astype(np.float16)]

    def _cached(self, lane: str, texts: list[str], *, shared: bool = True) -> list[bytes]:
        assert self.model
        found = self.cache.get(self.model.label, texts, shared=shared)
        found = {
            text: data for text, data in found.items() if len(data) == 2 * self.model.dimensions
        }
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            for start in range(0, len(missing), _TEXTS_A_CALL):
                if self._stopped:
                    raise ClosedError("The library is closed.")
                some = missing[start : start + _TEXTS_A_CALL]
                found |= zip(some, self._call(lane, some), strict=True)
        self.cache.put(self.model.label, found, shared=shared)
        return [found[text] for text in texts]

    def _stalled(self, lane: str, seconds: float) -> bool:
        return time.monotonic() - self._busy_since.get(lane, float("inf")) > seconds

    def _replace_stuck(self) -> None:
        """A thread cannot be killed, so one that hangs is left behind."""
        for lane in self._workers:
            if self._stalled(lane, self._settings.embed_timeout_seconds):
                with self._lock:
                    self._abandoned = [worker for worker in self._abandoned if worker.running]
                    if (
                        self._stopped
                        or len(self._abandoned) >= _MOST_ABANDONED
                        or not self._busy_since.pop(lane, None)
                    ):
                        return
                    self._abandoned.append(stuck := self._workers[lane])
                    self._workers[lane], self._turns = self._worker(lane), threading.Lock()
                    self.error = "The embedder did not answer in time."
                stuck.stop()
                stuck.join(0)

    def query(self, texts: list[str], *, patient: bool = True) -> Future[list[bytes]] | None:
        """Start embedding for a waiting caller. None if words must do for now."""
        self.load()
        if patient and self._loading and self.loading:
            wait_for(
                [self._loading], max(0, self._load_started + _LOAD_GRACE_SECONDS - time.monotonic())
            )
        if not self.model or self._stalled("query", self._settings.query_timeout_seconds):
            return None
        self._asked_at = now = time.monotonic()
        if self._workers["query"].depth > 1:
            if not self._rushed:
                self._rush_began = now
            self._rushed_at = now
        return self._workers["query"].send(Task(lambda: self._cached("query", texts, shared=False)))

    @property
    def _rushed(self) -> bool:
        """Whether queries have queued up just now."""
        return time.monotonic() - self._rushed_at < _RUSH_SECONDS

    @property
    def in_burst(self) -> bool:
        """A rush that lasts is no burst: recall would go stale if the backlog waited it out."""
        return self._rushed and time.monotonic() - self._rush_began < _BURST_SECONDS

    def collect(self, started: Future[list[bytes]] | None) -> list[bytes] | None:
        try:
            return wait(started, self._settings.query_timeout_seconds) if started else None
        except LibraryError:
            return None

    def backlog(self, texts: list[str], *, awaited: bool = False) -> list[bytes]:
        """For the indexer. Raises EmbedderError."""
        try:
            if not self.model:  # it loaded, but has not yet answered the probe
                self.load(again=True)
                assert self._loading
                wait(self._loading, self._settings.embed_timeout_seconds)
            work = self._call if texts == [PROBE] else self._cached
            share = self._polite_share(len(texts), awaited)
            replies = [
                self._workers[lane].send(Task(partial(work, lane, some)))
                for lane, some in (("polite", texts[:share]), ("backlog", texts[share:]))
                if some
            ]
            seconds = self._settings.embed_timeout_seconds
            return [vector for reply in replies for vector in wait(reply, seconds)]
        except TimeoutError:
            self._replace_stuck()
            self.error = "The embedder did not answer in time."
            raise EmbedderError(self.error) from None

    def _polite_share(self, texts: int, awaited: bool) -> int:
        """All of the texts beside turns, half when nobody asks or someone waits for them, and
        none in a rush, where it would get too little time.
        """
        if not (self._source and self._source.concurrent) or self._rushed:
            return 0
        quiet = time.monotonic() - self._asked_at > _RUSH_SECONDS
        return texts // 2 if awaited or quiet else texts

    def status(self) -> Json:
        state = "ready" if self.model else "not loaded"
        if self._source is None:
            state = "off"
        elif self._stalled("query", self._settings.query_timeout_seconds):
            state = "stalled"
        elif self.error:
            state = "failing" if self._embed else "unavailable"
        elif self.loading:
            state = "loading"
        return {
            "name": self._source.name if self._source else "none",
            "dimensions": self.model.dimensions
            if self.model
            else self._source and self._source.dimensions,
            "state": state,
            "search": "words and vectors" if state == "ready" else "words only",
            "error": self.error,
        }

    @property
    def workers(self) -> list[Mailbox]:
        return list(self._workers.values())

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for worker in self._workers.values():
                worker.stop()
