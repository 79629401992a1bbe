"""How the other actors reach the embedder pool.

The pool publishes an immutable `PoolState` after each message, so the properties here need no lock
and never wait for it. `query` starts an embedding, and its caller waits for the `Pending` once it
needs the vector. If there is no model, or it is late, the search uses words alone.
"""

import time
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import pykka

from library_of_context.actors.base import Mailbox, Message, wait
from library_of_context.actors.embedding import calls
from library_of_context.actors.embedding.calls import Model
from library_of_context.actors.embedding.pool import (
    Displace,
    EmbedderPool,
    EmbedQuery,
    EmbedStored,
    Load,
    PoolState,
    TakeOver,
)
from library_of_context.actors.writer import Writes
from library_of_context.embedding.cache import VectorCache
from library_of_context.embedding.embedders import DEFAULT, Choice, EmbedderSpec, named
from library_of_context.model.errors import EmbedderError, InputError, LibraryError
from library_of_context.model.limits import RuntimeSettings
from library_of_context.model.plain import Json
from library_of_context.store.store import Store

_LOAD_GRACE_SECONDS = 6  # a model on disk is worth waiting for; a download is not


class Pending(NamedTuple):
    """Vectors that a search is waiting for."""

    reply: Future[list[bytes]]
    deadline: float

    @property
    def is_ready(self) -> bool:
        return self.reply.done() and not self.reply.exception()

    def result(self) -> list[bytes] | None:
        """None if they failed or are late. The search then uses words alone."""
        try:
            return wait(self.reply, max(0, self.deadline - time.monotonic()))
        except LibraryError:
            return None


class Embeddings:
    def __init__(
        self,
        choice: Choice,
        cache: VectorCache,
        store: Store,
        writes: Writes,
        settings: RuntimeSettings,
    ) -> None:
        self.cache, self._choice, self._store, self._settings = cache, choice, store, settings
        self._state = PoolState()  # only the pool replaces it
        self._grace_ends: float | None = None

        def pool() -> "pykka.ActorRef[EmbedderPool]":
            wiring = settings, self._publish, self._send
            return EmbedderPool.start(choice, cache, store, writes, *wiring)

        self.mailbox = Mailbox(pool, settings.embed_timeout_seconds)

    def _publish(self, state: PoolState) -> None:
        self._state = state

    def _send(self, message: Message[None]) -> Future[None]:
        return self.mailbox.send(message)

    @property
    def model(self) -> Model | None:
        return self._state.model

    @property
    def error(self) -> str | None:
        return self._state.error

    @property
    def waiting(self) -> int:
        return self._state.waiting

    @property
    def loading(self) -> bool:
        """Whether the model is worth waiting for. One that has failed before is not."""
        state = self._state
        return self._grace_ends is not None and not state.model and not state.error

    @property
    def absent(self) -> bool:
        """There is no model, or it cannot be loaded: texts are indexed by their words alone."""
        return not self._state.is_loaded and not self.loading

    def load(self) -> Future[None] | None:
        if self._choice == "none" or self.model:
            return None
        self._grace_ends = self._grace_ends or time.monotonic() + _LOAD_GRACE_SECONDS
        return self._send(Load())

    def displace(self) -> None:
        self.mailbox.ask(Displace())

    def take_over(self) -> None:
        """Make this process's embedder the database's. Every text is then queued for it."""
        if not isinstance(self._choice, EmbedderSpec):
            raise InputError("Name the new embedder, with `embedder=` or `--embedder`.")
        if loading := self.load():  # an attempt that is under way would not take over
            loading.result()
        self._send(TakeOver()).result()
        if not self.model:
            raise EmbedderError(self.error)

    def _stalled(self) -> bool:
        model, since = self.model, self._state.busy_since
        seconds = time.monotonic() - since if model and since else 0
        return seconds > self._settings.query_timeout_seconds

    def await_model(self) -> None:
        if (loading := self.load()) and self.loading:
            with suppress(LibraryError):
                wait(loading, max(0, (self._grace_ends or 0) - time.monotonic()))

    def query(self, texts: list[str], *, deadline: float | None = None) -> Pending | None:
        """Start embedding for a waiting caller. None if the model is absent or stalled."""
        if self.model is None or self._stalled():
            return None
        deadline = deadline or time.monotonic() + self._settings.query_timeout_seconds
        return Pending(self.mailbox.send(EmbedQuery((*texts,), deadline)), deadline)

    def reads(self, text: str) -> bool:
        source = self._state.source
        return bool(text.strip()) and source is not None and source.reads(text)

    def backlog(self, texts: list[str]) -> Future[list[bytes]]:
        """For the indexer. The reply may be an EmbedderError."""
        return self.mailbox.send(EmbedStored((*texts,)))

    def _described(self) -> tuple[str, int | None]:
        """The embedder's name and dimensions, whether or not it has loaded."""
        if isinstance(self._choice, EmbedderSpec):
            return self._choice.name, self._choice.dimensions
        if self._choice == "none":
            return "none", None
        current = calls.current_model(self._store)
        spec = named(name := current.name if current else DEFAULT)
        return name, spec.dimensions if spec else None

    def status(self) -> Json:
        known, (name, dimensions) = self._state, self._described()
        state = "ready" if known.model else "not loaded"
        if self._choice == "none":
            state = "off"
        elif self._stalled():
            state = "stalled"
        elif known.error:
            state = "failing" if known.is_loaded else "unavailable"
        elif self.loading:
            state = "loading"
        return {
            "name": name,
            "dimensions": known.model.dimensions if known.model else dimensions,
            "state": state,
            "search": "words and vectors" if state == "ready" else "words only",
            "error": known.error,
        }
