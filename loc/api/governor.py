"""The governor: one thread, and the budgets that its prompts are built within."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.api import history_tools
from library_of_context.api.calls import Call, awaitable, blocking
from library_of_context.api.history_tools import HistoryCall
from library_of_context.dialects import DIALECTS, NAMES, Dialect, binary
from library_of_context.model.budgets import Budgets
from library_of_context.model.counting import Counter
from library_of_context.model.errors import ClosedError, InputError, NotFoundError
from library_of_context.model.plain import Json, plain
from library_of_context.model.users import check_user
from library_of_context.model.values import (
    ContextEvent,
    Dropped,
    GovernedPrompt,
    Match,
    Page,
    Receipt,
    ThreadKey,
)

R = TypeVar("R")
When = datetime | str | None


def _event(receipt: Receipt) -> ContextEvent:
    return receipt.event


def _dialect(name: str) -> Dialect:
    if name not in NAMES:
        raise InputError(f"`dialect` must be one of {', '.join(NAMES)}.")
    return DIALECTS[name]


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

    def _call(self, kind: type[ops.Op[R]], **fields: Any) -> Call[R]:
        """An operation on this thread, with those of the governor's settings that it takes."""
        if self._closed:
            raise ClosedError("The governor is closed. Open another.")
        settings = {n: value for n, value in self._thread.items() if n in kind.__struct_fields__}
        op = ops.parse(kind, settings | fields)
        return Call(self._runtime, op, self._count, lambda reply: reply)

    @blocking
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
    ) -> Call[GovernedPrompt]:
        """Store the user's message, then build the whole model input."""
        return self._call(
            ops.Prepare,
            user_message=user_message,
            focus=focus,
            system_prompt=system_prompt,
            metadata=metadata,
            importance=importance,
            protected=protected,
            event_id=event_id,
            strict_freshness=strict_freshness,
            occurred_at=occurred_at,
        )

    @blocking
    def build_prompt(
        self, *, focus: str | None = None, system_prompt: str = "", strict_freshness: bool = False
    ) -> Call[GovernedPrompt]:
        """Build the model input from the thread as it stands."""
        return self._call(
            ops.Build, focus=focus, system_prompt=system_prompt, strict_freshness=strict_freshness
        )

    @blocking
    def govern(
        self,
        messages: Sequence[Any],
        *,
        dialect: str = "openai",
        system: Any = None,
        tools: Sequence[Any] | None = None,
        dropped: Dropped | None = None,
    ) -> Call[GovernedPrompt]:
        """Store what is new in a whole transcript, and return a request in the same dialect.

        `dropped` says why stored turns are missing from `messages`, where that cannot be told from
        them: "edited" turns are in no later prompt, and "trimmed" ones can be recalled.
        """
        form = _dialect(dialect)
        as_json, had_bytes = binary.without_bytes(messages, form)

        def in_the_callers_form(prompt: GovernedPrompt) -> GovernedPrompt:
            if not had_bytes:
                return prompt
            return replace(prompt, messages=binary.with_bytes(prompt.messages, form))

        return self._call(
            ops.Govern,
            messages=form.transcript(as_json),
            dialect=dialect,
            system=system,
            tools=tools,
            dropped=dropped,
        ).then(in_the_callers_form)

    @blocking
    def record_reply(
        self,
        prompt: GovernedPrompt,
        reply: Sequence[Any],
        *,
        dialect: str = "openai",
        usage: Any = None,
    ) -> Call[None]:
        """Store the model's messages and heed its usage, unless the thread has moved on since."""
        form = _dialect(dialect)
        return self._call(
            ops.Follow,
            messages=form.transcript(binary.without_bytes(reply, form)[0]),
            dialect=dialect,
            event_count=prompt.event_count,
            usage={"input_tokens": usage} if isinstance(usage, int) else usage,
        )

    @blocking
    def report_usage(self, usage: Any) -> Call[float]:
        """Correct later counts by the provider's usage for the last prompt.

        Returns the provider tokens now assumed for each token of ours.
        """
        return self._call(ops.ReportUsage, usage=usage)

    @blocking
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
    ) -> Call[ContextEvent]:
        """Store the model's reply."""
        return self._call(
            ops.Record,
            content=content,
            role=role,
            metadata=metadata,
            importance=importance,
            protected=protected,
            event_id=event_id,
            occurred_at=occurred_at,
        ).then(_event)

    @blocking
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
    ) -> Call[ContextEvent]:
        """Store any event, without building a prompt."""
        return self._call(
            ops.Record,
            role=role,
            content=content,
            metadata=metadata,
            importance=importance,
            protected=protected,
            event_id=event_id,
            occurred_at=occurred_at,
        ).then(_event)

    @blocking
    def protect(
        self,
        content: str,
        *,
        role: str = "developer",
        label: str | None = None,
        importance: float = 1.0,
        event_id: str | None = None,
    ) -> Call[ContextEvent]:
        """Store text that every prompt holds, whole, until it is released."""
        return self._call(
            ops.Protect,
            content=content,
            role=role,
            label=label,
            importance=importance,
            event_id=event_id,
        ).then(_event)

    @blocking
    def release(self, event_id: str) -> Call[bool]:
        """End an event's protection. True if the event exists."""
        return self._call(ops.Release, event_id=event_id)

    @blocking
    def search(self, subject: str, *, max_results: int = 8) -> Call[list[Match]]:
        """Find passages of this thread's past, best first."""
        return self._call(ops.Search, subject=subject, max_results=max_results)

    @blocking
    def read(self, event_id: str, *, offset: int = 0, max_chars: int = 8000) -> Call[Page]:
        """Read an event in full, a page at a time. KeyError for an unknown id."""
        return self._call(ops.Read, event_id=event_id, offset=offset, max_chars=max_chars)

    @blocking
    def events(self, *, limit: int = 50, before: int | None = None) -> Call[list[ContextEvent]]:
        """The newest page of the conversation, oldest first. `before` is a sequence."""
        return self._call(ops.ListEvents, limit=limit, before=before)

    @blocking
    def rewind(self, event_id: str) -> Call[int]:
        """Take that event and all after it out of every prompt. Returns how many left."""
        return self._call(ops.Rewind, event_id=event_id)

    @blocking
    def forget(self, event_id: str) -> Call[bool]:
        """Erase an event's text for good. True if the event exists."""
        return self._call(ops.Forget, event_id=event_id)

    @blocking
    def flush(self, *, timeout: float = 10.0) -> Call[bool]:
        """Wait for indexing. False if it did not catch up."""
        return self._call(ops.Flush, timeout_seconds=timeout)

    @blocking
    def retry_failed(self, event_id: str) -> Call[bool]:
        return self._call(ops.RetryFailed, event_id=event_id)

    @blocking
    def status(self) -> Call[Json]:
        return self._call(ops.Status)

    aprepare = awaitable(prepare)
    abuild_prompt = awaitable(build_prompt)
    areport_usage = awaitable(report_usage)
    agovern = awaitable(govern)
    arecord_reply = awaitable(record_reply)
    acommit = awaitable(commit)
    arecord = awaitable(record)
    aprotect = awaitable(protect)
    arelease = awaitable(release)
    asearch = awaitable(search)
    aread = awaitable(read)
    aevents = awaitable(events)
    arewind = awaitable(rewind)
    aforget = awaitable(forget)
    aflush = awaitable(flush)
    aretry_failed = awaitable(retry_failed)
    astatus = awaitable(status)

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
        if asked is None:
            return None
        try:
            return asked.result(self._call(asked.kind, **asked.fields).run())
        except (InputError, NotFoundError) as error:
            return asked.result(error)

    async def aanswer(self, call: Any, *, dialect: str = "openai") -> Any:
        asked = self._asked(call, dialect)
        if asked is None:
            return None
        try:
            return asked.result(await self._call(asked.kind, **asked.fields).arun())
        except (InputError, NotFoundError) as error:
            return asked.result(error)
