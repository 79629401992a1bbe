"""Learn from a provider that refuses a request as too long.

Either we counted too few tokens, or the budget is larger than the model's window. The first is
corrected as reported usage is. For the second, the thread keeps a lower budget for that model
while the daemon runs.
"""

from cachetools import LRUCache
from msgspec.structs import replace

from library_of_context import ops
from library_of_context.actors.runtime import Runtime
from library_of_context.dialects.exchange import Overflow
from library_of_context.model.limits import MIN_TOKEN_BUDGET
from library_of_context.model.values import GovernedPrompt

_OF_WINDOW = 0.9  # the reply needs room in it too
_OF_REFUSED = 0.75  # when the provider gives no numbers
_REMEMBERED = 4096  # threads; one that is dropped pays for one more refusal


class Windows:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._budgets: LRUCache[tuple[str | None, str, str], int] = LRUCache(_REMEMBERED)

    def narrowed(self, op: ops.Govern, model: str) -> ops.Govern:
        budget = self._budgets.get((op.collection, op.session_id, model))
        return replace(op, token_budget=min(budget, op.token_budget or budget)) if budget else op

    def forget(self, op: ops.Govern, model: str) -> None:
        self._budgets.pop((op.collection, op.session_id, model), None)

    async def learn(
        self, op: ops.Govern, model: str, refused: GovernedPrompt, overflow: Overflow
    ) -> None:
        size = float(refused.token_count)
        if overflow.tokens:
            thread = {"collection": op.collection, "session_id": op.session_id, "remember": False}
            report = ops.parse(ops.ReportUsage, {**thread, "usage": overflow.tokens})
            size = (size - refused.account["tokens"]["margin"]) * await self._runtime.acall(report)
        share = _OF_REFUSED
        if 0 < overflow.limit < overflow.tokens:
            share = _OF_WINDOW * overflow.limit / overflow.tokens
        budget = max(MIN_TOKEN_BUDGET, int(share * size))
        self._budgets[op.collection, op.session_id, model] = budget
