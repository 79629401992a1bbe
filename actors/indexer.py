"""Work off the outbox: texts to vectors, and finished ranges of a corpus to segments.

Any process's indexer may take any job. It leases the job, so that each text is embedded once, and
the jobs of a process that has died are taken over when their leases end.
"""

import secrets
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from cachetools import TTLCache

from library_of_context.actors.base import Actor, Mailbox, Message, new_future, settle, wait
from library_of_context.actors.embedding.calls import PROBE
from library_of_context.actors.embedding.client import Embeddings
from library_of_context.actors.scheduler import Tick, Until
from library_of_context.actors.sealing import seal
from library_of_context.actors.writer import Writes
from library_of_context.embedding.vectors import stored_by_text
from library_of_context.log import log
from library_of_context.model.corpus import CorpusKey
from library_of_context.model.errors import ClosedError, DeadlineError, EmbedderError, LibraryError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.recall.index import VERSION
from library_of_context.recall.passages import to_embed
from library_of_context.store import writes
from library_of_context.store.store import Store
from library_of_context.store.values import Job
from library_of_context.tokenizers import counter

_BATCH = 32  # jobs in one lease: few, so that other processes get a share of a backlog
_BATCH_CHARS = 2_000_000  # bounds the memory of one lease
# Lets a batch fill, as each takes two commits. A longer wait leaves a processor idle in a burst of
# turns, and more for the next `flush`.
_GATHER_SECONDS = 0.12
_LOADING_SECONDS = 0.02  # between looks at a model that is loading
_POLL_SECONDS = 1  # between looks for the jobs of processes that embed nothing
# So many built segments are remembered for so long, to notice a run of erasures that undoes them.
_SEALS_KEPT, _JUST_SECONDS = 1000, 10
_LEASE_SECONDS = 5  # a restart after a kill catches up within `flush`'s default timeout
_RENEW_SECONDS = 1  # between renewals, so that a lease survives a few that are late
_BACKOFF_SECONDS = 0.1  # before a failed job's second attempt; it then doubles
_MOST_DOUBLINGS = 8  # which is about 25 seconds
_OUTAGE_SECONDS = 30  # between attempts at a job that failed because the embedder was down


@dataclass(frozen=True)
class _Work(Message[None]):
    """There is something in the outbox. If someone is waiting for a corpus, it goes first.

    The reply comes just before the outbox is next read, so until then no one need say it again.
    """

    awaited: CorpusKey | None = None
    urgent: bool = False


class Indexer(Actor):
    def __init__(
        self,
        store: Store,
        writer: Writes,
        embeddings: Embeddings,
        scheduler: Mailbox,
        settings: RuntimeSettings,
    ) -> None:
        super().__init__()
        self._store, self._writer, self._embeddings = store, writer, embeddings
        self._scheduler = scheduler
        self._most_attempts = settings.max_index_attempts
        self._name = secrets.randbits(63)  # it must fit a signed 64-bit column
        self._awaited: list[CorpusKey] = []
        self._leased: tuple[Job, ...] = ()
        self._resumed = False
        self._next_look = self._resting_until = 0.0
        self._just_sealed: TTLCache[tuple[CorpusKey, int], bool]
        self._just_sealed = TTLCache(_SEALS_KEPT, _JUST_SECONDS)
        self._about_to_read: Future[None] = new_future()

    def handle(self, message: _Work) -> Future[None]:
        if message.awaited and message.awaited not in self._awaited:
            self._awaited.append(message.awaited)
        self.wake_in(0 if message.urgent else _GATHER_SECONDS)
        return self._about_to_read

    def reset(self) -> None:
        waiting, self._about_to_read = self._about_to_read, new_future()
        settle(waiting)

    def on_timer(self) -> None:
        try:
            self.wake_in(self._pass())
        except ClosedError:
            with suppress(LibraryError):
                self._renew(0)
            self.wake_in(_POLL_SECONDS)

    def _pass(self) -> float:
        """Work off one batch, and build one segment. Returns the seconds until the next pass."""
        if not self._resumed:
            self._writer.commit(writes.ResumeJobs(), durable=False)
            self._resumed = True
        self._embeddings.load()
        if self._embeddings.loading:
            return _LOADING_SECONDS
        self.reset()
        started = time.monotonic()
        due_in = self._store.next_job_in(with_model=bool(self._embeddings.model))
        self._leased = self._lease() if due_in == 0 else ()
        if self._leased:
            self._index(list(self._leased))
            if self._scheduler.depth:  # someone waits for indexing
                self._scheduler.send(Tick())
        has_more = len(self._leased) == _BATCH or bool(self._leased and self._awaited)
        if self._seal_if_due(has_more) or has_more:
            return 0
        if due_in is None:
            self._awaited.clear()
            return _POLL_SECONDS
        gathering = started + _GATHER_SECONDS - time.monotonic()  # jobs came during this batch too
        return min(_POLL_SECONDS, max(gathering, due_in))

    def _lease(self) -> tuple[Job, ...]:
        while True:
            corpus = self._awaited.pop(0) if self._awaited else None
            model = self._embeddings.model
            lease = writes.LeaseJobs(
                self._name,
                model.id if model else None,
                _LEASE_SECONDS,
                _BATCH,
                _BATCH_CHARS,
                corpus,
            )
            if (jobs := self._writer.commit(lease, durable=False)) is None:
                self._embeddings.displace()
                return ()
            if jobs and corpus:
                self._awaited.append(corpus)
            if jobs or not corpus:
                return tuple(jobs)

    def _renew(self, seconds: float) -> None:
        self._writer.commit(writes.RenewLeases(self._name, self._leased, seconds), durable=False)

    def _embed(self, texts: list[str]) -> list[bytes]:
        """The pool sets the deadline: it knows how long a call has really taken."""
        if not texts:
            return []
        reply = self._embeddings.backlog(texts)
        while True:
            try:
                return wait(reply, _RENEW_SECONDS)
            except DeadlineError:
                if not self._embeddings.mailbox.alive:
                    raise ClosedError("The embedder pool has stopped.") from None
                self._renew(_LEASE_SECONDS)

    def _index(self, jobs: list[Job]) -> None:
        if self._embeddings.absent:
            self._finish(jobs, None, [b""] * len(jobs))
            return
        texts = [to_embed(job.content, job.role) for job in jobs]
        try:
            made = self._embed([text for some in texts for text in some])
        except EmbedderError as error:
            self._failed(jobs, str(error))
            return
        model = self._embeddings.model
        self._finish(jobs, model.id if model else None, stored_by_text(made, map(len, texts)))

    def _finish(self, jobs: list[Job], model: int | None, vectors: list[bytes]) -> None:
        counts = [counter()(job.content) if job.uncounted else None for job in jobs]
        done = tuple(map(writes.Done, jobs, vectors, counts))
        self._writer.commit(writes.FinishJobs(model, done, time.time()), durable=False)

    def _failed(self, jobs: list[Job], error: str) -> None:
        """Tell an embedder that is down from one text that it fails on, and spare the others."""
        try:
            self._embed([PROBE])
        except EmbedderError:
            retry_in: float | None = _OUTAGE_SECONDS
        else:
            retry_in = None
            if len(jobs) > 1:
                for job in jobs:
                    self._renew(_LEASE_SECONDS)
                    self._index([job])
                return
        log().warning("indexing_failed", texts=len(jobs), embedder_down=retry_in is not None)
        for job in jobs:
            failed = job.attempts + 1 >= self._most_attempts
            backoff = _BACKOFF_SECONDS * 2 ** min(job.attempts, _MOST_DOUBLINGS)
            put_off = writes.PutOffJob(job, error, retry_in if failed else backoff, failed)
            self._writer.commit(put_off, durable=False)

    def _seal_if_due(self, has_more: bool) -> bool:
        """Finding a segment that is ready is slow in a long backlog, so it is then done seldom."""
        if time.monotonic() < max(self._next_look if has_more else 0, self._resting_until):
            return False
        if not (sealed := self._seal()):
            self._next_look = time.monotonic() + _POLL_SECONDS
        return sealed

    def _seal(self) -> bool:
        """Build one segment, if one is ready, with the vectors of the store's model."""
        if (place := self._store.unsealed(VERSION)) is None:
            return False
        if self._just_sealed.pop((place.corpus, place.first), False):
            # An erasure has destroyed it again, and more may follow, as when old chats are swept.
            self._resting_until = time.monotonic() + _POLL_SECONDS
            return False
        self._just_sealed[place.corpus, place.first] = True
        seal(self._store, self._writer, place)
        return True


class Indexing:
    """How the other actors reach the indexer."""

    def __init__(
        self,
        store: Store,
        writer: Writes,
        embeddings: Embeddings,
        scheduler: Mailbox,
        settings: RuntimeSettings,
        *,
        background: bool,
    ) -> None:
        """Without `background`, nothing is embedded until someone waits for it."""
        self._store, self._embeddings, self._scheduler = store, embeddings, scheduler
        self._background = background
        indexer = partial(Indexer.start, store, writer, embeddings, scheduler, settings)
        self.mailbox = Mailbox(indexer, settings.request_timeout_seconds)

    def nudge(self) -> None:
        """After a write that may have added jobs."""
        if self._background and not self.mailbox.depth:
            self.mailbox.send(_Work())

    def keep_alive(self) -> None:
        if self._background and not self.mailbox.alive:
            with suppress(ClosedError):
                self.mailbox.send(_Work())

    def caught_up(
        self, corpus: CorpusKey | None, seconds: float, shelves: Sequence[CorpusKey] = ()
    ) -> Future[bool]:
        """Whether the model loaded and a corpus, or everything, was indexed in time.

        It waits for the `shelves` too, but a book that cannot be embedded does not make it False.
        """

        def outlook() -> bool | None:
            if self._embeddings.loading or (backlog := self._store.backlog(corpus)).working:
                return None
            if any(self._store.backlog(shelf).working for shelf in shelves):
                return None
            return None if not corpus and self._store.unsealed(VERSION) else not backlog.failed

        self._embeddings.load()
        shelves = [shelf for shelf in shelves if self._store.backlog(shelf).working]
        for awaited in corpus, *shelves:
            self.mailbox.send(_Work(awaited, urgent=True))
        return self._scheduler.send(Until(outlook, seconds))
