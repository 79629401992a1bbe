"""A text agent whose every model call is governed."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from library_of_context.core import ops
from library_of_context.core.errors import InputError
from library_of_context.core.values import GovernedPrompt, check_id
from library_of_context.governor import LibraryContextGovernor


def _text(reply: object) -> str:
    if not isinstance(reply, str):
        raise TypeError(f"`call_model` must give text, and gave {type(reply).__name__}.")
    return reply


def _whole(reply: object) -> str:
    if not (text := _text(reply)).strip():
        raise InputError("`call_model` gave a blank reply. The turn can be tried again.")
    return text


def _ids(turn_id: str | None) -> tuple[str | None, str | None]:
    if turn_id is None:
        return None, None
    check_id("turn_id", turn_id)
    check_id("turn_id with its suffix", f"{turn_id}:assistant")
    return f"{turn_id}:user", f"{turn_id}:assistant"


class GovernedTextAgent:
    """`call_model(messages)` gives the reply: whole for `turn`, and in pieces for `stream`.

    If it fails, the user's message stays stored and the turn can be tried again under its id.
    A finished turn that is tried again gives its stored reply without a model call.
    """

    def __init__(
        self,
        context: LibraryContextGovernor,
        call_model: Callable[[list[Any]], Any],
        *,
        system_prompt: str = "",
    ) -> None:
        self.context, self.call_model, self.system_prompt = context, call_model, system_prompt
        self.last_prompt: GovernedPrompt | None = None

    def _begin(
        self, message: str, turn_id: str | None, **options: Any
    ) -> tuple[list[Any], str | None]:
        """The messages to send, and the reply if the turn is finished already."""
        asked, answered = _ids(turn_id)
        done = answered and self.context._call(ops.FindEvent, event_id=answered)
        self.last_prompt = self.context.prepare(
            message, event_id=asked, system_prompt=self.system_prompt, **options
        )
        return self.last_prompt.messages, done.content if done else None

    async def _abegin(
        self, message: str, turn_id: str | None, **options: Any
    ) -> tuple[list[Any], str | None]:
        asked, answered = _ids(turn_id)
        done = answered and await self.context._acall(ops.FindEvent, event_id=answered)
        self.last_prompt = await self.context.aprepare(
            message, event_id=asked, system_prompt=self.system_prompt, **options
        )
        return self.last_prompt.messages, done.content if done else None

    def turn(
        self,
        user_message: str,
        *,
        turn_id: str | None = None,
        focus: str | None = None,
        protected: bool = False,
        strict_freshness: bool = False,
    ) -> str:
        messages, reply = self._begin(
            user_message,
            turn_id,
            focus=focus,
            protected=protected,
            strict_freshness=strict_freshness,
        )
        if reply is None:
            self.context.commit(
                reply := _whole(self.call_model(messages)), event_id=_ids(turn_id)[1]
            )
        return reply

    async def aturn(self, user_message: str, *, turn_id: str | None = None, **options: Any) -> str:
        """As `turn`. A `call_model` that is not a coroutine function runs in another thread."""
        import asyncio

        messages, reply = await self._abegin(user_message, turn_id, **options)
        if reply is None:
            direct = inspect.iscoroutinefunction(self.call_model)
            given = (
                self.call_model(messages)
                if direct
                else await asyncio.to_thread(self.call_model, messages)
            )
            reply = _whole(await given if inspect.isawaitable(given) else given)
            await self.context.acommit(reply, event_id=_ids(turn_id)[1])
        return reply

    def stream(
        self, user_message: str, *, turn_id: str | None = None, **options: Any
    ) -> Iterator[str]:
        """As `turn`, piece by piece. If the stream breaks or is closed, what came is stored
        with `metadata["interrupted"]`, and the turn is left unfinished.
        """
        messages, reply = self._begin(user_message, turn_id, **options)
        if reply is not None:
            yield reply
            return
        pieces: list[str] = []
        try:
            for piece in self.call_model(messages):
                pieces.append(_text(piece))
                yield piece
        except BaseException:
            if (partial := "".join(pieces)).strip():
                self.context.commit(partial, metadata={"interrupted": True})
            raise
        self.context.commit(_whole("".join(pieces)), event_id=_ids(turn_id)[1])

    async def astream(
        self, user_message: str, *, turn_id: str | None = None, **options: Any
    ) -> AsyncIterator[str]:
        """As `stream`, for a `call_model` that gives an async iterator."""
        messages, reply = await self._abegin(user_message, turn_id, **options)
        if reply is not None:
            yield reply
            return
        pieces: list[str] = []
        try:
            given = self.call_model(messages)
            async for piece in await given if inspect.isawaitable(given) else given:
                pieces.append(_text(piece))
                yield piece
        except BaseException:
            if (partial := "".join(pieces)).strip():
                await self.context.acommit(partial, metadata={"interrupted": True})
            raise
        await self.context.acommit(_whole("".join(pieces)), event_id=_ids(turn_id)[1])
