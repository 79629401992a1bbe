"""The governor: one thread, and the budgets that its prompts are built within."""

import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from msgspec.structs import replace

from library_of_context.actors.runtime import Runtime
from library_of_context.calls import arguments
from library_of_context.core import history_tools, ops
from library_of_context.core.budgets import Budgets
from library_of_context.core.counting import Counter
from library_of_context.core.dialects import DIALECTS, NAMES, Dialect, binary
from library_of_context.core.errors import ClosedError, InputError, NotFoundError
from library_of_context.core.history_tools import HistoryCall
from library_of_context.core.plain import Json, plain
from library_of_context.core.users import check_user
from library_of_context.core.values import (
    ContextEvent,
    Dropped,
    GovernedPrompt,
    Match,
    Page,
    Receipt,
    ThreadKey,
)

P = ParamSpec("P")
R = TypeVar("R")
When = datetime | str | None
Method = Callable[Concatenate["LibraryContextGovernor", P], R]


def _awaitable(method: Method[P, R]) -> Method[P, Coroutine[Any, Any, R]]:
    """The same method, run on a stand-in for `self` whose `_call` can be awaited."""

    @functools.wraps(method)
    async def awaitable(self: "LibraryContextGovernor", /, *args: P.args, **kwargs: P.kwargs) -> R:
        stand_in = cast("LibraryContextGovernor", _Awaiting(self))
        return await cast(Awaitable[R], method(stand_in, *args, **kwargs))

    return awaitable


class _Awaiting:
    def __init__(self, governor: "LibraryContextGovernor") -> None:
        self._call = governor._acall


def _unwrapped(reply: Any) -> Any:
    return reply.event if isinstance(reply, Receipt) else reply


def _dialect(name: str) -> Dialect:
    if name not in NAMES:
        raise InputError(f"`dialect` must be one of {', '.join(NAMES)}.")
    return DIALECTS[name]


def _governing(
    messages: Any, name: str, system: Any, tools: Any
) -> tuple[Json, Callable[[GovernedPrompt], GovernedPrompt]]:
    """The fields of `Govern` as JSON, and what puts its reply in the caller's own form."""
    dialect = _dialect(name)
    messages, wants_bytes = binary.without_bytes(messages, dialect)

    def finished(prompt: GovernedPrompt) -> GovernedPrompt:
        if not wants_bytes:
            return prompt
        return replace(prompt, messages=binary.with_bytes(prompt.messages, dialect))

    fields = {"messages": dialect.transcript(messages), "system": system, "tools": tools}
    return {**fields, "dialect": name}, finished


class LibraryContextGovernor:
    """From `LibraryOfContext.open_context_governor`. Closing it leaves the library open.

    Each call has an awaitable form whose name starts with `a`, such as `aprepare`.
    """

    def __init__(
        self, runtime: Runtime, tokenizer: str | Callable[[str], int], **thread: Any
    ) -> None:
        runtime.check_open()
        self._runtime, self._closed = runtime, False
        self._count = Counter("custom", tokenizer) if callable(tokenizer) else None
        self._thread = {
            **thread,
            "tokenizer": None if self._count else tokenizer,
            "remember": False,
        }
        opened = ops.parse(ops.Status, self._thread)
        self._thread["team_ids"] = opened.team_ids
        self._budgets = opened.budgets.over(Budgets())
        self._key = ThreadKey(opened.collection or runtime.namespace, opened.session_id)
        self._name = runtime, self._key  # the same for every governor of this thread
        if opened.user_id is not None:
            check_user(runtime.user_of(self._key), opened.user_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True

    def _op(self, kind: type[ops.Op[Any]], fields: Mapping[str, Any]) -> ops.Op[Any]:
        if self._closed:
            raise ClosedError("The governor is closed. Open another.")
        return ops.parse(kind, {**self._thread, **fields})

    def _call(self, kind: type[ops.Op[Any]], **fields: Any) -> Any:
        return _unwrapped(self._runtime.call(self._op(kind, fields), self._count))

    async def _acall(self, kind: type[ops.Op[Any]], **fields: Any) -> Any:
        return _unwrapped(await self._runtime.acall(self._op(kind, fields), self._count))

    def prepare(
        self,
        user_message: str,
        *,
        focus: str | None = None,
        system_prompt: str = "",
        metadata: Mapping[str, Any] | None = None,
        importance: float = 0.5,
        protected: bool = False,
        event_id: str | None = None,
        strict_freshness: bool = False,
        occurred_at: When = None,
    ) -> GovernedPrompt:
        """Store the user's message, then build the whole model input."""
        return cast(GovernedPrompt, self._call(ops.Prepare, **arguments(locals())))

    def build_prompt(
        self, *, focus: str | None = None, system_prompt: str = "", strict_freshness: bool = False
    ) -> GovernedPrompt:
        """Build the model input from the thread as it stands."""
        return cast(GovernedPrompt, self._call(ops.Build, **arguments(locals())))

    def govern(
        self,
        messages: Sequence[Any],
        *,
        dialect: str = "openai",
        system: Any = None,
        tools: Sequence[Any] | None = None,
        dropped: Dropped | None = None,
    ) -> GovernedPrompt:
        """Store what is new in a whole transcript, and return a request in the same dialect.

        `dropped` says why stored turns are missing from `messages`, where that cannot be told from
        them: "edited" turns are in no later prompt, and "trimmed" ones can be recalled.
        """
        fields, finished = _governing(messages, dialect, system, tools)
        return finished(self._call(ops.Govern, **fields, dropped=dropped))

    async def agovern(
        self,
        messages: Sequence[Any],
        *,
        dialect: str = "openai",
        system: Any = None,
        tools: Sequence[Any] | None = None,
        dropped: Dropped | None = None,
    ) -> GovernedPrompt:
        fields, finished = _governing(messages, dialect, system, tools)
        return finished(await self._acall(ops.Govern, **fields, dropped=dropped))

    def record_reply(
        self,
        prompt: GovernedPrompt,
        reply: Sequence[Any],
        *,
        dialect: str = "openai",
        usage: Any = None,
    ) -> None:
        """Store the model's messages and heed its usage, unless the thread has moved on since."""
        self._runtime.call(self._following(prompt, reply, dialect, usage), self._count)

    async def arecord_reply(
        self,
        prompt: GovernedPrompt,
        reply: Sequence[Any],
        *,
        dialect: str = "openai",
        usage: Any = None,
    ) -> None:
        await self._runtime.acall(self._following(prompt, reply, dialect, usage), self._count)

    def _following(self, prompt: GovernedPrompt, reply: Any, name: str, usage: Any) -> ops.Follow:
        thread = self._op(ops.Status, {})
        dialect = _dialect(name)
        fields = {
            "collection": thread.collection,
            "session_id": self._thread["session_id"],
            "messages": dialect.transcript(binary.without_bytes(reply, dialect)[0]),
            "dialect": name,
            "event_count": prompt.event_count,
            "usage": {"input_tokens": usage} if isinstance(usage, int) else usage,
        }
        return ops.parse(ops.Follow, fields)

    def report_usage(self, usage: Any) -> float:
        """Correct later counts by the provider's usage for the last prompt.

        Returns the provider tokens now assumed for each token of ours.
        """
        return cast(float, self._call(ops.ReportUsage, usage=usage))

    def commit(
        self,
        content: str,
        *,
        role: str = "assistant",
        metadata: Mapping[str, Any] | None = None,
        importance: float | None = None,
        protected: bool | None = None,
        event_id: str | None = None,
        occurred_at: When = None,
    ) -> ContextEvent:
        """Store the model's reply."""
        return cast(ContextEvent, self._call(ops.Record, **arguments(locals())))

    def record(
        self,
        role: str,
        content: str,
        *,
        metadata: Mapping[str, Any] | None = None,
        importance: float | None = None,
        protected: bool | None = None,
        event_id: str | None = None,
        occurred_at: When = None,
    ) -> ContextEvent:
        """Store any event, without building a prompt."""
        return cast(ContextEvent, self._call(ops.Record, **arguments(locals())))

    def protect(
        self,
        content: str,
        *,
        role: str = "developer",
        label: str | None = None,
        importance: float = 1.0,
        event_id: str | None = None,
    ) -> ContextEvent:
        """Store text that every prompt holds, whole, until it is released."""
        return cast(ContextEvent, self._call(ops.Protect, **arguments(locals())))

    def release(self, event_id: str) -> bool:
        """End an event's protection. True if the event exists."""
        return cast(bool, self._call(ops.Release, event_id=event_id))

    def search(self, subject: str, *, max_results: int = 8) -> list[Match]:
        """Find passages of this thread's past, best first."""
        return cast("list[Match]", self._call(ops.Search, **arguments(locals())))

    def read(self, event_id: str, *, offset: int = 0, max_chars: int = 8000) -> Page:
        """Read an event in full, a page at a time. KeyError for an unknown id."""
        return cast(Page, self._call(ops.Read, **arguments(locals())))

    def events(self, *, limit: int = 50, before: int | None = None) -> list[ContextEvent]:
        """The newest page of the conversation, oldest first. `before` is a sequence."""
        return cast("list[ContextEvent]", self._call(ops.ListEvents, limit=limit, before=before))

    def rewind(self, event_id: str) -> int:
        """Take that event and all after it out of every prompt. Returns how many left."""
        return cast(int, self._call(ops.Rewind, event_id=event_id))

    def forget(self, event_id: str) -> bool:
        """Erase an event's text for good. True if the event exists."""
        return cast(bool, self._call(ops.Forget, event_id=event_id))

    def flush(self, *, timeout: float = 10.0) -> bool:
        """Wait for indexing. False if it did not catch up."""
        return cast(bool, self._call(ops.Flush, timeout_seconds=timeout))

    def retry_failed(self, event_id: str) -> bool:
        return cast(bool, self._call(ops.RetryFailed, event_id=event_id))

    def status(self) -> Json:
        return cast(Json, self._call(ops.Status))

    aprepare = _awaitable(prepare)
    abuild_prompt = _awaitable(build_prompt)
    areport_usage = _awaitable(report_usage)
    acommit = _awaitable(commit)
    arecord = _awaitable(record)
    aprotect = _awaitable(protect)
    arelease = _awaitable(release)
    asearch = _awaitable(search)
    aread = _awaitable(read)
    aevents = _awaitable(events)
    arewind = _awaitable(rewind)
    aforget = _awaitable(forget)
    aflush = _awaitable(flush)
    aretry_failed = _awaitable(retry_failed)
    astatus = _awaitable(status)

    def history_tools(self, dialect: str = "openai") -> list[Any]:
        """Definitions of `search_history` and `read_history`, to add to the model's tools.

        A user's thread also has `remember`.
        """
        return history_tools.definitions(_dialect(dialect), for_a_user=self._has_user())

    def _has_user(self) -> bool:
        return bool(self._thread.get("user_id") or self._runtime.user_of(self._key))

    def _asked(self, call: Any, dialect: str) -> HistoryCall | None:
        """On a thread with no user, a tool named `remember` is the caller's own."""
        asked = history_tools.read_call(_dialect(dialect), plain(call), self._budgets.total)
        return None if asked and asked.kind is ops.KeepNote and not self._has_user() else asked

    def answer(self, call: Any, *, dialect: str = "openai") -> Any:
        """The result to append for a call of a history tool, or None for any other tool.

        A call that the model got wrong is answered with what was wrong.
        """
        asked = self._asked(call, dialect)
        try:
            return asked and asked.result(self._call(asked.kind, **asked.fields))
        except (InputError, NotFoundError) as error:
            return asked and asked.result(error)

    async def aanswer(self, call: Any, *, dialect: str = "openai") -> Any:
        asked = self._asked(call, dialect)
        try:
            return asked and asked.result(await self._acall(asked.kind, **asked.fields))
        except (InputError, NotFoundError) as error:
            return asked and asked.result(error)
