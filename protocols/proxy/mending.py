"""Learn from a provider's refusal, so that the thread's next request is accepted.

With too many tokens, either we counted too few or the budget is larger than the model's window. The
first is corrected as reported usage is. For the second, and for too many bytes, the thread keeps a
lower limit for that model while the daemon runs. Any other refusal is mended once, in the next
layout, which later requests then extend.
"""

from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.refusals import Mend, Overflow, Refusal
from library_of_context.model.errors import BudgetError
from library_of_context.model.limits import MIN_TOKEN_BUDGET
from library_of_context.model.values import GovernedPrompt

_OF_WINDOW = 0.9  # the reply needs room in it too
_OF_REFUSED = 0.75  # when the provider gives no numbers; the cut then goes far below this
_REMEMBERED = 4096  # threads; one that is dropped pays for one more refusal


class _Learned(NamedTuple):
    budget: int | None = None
    media_bytes: int | None = None
    mend: Mend | None = None


def _key(op: ops.Govern) -> tuple[str | None, ...]:
    return op.collection, op.session_id, op.model


def _media_bytes(op: ops.Govern, prompt: GovernedPrompt) -> int:
    dialect = DIALECTS[op.dialect]
    parts = ((message, part) for message in prompt.messages for part in dialect.read(message)[1])
    return sum(
        dialect.media_bytes(message, part) for message, part in parts if part.kind == "media"
    )


class Mender:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._learned: LRUCache[tuple[str | None, ...], _Learned] = LRUCache(_REMEMBERED)

    async def prompt(self, op: ops.Govern) -> GovernedPrompt:
        """Govern, with what has been learned of this thread and model."""
        if learned := self._learned.get(_key(op)):
            self._learned[_key(op)] = learned._replace(mend=None)
            budget = min(filter(None, (learned.budget, op.token_budget)), default=None)
            op = replace(
                op, token_budget=budget, media_bytes=learned.media_bytes, mend=learned.mend
            )
        try:
            return await self._runtime.acall(op)
        except BudgetError:  # a budget that we lowered must not stop the thread for good
            self._learned.pop(_key(op), None)
            raise

    async def learn(self, op: ops.Govern, refused: GovernedPrompt, size: int, why: Refusal) -> None:
        """`size` is that of the refused body, in bytes."""
        learned = self._learned.get(_key(op), _Learned())
        if isinstance(why, Overflow):
            learned = learned._replace(budget=await self._budget(op, refused, why))
        elif why != "bytes":
            learned = learned._replace(mend=why)
        elif 2 * (in_files := _media_bytes(op, refused)) > size:
            learned = learned._replace(media_bytes=int(_OF_REFUSED * in_files))
        else:
            learned = learned._replace(budget=await self._budget(op, refused, Overflow(0, 0)))
        self._learned[_key(op)] = learned

    async def _budget(self, op: ops.Govern, refused: GovernedPrompt, overflow: Overflow) -> int:
        size, (tokens, limit) = float(refused.token_count), overflow
        if tokens:
            thread = {name: getattr(op, name) for name in ("collection", "session_id", "user_id")}
            report = ops.parse(ops.ReportUsage, {**thread, "usage": tokens, "remember": False})
            size = (size - refused.account["tokens"]["margin"]) * await self._runtime.acall(report)
        budget = _OF_REFUSED * size
        if 0 < limit < tokens:
            budget = _OF_WINDOW * limit * min(1, size / tokens)
        elif limit:
            budget = min(budget, _OF_WINDOW * limit)
        return max(MIN_TOKEN_BUDGET, int(budget))
