"""A text agent whose every model call is governed.

A turn has three steps: look for a stored reply and build the prompt (`_begin`), call the model, and
store its reply (`_finish`). A second call for the same turn waits for the first
(`turns_in_progress.py`), whose stored reply it then finds.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from typing import Any, NamedTuple

from library_of_context import ops
from library_of_context.api.awaiting import blocking
from library_of_context.api.governor import Content, LibraryContextGovernor
from library_of_context.api.turns_in_progress import alone, alone_async
from library_of_context.dialects.plain import words_in
from library_of_context.model.errors import InputError, NotFoundError, OtherUserError
from library_of_context.model.values import GovernedPrompt

_INTERRUPTED = {"interrupted": True}


def _text(reply: object) -> str:
    if not isinstance(reply, str):
        raise TypeError(f"`call_model` must give text, and gave {type(reply).__name__}.")
    return reply


def _whole(reply: object) -> str:
    if not (text := _text(reply)).strip():
        raise InputError("`call_model` gave a blank reply. The turn can be tried again.")
    return text


class _Ask(NamedTuple):
    turn_id: str | None
    message: Content | None  # None to regenerate
    options: dict[str, Any]


class _Begun(NamedTuple):
    messages: list[Any]
    question_id: str
    reply: str | None = None  # if the turn is finished already
    reply_id: str | None = None


class GovernedTextAgent:
    """`call_model(messages)` gives the reply: whole for `turn`, and in pieces for `stream`.

    If it fails, the user's message stays stored and the turn can be tried again under its id.
    A finished turn that is tried again gives its stored reply without a model call, and so does
    one that is submitted twice at once.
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

    def turn(
        self,
        user_message: Content,
        *,
        turn_id: str | None = None,
        name: str | None = None,
        focus: str | None = None,
        protected: bool = False,
        strict_freshness: bool = False,
    ) -> str:
        options = {"focus": focus, "protected": protected, "strict_freshness": strict_freshness}
        return self._run(_Ask(turn_id, user_message, options | {"name": name}))

    async def aturn(
        self, user_message: Content, *, turn_id: str | None = None, **options: Any
    ) -> str:
        """As `turn`. A `call_model` that is not a coroutine function runs in another thread."""
        return await self._arun(_Ask(turn_id, user_message, options))

    def stream(
        self, user_message: Content, *, turn_id: str | None = None, **options: Any
    ) -> Iterator[str]:
        """As `turn`, piece by piece. If the stream breaks or is closed, what came is stored
        with `metadata["interrupted"]`, and the turn is left unfinished.
        """
        return self._stream(_Ask(turn_id, user_message, options))

    def astream(
        self, user_message: Content, *, turn_id: str | None = None, **options: Any
    ) -> AsyncIterator[str]:
        """As `stream`, for a `call_model` that gives an async iterator."""
        return self._astream(_Ask(turn_id, user_message, options))

    def regenerate(self, turn_id: str) -> str:
        """Rewind to that turn's reply, and ask the model again."""
        return self._run(_Ask(turn_id, None, {}))

    async def aregenerate(self, turn_id: str) -> str:
        return await self._arun(_Ask(turn_id, None, {}))

    def stream_regenerate(self, turn_id: str) -> Iterator[str]:
        return self._stream(_Ask(turn_id, None, {}))

    def astream_regenerate(self, turn_id: str) -> AsyncIterator[str]:
        return self._astream(_Ask(turn_id, None, {}))

    def _name(self, ask: _Ask) -> Hashable:
        return object() if ask.turn_id is None else (self.context._name, ask.turn_id)

    async def _abegin(self, ask: _Ask, waited: bool) -> _Begun:
        """After a wait, the reply that the other call has stored is the one to give."""
        call, fields = self.context._call, {"system_prompt": self.system_prompt, **ask.options}
        turn: ops.Turn | tuple[()] = ()
        if ask.turn_id is not None or ask.message is None:
            again = ask.message is None and not waited
            turn = await call(ops.FindTurn, turn_id=ask.turn_id, again=again)
        event_id = ask.turn_id and f"{ask.turn_id}:user"
        if ask.message is None:
            prompt = await call(ops.Rebuild, question_id=event_id, **fields)
        else:
            prompt = await call(ops.Prepare, user_message=ask.message, event_id=event_id, **fields)
        self.last_prompt = prompt
        return _Begun(prompt.messages, event_id or prompt.recent_event_ids[-1], *turn)

    _begin = blocking(_abegin)

    async def _astore(self, begun: _Begun, content: str, **fields: Any) -> str:
        """If another attempt has answered the same turn meanwhile, its reply stands."""
        fields |= {"reply_to": begun.question_id, "reply_id": begun.reply_id}
        try:
            receipt = await self.context._call(ops.RecordReply, content=content, **fields)
        except (NotFoundError, OtherUserError):  # the question was erased, so nothing is stored
            return content
        return words_in(receipt.event.content) or content

    async def _afinish(self, begun: _Begun, reply: object) -> str:
        return await self._astore(begun, _whole(reply), event_id=begun.reply_id)

    _finish = blocking(_afinish)

    async def _abreak_off(self, begun: _Begun, pieces: list[str]) -> None:
        if (partial := "".join(pieces)).strip():
            await self._astore(begun, partial, metadata=_INTERRUPTED)

    _break_off = blocking(_abreak_off)

    def _run(self, ask: _Ask) -> str:
        with alone(self._name(ask)) as attempt:
            begun = self._begin(ask, attempt.waited)
            return begun.reply or self._finish(begun, self.call_model(begun.messages))

    async def _arun(self, ask: _Ask) -> str:
        async with alone_async(self._name(ask)) as attempt:
            begun = await self._abegin(ask, attempt.waited)
            if begun.reply:
                return begun.reply
            if inspect.iscoroutinefunction(self.call_model):
                given = self.call_model(begun.messages)
            else:
                given = await asyncio.to_thread(self.call_model, begun.messages)
            reply = await given if inspect.isawaitable(given) else given
            return await self._afinish(begun, reply)

    def _stream(self, ask: _Ask) -> Iterator[str]:
        with alone(self._name(ask)) as attempt:
            begun, pieces = self._begin(ask, attempt.waited), []
            if not begun.reply:
                try:
                    for piece in self.call_model(begun.messages):
                        pieces.append(_text(piece))
                        with attempt.paused():
                            yield piece
                except BaseException:
                    self._break_off(begun, pieces)
                    raise
                self._finish(begun, "".join(pieces))
        if begun.reply:
            yield begun.reply

    async def _astream(self, ask: _Ask) -> AsyncIterator[str]:
        async with alone_async(self._name(ask)) as attempt:
            begun, pieces = await self._abegin(ask, attempt.waited), []
            if not begun.reply:
                try:
                    given = self.call_model(begun.messages)
                    async for piece in await given if inspect.isawaitable(given) else given:
                        pieces.append(_text(piece))
                        with attempt.paused():
                            yield piece
                except BaseException:
                    await self._abreak_off(begun, pieces)
                    raise
                await self._afinish(begun, "".join(pieces))
        if begun.reply:
            yield begun.reply
