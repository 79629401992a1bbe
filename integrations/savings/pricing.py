"""What each call of a conversation cost, and what it would have cost with us.

Our request is priced as `run --shadow` prices it, from the usage of the whole one. To that come the
things that a recording lacks: our tools' definitions, the brief, recalled text, and reading a file
again.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from library_of_context.actors.session.meter import NO_CACHE_AFTER
from library_of_context.actors.session.project_brief import MOST_TOKENS as BRIEF_TOKENS
from library_of_context.billing.baseline import charge_for, usage_like
from library_of_context.billing.catalogue import Model, find_model
from library_of_context.billing.charges import Charge
from library_of_context.billing.economy import Economy
from library_of_context.billing.refreshing import (
    LEAD_SECONDS,
    refresh_usage,
    worthwhile_refreshes,
    write_price,
)
from library_of_context.dialects import DIALECTS
from library_of_context.dialects.caching import LONG_LIFE_SECONDS, SHORT_LIFE_SECONDS
from library_of_context.dialects.families import CLAUDE_4, family_named
from library_of_context.dialects.usage import Usage
from library_of_context.inspection.spending import split
from library_of_context.integrations.savings.conversations import Call, Conversation
from library_of_context.integrations.savings.paging import OurRequest, Paging, Thread
from library_of_context.protocols.mcp.tools import HISTORY
from library_of_context.tokenizers import counter

REREAD_TOKENS, _CALL_TOKENS = 2000, 100  # for a file of the usual size, and the call that reads it
RECALLED_TOKENS = 400  # for a turn; the mean in real coding sessions is a little lower
_ADAPTIVE_THINKING = re.compile(r"4[.-]6")  # Claude's earlier models have only manual thinking


class Bill(NamedTuple):
    """US dollars, by what they paid for."""

    fixed: float = 0.0  # system text and tools, read from the cache
    history: float = 0.0  # read from the cache
    new: float = 0.0
    paused: float = 0.0  # paid again, because the cache had expired
    missed: float = 0.0  # paid again for another reason, such as a cut
    output: float = 0.0
    rereads: float = 0.0
    refreshes: float = 0.0

    @property
    def total(self) -> float:
        return sum(self)


class Bills(NamedTuple):
    without: Bill
    with_us: Bill
    kept_warm: Bill  # with us, and with `--keep-warm`


class _Step(NamedTuple):
    call: Call
    model: Model
    life: int  # seconds for which the cache keeps it
    pause: float  # seconds until the next call; infinite for the last

    @property
    def is_before_a_pause(self) -> bool:
        """A cache whose life is not known may have lasted only as long as Claude's."""
        return self.pause > (self.life if self.life <= LONG_LIFE_SECONDS else SHORT_LIFE_SECONDS)


def _steps(calls: list[Call]) -> Iterator[_Step]:
    is_long_lived = False
    for call, next_at in zip(calls, [*(call.at for call in calls[1:]), math.inf], strict=True):
        if (model := find_model(call.model)) is None:
            raise ValueError("only calls to known models can be priced")
        if call.usage.written or call.usage.written_1h:
            is_long_lived = call.usage.written_1h > call.usage.written
        life = LONG_LIFE_SECONDS if is_long_lived else model.cache_seconds
        yield _Step(call, model, life, next_at - call.at)


@cache
def _our_tools() -> int:
    """The tokens of the history tools that `run` offers to the model."""
    dialect, count = DIALECTS["anthropic"], counter()
    tools = [dialect.tool(tool.name, tool.description, tool.schema) for tool in HISTORY.tools]
    return count.tools(tools) + count(HISTORY.instructions)


class _Pricing:
    def __init__(self, conversation: Conversation, thread: Thread) -> None:
        self._conversation, self._thread = conversation, thread
        self._steps = list(_steps(conversation.calls))
        self._thinks = any(
            block.get("type") == "thinking"
            for message in conversation.messages
            if conversation.dialect == "anthropic"
            for block in message["content"]
        )

    def _bill(self, step: _Step, usage: Usage, size_before: int, before: _Step | None) -> Bill:
        read, new, again, output = split(usage, step.model.cost(usage, step.call.at), size_before)
        fixed = read and read * min(1, self._thread.fixed * self._thread.rate / usage.read)
        paused, missed = (again, 0.0) if before and before.is_before_a_pause else (0.0, again)
        return Bill(fixed, read - fixed, new, paused, missed, output)

    def without(self) -> Iterator[Bill]:
        for before, step in zip([None, *self._steps], self._steps, strict=False):
            yield self._bill(
                step, step.call.usage, before.call.usage.input if before else 0, before
            )

    def _refreshes(self, step: _Step, usage: Usage, minutes: int) -> int:
        """How many the proxy would send in the pause after this call."""
        call, life = step.call, step.life
        is_older = family_named(call.model) is CLAUDE_4
        is_manual = self._thinks and is_older and not _ADAPTIVE_THINKING.search(step.model.name)
        is_done = self._conversation.is_subagent and call.ends_turn
        if self._conversation.dialect != "anthropic" or is_manual or is_done:
            return 0
        every, prices = life - LEAD_SECONDS, step.model.prices(call.at, usage.input)
        allowed = math.ceil((60 * minutes - life) / every)
        return int(
            max(0, min(allowed, step.pause / every, worthwhile_refreshes(usage, prices, life)))
        )

    def with_us(
        self, paging: Paging, minutes: int, progress: Callable[[], object]
    ) -> Iterator[Bill]:
        """`minutes` are those of `--keep-warm`."""
        charges: list[Charge] = []
        before, sent, recalled, refreshes = None, Usage(), 0, 0
        for step in self._steps:
            call, model = step.call, step.model
            whole, has_expired = call.usage, False
            if before and before.pause > before.life:
                has_expired = before.pause > before.life + refreshes * (before.life - LEAD_SECONDS)
                if not has_expired and _extends(before.call, call):
                    held = refresh_usage(before.call.usage).read
                    whole = usage_like(whole, whole.input, max(whole.read, held))
            is_cached = before and before.call.model == call.model and _has_cache(charges)
            prices = model.prices(call.at, sent.input)
            write = write_price(prices, step.life)
            is_cold = has_expired or not is_cached or prices.read >= write
            ours = paging(
                call, model, Economy(prices.read, write, is_cold, paging.credit), step.life
            )

            usage, size_before = whole, sent.input
            if ours:
                charges = [charge_for(ours.turn, whole, charges)]
                recalled = 0 if ours.turn.is_cut else recalled
                newly = RECALLED_TOKENS if ours.recalls else 0
                usage = self._with_additions(charges[0].with_us.usage, recalled, newly)
                recalled += newly
            bill = self._bill(step, usage, size_before, before)
            refreshes = self._refreshes(step, usage, minutes)
            yield bill._replace(
                rereads=_reread(step, usage, ours),
                refreshes=refreshes and refreshes * model.cost(refresh_usage(usage), call.at).total,
            )
            before, sent = step, usage
            progress()

    def _with_additions(self, usage: Usage, recalled_before: int, recalled: int) -> Usage:
        """With our tools, the brief on earlier sessions, and what was recalled since the cut."""
        always = _our_tools() + (0 if self._conversation.is_subagent else BRIEF_TOKENS)
        old, new = (round(self._thread.rate * n) for n in (always + recalled_before, recalled))
        return usage_like(usage, usage.input + old + new, usage.read + (old if usage.read else 0))


def _extends(before: Call, after: Call) -> bool:
    return before.branch is after.branch and before.model == after.model


def _has_cache(charges: list[Charge]) -> bool:
    return not charges or charges[0].uncached_turns < NO_CACHE_AFTER


def _reread(step: _Step, usage: Usage, ours: OurRequest | None) -> float:
    if not (ours and ours.lost_an_edit):
        return 0.0
    again = usage_like(
        usage._replace(output=_CALL_TOKENS), usage.input + REREAD_TOKENS, usage.input
    )
    return step.model.cost(again, step.call.at).total


def price(
    conversation: Conversation, budget: int | None, minutes: int, progress: Callable[[], object]
) -> list[Bills]:
    """For each call, all of which must be to known models. `progress` is called once for each."""
    thread = Thread(conversation)
    pricing, paging = _Pricing(conversation, thread), Paging(thread, budget)
    with_us = list(pricing.with_us(paging, 0, progress))
    kept_warm = list(pricing.with_us(Paging(thread, budget, like=paging), minutes, int))
    return list(map(Bills, pricing.without(), with_us, kept_warm))
