"""The hardened actor that all others extend, and the mailbox that supervises one.

Messages are sent with `tell` and carry a standard future, which threads can wait on with a
deadline and asyncio can await. No exception ever reaches pykka, which would stop the actor for
good or, for a BaseException, stop every actor in the process.
"""

import queue
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import pykka

from library_of_context import forking
from library_of_context.log import log_defect
from library_of_context.model.errors import BusyError, ClosedError, DeadlineError, LibraryError
from library_of_context.ops import Op

R = TypeVar("R", covariant=True)
T = TypeVar("T")
_EXIT_SECONDS = 10  # a model loads from disk in less; a hung call is not worth more
_OUR_FAULT = 500  # an error with this HTTP status or more may have spoilt an actor's state
_WITH_OVERHEAD = 4 / 3  # the allocator keeps about a third more around what an actor holds

# Set when this process could start no thread, or had no memory, until idle actors have made room.
shortage = threading.Event()


class Message(Generic[R]):
    """A message between actors whose reply is an `R`."""


@dataclass(frozen=True, slots=True)
class Letter:
    message: Any
    reply: Future[Any]


def new_future() -> Future[Any]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()  # so that a caller who gives up cannot cancel it
    return future


def settle(future: Future[T], result: T | None = None, error: BaseException | None = None) -> None:
    """The first answer stands."""
    with suppress(InvalidStateError):
        future.set_exception(error) if error else future.set_result(result)  # type: ignore[arg-type]


def late(seconds: float) -> DeadlineError:
    return DeadlineError(
        f"No answer came in {seconds:g} seconds. The call may still complete, so retry it with "
        "the same id."
    )


def wait(future: Future[T], seconds: float) -> T:
    if future.done():
        return future.result()
    try:
        with forking.working.paused():
            future.exception(seconds)
    except TimeoutError:
        raise late(seconds) from None
    return future.result()


def as_busy(error: BaseException) -> BusyError | None:
    """If the system had no thread or memory to give, which is no defect and may pass."""
    no_thread = type(error) is RuntimeError and str(error) == "can't start new thread"
    if not (no_thread or isinstance(error, MemoryError)):
        return None
    shortage.set()
    return BusyError(
        "The process is at its limit of threads or memory. Try again, or raise that limit."
    )


def unhandled(op: Op[Any]) -> LibraryError:
    """For the end of an actor's `match`."""
    return LibraryError(f"No actor has a `case` for the operation {type(op).__name__}.")


def failure(error: BaseException, actor: str) -> Exception:
    """The error that a caller should see."""
    if isinstance(error, LibraryError):
        return error
    if busy := as_busy(error):
        return busy
    log_defect("actor_failed", error, actor=actor)
    wrapped = LibraryError(f"The {actor} actor failed with {type(error).__name__}. Try again.")
    wrapped.__cause__ = error
    return wrapped


class _Inbox(queue.SimpleQueue[Any]):
    """Runs the actor's timer while it waits for mail."""

    def __init__(self, actor: "Actor") -> None:
        super().__init__()
        self.actor: Actor | None = actor
        self.due: float | None = None

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        while block and self.actor and self.due is not None:
            if (left := self.due - time.monotonic()) <= 0:
                self.due = None
                self.actor.ring()
                if not self.empty():
                    break
            else:
                with suppress(queue.Empty):
                    return super().get(timeout=left)
        return super().get(block, timeout)


class Actor(pykka.ThreadingActor):
    use_daemon_thread = True  # other threads would hang the interpreter before it could close us
    actor_inbox: _Inbox

    def __init__(self) -> None:
        super().__init__()
        self.actor_inbox = self.actor_ref.actor_inbox = _Inbox(self)
        self.thread: Future[threading.Thread] = new_future()
        self.starter = threading.get_ident()
        self.cached_bytes = 0

    def on_start(self) -> None:
        (thread := threading.current_thread()).name = f"library-of-context-{type(self).__name__}"
        self.thread.set_result(thread)

    def handle(self, message: Any) -> Any:
        """The reply, or a future of it."""
        raise NotImplementedError

    def on_timer(self) -> None:
        """Called once the time set by `wake_in` has come."""

    def reset(self) -> None:
        """Drop state that a failure may have spoilt. The store has all of it."""

    def wake_in(self, seconds: float) -> None:
        due = time.monotonic() + seconds
        self.actor_inbox.due = min(due, self.actor_inbox.due or due)

    def cancel_timer(self) -> None:
        self.actor_inbox.due = None

    def on_receive(self, message: Letter) -> None:
        with forking.working:
            self.receive(message)

    def receive(self, letter: Letter) -> None:
        reply = letter.reply
        try:
            result = self.handle(letter.message)
        except BaseException as error:
            if not isinstance(error, LibraryError) or error.status >= _OUR_FAULT:
                self.reset()
            settle(reply, error=failure(error, type(self).__name__))
        else:
            if isinstance(result, Future):
                result.add_done_callback(lambda done: settle(reply, *_outcome(done)))
            else:
                settle(reply, result)

    def on_stop(self) -> None:
        self.actor_inbox.actor = None  # the cycle would keep this actor's memory until a collection
        with forking.working:
            self.reset()
        while not self.actor_inbox.empty():
            if isinstance(letter := self.actor_inbox.get().message, Letter):
                settle(letter.reply, error=BusyError("An actor is restarting. Try again."))

    def ring(self) -> None:
        try:
            with forking.working:
                self.on_timer()
        except BaseException as error:
            failure(error, type(self).__name__)
            self.wake_in(1)


@dataclass(frozen=True)
class Task(Message[T], Generic[T]):
    run: Callable[[], T]


class Worker(Actor):
    """An actor with no state, for work that must not block its caller's thread."""

    def handle(self, message: Task[Any]) -> Any:
        return message.run()


def _outcome(done: Future[Any]) -> tuple[Any, BaseException | None]:
    error = done.exception()
    return None if error else done.result(), error


Start = Callable[[], "pykka.ActorRef[Any]"]  # an actor class's `start`, with its arguments


def _unregister_unstarted() -> None:
    """pykka registers an actor before it starts its thread, and keeps it if that fails."""
    for ref in pykka.ActorRegistry.get_by_class(Actor):
        actor = ref.actor_inbox.actor if isinstance(ref.actor_inbox, _Inbox) else None
        if actor and actor.starter == threading.get_ident() and not actor.thread.done():
            pykka.ActorRegistry.unregister(ref)


def _started(start: Start) -> Actor:
    try:
        inbox = start().actor_inbox
    except (RuntimeError, MemoryError) as error:
        _unregister_unstarted()
        raise as_busy(error) or error from None
    assert isinstance(inbox, _Inbox) and inbox.actor
    actor = inbox.actor
    actor.thread.result()
    return actor


class Mailbox:
    """An actor's lasting address. It starts the actor when needed, and again if it has died."""

    def __init__(self, start: Start, timeout: float) -> None:
        self._start, self._timeout = start, timeout
        self._lock = threading.RLock()
        self._actor: Actor | None = None
        self._waiting: set[Future[Any]] = set()
        self._closed = False
        self.last_used = time.monotonic()

    @property
    def depth(self) -> int:
        return sum(not reply.done() for reply in list(self._waiting))

    @property
    def alive(self) -> bool:
        return self._actor is not None and self._actor.actor_ref.is_alive()

    @property
    def running(self) -> bool:
        return bool(self._actor and self._actor.thread.result().is_alive())

    @property
    def cached_bytes(self) -> int:
        return int(self._actor.cached_bytes * _WITH_OVERHEAD) if self._actor else 0

    def start(self) -> Actor:
        with self._lock:
            if self._closed:
                raise ClosedError("The library is closed. Open it again.")
            if self._actor is None or not self.alive:
                self._actor = _started(self._start)
            return self._actor

    def _tell(self, letter: Letter) -> None:
        try:
            self.start().actor_ref.tell(letter)
        except pykka.ActorDeadError:
            raise BusyError("An actor is restarting. Try again.") from None

    def send(self, message: Message[T] | Op[T]) -> Future[T]:
        reply = new_future()
        with self._lock:  # sending and stopping under one lock: no letter lands behind the stop
            self._tell(Letter(message, reply))
            self._waiting.add(reply)
            self.last_used = time.monotonic()
        reply.add_done_callback(self._waiting.discard)
        return reply

    def ask(self, message: Message[T]) -> T:
        return wait(self.send(message), self._timeout)

    def ask_interruptibly(self, message: Message[T], seconds: float) -> T:
        """For the main thread, in which a KeyboardInterrupt may come between any two lines.

        A future's lock can be left held by that, so this never touches one that an actor has.
        """
        answers = queue.SimpleQueue[tuple[Any, BaseException | None]]()
        (reply := new_future()).add_done_callback(lambda done: answers.put(_outcome(done)))
        with self._lock:
            self._tell(Letter(message, reply))
        try:
            result, error = answers.get(timeout=seconds)
        except queue.Empty:
            raise late(seconds) from None
        if error:
            raise error
        return cast("T", result)

    def stop(self) -> None:
        """Refuse new messages. The actor ends after those that are waiting."""
        with self._lock:
            if self._actor and not self._closed:
                self._actor.actor_ref.stop(block=False)
            self._closed = True

    def join(self, seconds: float) -> None:
        if self._actor:
            (thread := self._actor.thread.result()).join(max(0, seconds))
            if thread.is_alive():
                # A thread that is in native code when the interpreter ends aborts the process.
                weakref.finalize(thread, thread.join, _EXIT_SECONDS)
        self.fail_waiting(ClosedError("The library closed before it could answer."))

    def fail_waiting(self, error: LibraryError) -> None:
        for reply in list(self._waiting):
            settle(reply, error=error)
