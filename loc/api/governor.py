"""The governor: one thread, and the budgets that its prompts are built within."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.api import history_tools
from library_of_context.api.awaiting import blocking, perform
from library_of_context.api.history_tools import HistoryCall
from library_of_context.dialects import DIALECTS, NAMES, Dialect, binary
from library_of_context.dialects.refusals import Mend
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
    ThreadKey,
)

R = TypeVar("R")
When = datetime | str | None
Content = str | Sequence[Mapping[str, Any]]  # text, or Chat Completions parts such as an image


def _dialect(name: str) -> Dialect:
    if name not in NAMES:
        raise InputError(f"`dialect` must be one of {', '.join(NAMES)}.")
    return DIALECTS[name]


class LibraryContextGovernor:
    """From `LibraryOfContext.open_context_governor`. Closing it leaves the library open.

    Each call has an awaitable form whose name starts with `a`, such as `aprepare`.
    """

    def __init__(
        self, runtime: Runtime, tokenizer: str | Callable[[str], int] | None, **thread: Any
    ) -> None:
        runtime.check_open()
        self._runtime, self._closed = runtime, False
        self._asked: str | None = None  # the message that `commit` will answer
        self._count = Counter("custom", tokenizer) if callable(tokenizer) else None
        self._thread = {
            **thread,
            "tokenizer": None if self._count else tokenizer,
            "remember": False,
        }
        opened = ops.parse(ops.Status, self._thread)
        self._thread["team_ids"] = opened.team_ids
        self._budgets = opened.budgets.over(Budgets())
        self._budgets.require_for(opened.model)
        self._key = ThreadKey(opened.collection or runtime.namespace, opened.session_id)
        self._name = runtime, self._key  # the same for every governor of this thread
        if opened.user_id is not None and (stored := runtime.thread(self._key)):
            check_user(stored.user_id, opened.user_id)
        if opened.private and runtime.thread(self._key):
            runtime.call(opened)  # a thread that exists becomes private now, not at its next turn

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True

    async def _call(self, kind: type[ops.Op[R]], **fields: Any) -> R:
        """An operation on this thread, with those of the governor's settings that it takes."""
        if self._closed:
            raise ClosedError("The governor is closed. Open another.")
        settings = {n: value for n, value in self._thread.items() if n in kind.__struct_fields__}
        return await perform(self._runtime, ops.parse(kind, settings | fields), self._count)

    async def aprepare(
        self,
        user_message: Content,
        *,
        name: str | None = None,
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
        prompt = await self._call(
            ops.Prepare,
            user_message=user_message,
            name=name,
            focus=focus,
            system_prompt=system_prompt,
            metadata=metadata,
            importance=importance,
            protected=protected,
            event_id=event_id,
            strict_freshness=strict_freshness,
            occurred_at=occurred_at,
        )
        self._asked = event_id or prompt.recent_event_ids[-1]
        return prompt

    prepare = blocking(aprepare)

    async def abuild_prompt(
        self, *, focus: str | None = None, system_prompt: str = "", strict_freshness: bool = False
    ) -> GovernedPrompt:
        """Build the model input from the thread as it stands."""
        return await self._call(
            ops.Build, focus=focus, system_prompt=system_prompt, strict_freshness=strict_freshness
        )

    build_prompt = blocking(abuild_prompt)

    async def agovern(
        self,
        messages: Sequence[Any],
        *,
        dialect: str = "openai",
        system: Any = None,
        tools: Sequence[Any] | None = None,
        dropped: Dropped | None = None,
        model: str | None = None,
        mend: Mend | None = None,
    ) -> GovernedPrompt:
        """Store what is new in a whole transcript, and return a request in the same dialect.

        `dropped` says why stored turns are missing from `messages`, where that cannot be told from
        them: "edited" turns are in no later prompt, and "trimmed" ones can be recalled. `model`
        names the model of this request, for a governor that was opened with none. `mend` says what
        the provider refused in the last one: its "reasoning", or its "layout".
        """
        form = _dialect(dialect)
        as_json, had_bytes = binary.without_bytes(messages, form)
        prompt = await self._call(
            ops.Govern,
            messages=form.transcript(as_json),
            dialect=dialect,
            system=system,
            tools=tools,
            dropped=dropped,
            model=self._thread.get("model") or model,
            mend=mend,
        )
        if had_bytes:
            return replace(prompt, messages=binary.with_bytes(prompt.messages, form))
        return prompt

    govern = blocking(agovern)

    async def arecord_reply(
        self,
        prompt: GovernedPrompt,
        reply: Sequence[Any],
        *,
        dialect: str = "openai",
        usage: Any = None,
    ) -> None:
        """Store the model's messages and heed its usage, unless the thread has moved on since."""
        form = _dialect(dialect)
        return await self._call(
            ops.Follow,
            messages=form.transcript(binary.without_bytes(reply, form)[0]),
            dialect=dialect,
            event_count=prompt.event_count,
            usage={"input_tokens": usage} if isinstance(usage, int) else usage,
        )

    record_reply = blocking(arecord_reply)

    async def areport_usage(self, usage: Any) -> float:
        """Price the last prompt by the provider's usage, and correct later counts by it.

        Returns the provider tokens now assumed for each token of ours.
        """
        return await self._call(ops.ReportUsage, usage=usage)

    report_usage = blocking(areport_usage)

    async def acommit(
        self,
        content: Content,
        *,
        role: str = "assistant",
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        importance: float | None = None,
        protected: bool | None = None,
        event_id: str | None = None,
        occurred_at: When = None,
        reply_to: str | None = None,
    ) -> ContextEvent:
        """Store the model's reply to the message `reply_to`, by default this governor's last.

        NotFoundError if that message has been erased meanwhile.
        """
        receipt = await self._call(
            ops.Record,
            content=content,
            role=role,
            name=name,
            metadata=metadata,
            importance=importance,
            protected=protected,
            event_id=event_id,
            occurred_at=occurred_at,
            reply_to=reply_to,
            last_asked=self._asked if role == "assistant" else None,
        )
        self._asked = None
        return receipt.event

    commit = blocking(acommit)

    async def arecord(
        self,
        role: str,
        content: Content,
        *,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        importance: float | None = None,
        protected: bool | None = None,
        event_id: str | None = None,
        occurred_at: When = None,
    ) -> ContextEvent:
        """Store any event, without building a prompt."""
        receipt = await self._call(
            ops.Record,
            role=role,
            content=content,
            name=name,
            metadata=metadata,
            importance=importance,
            protected=protected,
            event_id=event_id,
            occurred_at=occurred_at,
        )
        if role in ("user", "assistant"):
            self._asked = None
        return receipt.event

    record = blocking(arecord)

    async def aprotect(
        self,
        content: str,
        *,
        role: str = "developer",
        label: str | None = None,
        importance: float = 1.0,
        event_id: str | None = None,
    ) -> ContextEvent:
        """Store text that every prompt holds, whole, until it is released."""
        receipt = await self._call(
            ops.Protect,
            content=content,
            role=role,
            label=label,
            importance=importance,
            event_id=event_id,
        )
        return receipt.event

    protect = blocking(aprotect)

    async def arelease(self, event_id: str) -> bool:
        """End an event's protection. True if the event exists."""
        return await self._call(ops.Release, event_id=event_id)

    release = blocking(arelease)

    async def asearch(self, subject: str, *, max_results: int = 8) -> list[Match]:
        """Find passages of this thread's past, best first."""
        return await self._call(ops.Search, subject=subject, max_results=max_results)

    search = blocking(asearch)

    async def aread(
        self, event_id: str, *, offset: int = 0, max_chars: int = 8000, pattern: str | None = None
    ) -> Page:
        """Read an event in full, a page at a time. KeyError for an unknown id.

        With a `pattern`, read only the whole lines or records that match that regular expression.
        """
        return await self._call(
            ops.Read, event_id=event_id, offset=offset, max_chars=max_chars, pattern=pattern
        )

    read = blocking(aread)

    async def aevents(self, *, limit: int = 50, before: int | None = None) -> list[ContextEvent]:
        """The newest page of the conversation, oldest first. `before` is a sequence."""
        return await self._call(ops.ListEvents, limit=limit, before=before)

    events = blocking(aevents)

    async def arewind(self, event_id: str) -> int:
        """Take that event and all after it out of every prompt. Returns how many left."""
        self._asked = None
        return await self._call(ops.Rewind, event_id=event_id)

    rewind = blocking(arewind)

    async def aforget(self, event_id: str) -> bool:
        """Erase an event's text for good. True if the event exists."""
        self._asked = None
        return await self._call(ops.Forget, event_id=event_id)

    forget = blocking(aforget)

    async def aflush(self, *, timeout: float = 10.0) -> bool:
        """Wait for indexing. False if it did not catch up."""
        return await self._call(ops.Flush, timeout_seconds=timeout)

    flush = blocking(aflush)

    async def aretry_failed(self, event_id: str) -> bool:
        return await self._call(ops.RetryFailed, event_id=event_id)

    retry_failed = blocking(aretry_failed)

    async def astatus(self) -> Json:
        return await self._call(ops.Status)

    status = blocking(astatus)

    def history_tools(self, dialect: str = "openai") -> list[Any]:
        """Definitions of `search_history` and `read_history`, to add to the model's tools.

        A user's thread also has `forget`, and `remember` unless it is private.
        """
        form, private = _dialect(dialect), bool(self._thread.get("private"))
        more = (
            history_tools.definitions_for_a_user(form, private=private) if self._has_user() else []
        )
        return [*history_tools.definitions(form), *more]

    def _has_user(self) -> bool:
        return self._thread.get("user_id") is not None

    def _history_call(self, call: Any, dialect: str) -> HistoryCall | None:
        """On a thread with no user, a tool named `remember` or `forget` is the caller's own."""
        model = self._thread.get("model") or ""
        asked = history_tools.read_call(_dialect(dialect), plain(call), self._budgets.total, model)
        needs_a_user = asked and asked.kind in (ops.KeepNote, ops.Hide)
        return None if needs_a_user and not self._has_user() else asked

    async def aanswer(self, call: Any, *, dialect: str = "openai") -> Any:
        """The result to append for a call of a history tool, or None for any other tool.

        A call that the model got wrong is answered with what was wrong.
        """
        asked = self._history_call(call, dialect)
        if asked is None:
            return None
        try:
            return asked.result(await self._call(asked.kind, **asked.fields))
        except (InputError, NotFoundError) as error:
            return asked.result(error)

    answer = blocking(aanswer)
