"""Work off the outbox: texts to passages, to vectors, to the writer."""

import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from library_of_context.actors.base import Actor, Mailbox, Message, new_future, settle
from library_of_context.actors.embedding import PROBE, EmbedderPool
from library_of_context.actors.log import log
from library_of_context.actors.writer import Write
from library_of_context.core.errors import ClosedError, EmbedderError
from library_of_context.core.limits import RuntimeSettings
from library_of_context.core.passages import to_embed
from library_of_context.search.tokenizers import counter
from library_of_context.store import outbox
from library_of_context.store.database import Db, Readers
from library_of_context.store.outbox import Job

_BATCH, _BATCH_CHARS = 32, 2_000_000
_GATHER_SECONDS = 0.05  # lets a turn finish first, and a batch fill
_BACKOFF_SECONDS = 0.1
_OUTAGE_SECONDS = 30


@dataclass(frozen=True)
class Work(Message[None]):
    """There is something in the outbox. If someone is waiting for an owner, it goes first.

    The reply comes just before the outbox is next read, so until then no one need say it again.
    """

    awaited: int | None = None
    urgent: bool = False


class Indexer(Actor):
    def __init__(
        self, readers: Readers, writer: Mailbox, pool: EmbedderPool, settings: RuntimeSettings
    ) -> None:
        super().__init__()
        self._readers, self._writer, self._pool, self._settings = readers, writer, pool, settings
        self._awaited: list[int] = []
        self._resumed = False
        self._noted: Future[None] = new_future()

    def handle(self, message: Work) -> Future[None]:
        if message.awaited and message.awaited not in self._awaited:
            self._awaited.append(message.awaited)
        self.wake_in(0 if message.urgent else _GATHER_SECONDS)
        return self._noted

    def reset(self) -> None:
        noted, self._noted = self._noted, new_future()
        settle(noted)

    def on_timer(self) -> None:
        try:
            self._pass()
        except ClosedError:
            self.wake_in(1)

    def _pass(self) -> None:
        if not self._resumed:
            self._writer.ask(Write(outbox.resume, durable=False))
            self._resumed = True
        self._pool.load()
        if self._pool.loading or (self._pool.in_burst and not self._awaited):
            self.wake_in(0.02)
            return
        self.reset()
        if jobs := self._due():
            self._index(jobs)
            self.wake_in(0 if len(jobs) == _BATCH or self._awaited else _GATHER_SECONDS)
            return
        with self._readers() as db:
            due_at = outbox.next_due(db)
        if due_at is not None or not self._pool.model:  # a model that failed to load is tried again
            self.wake_in(min(_OUTAGE_SECONDS, max(0.01, (due_at or float("inf")) - time.time())))

    def _due(self) -> list[Job]:
        with self._readers() as db:
            while self._awaited:
                owner = self._awaited.pop(0)
                if jobs := outbox.due(db, time.time(), owner, _BATCH, _BATCH_CHARS):
                    self._awaited.append(owner)
                    return jobs
            return outbox.due(db, time.time(), None, _BATCH, _BATCH_CHARS)

    def _index(self, jobs: list[Job]) -> None:
        if self._pool.absent:
            self._finish(jobs, None, [b""] * len(jobs))
            return
        texts = [to_embed(job.content, is_book=job.is_book) for job in jobs]
        try:
            every = [text for some in texts for text in some]
            vectors = iter(self._pool.backlog(every, awaited=bool(self._awaited)))
        except EmbedderError as error:
            self._failed(jobs, str(error))
            return
        assert self._pool.model
        self._finish(
            jobs, self._pool.model.id, [b"".join(next(vectors) for _ in some) for some in texts]
        )

    def _finish(self, jobs: list[Job], model: int | None, vectors: list[bytes]) -> None:
        counts = [counter()(job.content) if job.uncounted else None for job in jobs]

        def change(db: Db) -> None:
            for job, data, tokens in zip(jobs, vectors, counts, strict=True):
                outbox.finish(db, job, model, data, tokens, time.time())

        self._writer.ask(Write(change, durable=False))

    def _failed(self, jobs: list[Job], error: str) -> None:
        """Tell an embedder that is down from a text that it chokes on, and spare the others."""
        try:
            self._pool.backlog([PROBE])
        except EmbedderError:
            retry_at: float | None = time.time() + _OUTAGE_SECONDS
        else:
            retry_at = None
            if len(jobs) > 1:
                for job in jobs:
                    self._index([job])
                return
        log().warning("indexing_failed", texts=len(jobs), embedder_down=retry_at is not None)
        self._writer.ask(Write(partial(self._put_off, jobs, error, retry_at), durable=False))

    def _put_off(self, jobs: list[Job], error: str, retry_at: float | None, db: Db) -> None:
        for job in jobs:
            failed = job.attempts + 1 >= self._settings.max_index_attempts
            due_at = (
                retry_at if failed else time.time() + _BACKOFF_SECONDS * 2 ** min(job.attempts, 8)
            )
            outbox.put_off(db, job, error, due_at, failed=failed)
