"""A thread's money: what each of its requests cost, and what that means for the next cut."""

import time
from typing import Any

from library_of_context.actors.session.history import History
from library_of_context.actors.writer import Writes
from library_of_context.billing.baseline import Turn, charge_for
from library_of_context.billing.catalogue import find_model
from library_of_context.billing.charges import Beside, Charge, charge_beside
from library_of_context.billing.economy import Economy
from library_of_context.billing.refreshing import write_price
from library_of_context.dialects.caching import LONG_LIFE_SECONDS
from library_of_context.dialects.usage import billed_usage, input_tokens
from library_of_context.paging.records import Request
from library_of_context.store.store import Store
from library_of_context.store.writes import RecordCharge
from library_of_context.telemetry.recording import record_charge

NO_CACHE_AFTER = 3  # turns in a row with no sign of one; an automatic cache misses now and then
_MOST_EARLY = 16  # charges that wait for a thread's first event; a host makes one or two


def turn_of(request: Request) -> Turn:
    return Turn(
        request.at,
        request.model,
        sent=request.counted,
        history=request.history_count,
        is_changed=bool(request.layout.checksums),
        is_cut=request.cut is not None,
        cache_seconds=request.cache_seconds,
        fixed=request.tokens["system"] + request.tokens["tools"],
        is_shadow=request.shadow,
    )


def credit_after(economy: Economy, request: Request, last: Request | None) -> float:
    turn = turn_of(request)
    whole = min(turn.history, request.budget) if turn.is_changed else turn.sent
    new = min(whole, max(0, turn.history - (last.history_count if last else 0)))
    rewritten = max(0, turn.sent - turn.fixed - new) if turn.is_cut else 0
    dropped = max(0, whole - turn.sent)
    return economy.credit_after(whole=whole, new=new, dropped=dropped, rewritten=rewritten)


class Meter:
    """A report that gives only the size of a request cannot be priced, and is passed over."""

    def __init__(self, store: Store, writer: Writes, history: History) -> None:
        self._store, self._writer, self._history = store, writer, history
        self._early: list[Charge] = []

    def economy(self, model: str | None, life: int, last: Request | None) -> Economy | None:
        """For a request that follows `last`, and asks to be cached for `life` seconds."""
        if (known := find_model(model)) is None:
            return None
        now = time.time()
        prices = known.prices(now, last.token_count if last else 0)
        write = write_price(prices, life)
        is_cold = prices.read >= write or not self._is_cached(last, model, now)
        return Economy(prices.read, write, is_cold, last.credit if last else 0.0)

    def _is_cached(self, last: Request | None, model: str | None, now: float) -> bool:
        if last is None or last.model != model:
            return False
        charges = self._store.charges_since_last_turn(self._history.key)
        if charges and charges[0].model == model and charges[0].uncached_turns >= NO_CACHE_AFTER:
            return False
        used = max([last.at, *(charge.at for charge in charges if charge.purpose == "refresh")])
        # A marker for the whole request is not among its messages, but the usage shows its life.
        is_long_lived = charges and charges[0].paid.usage.written_1h > charges[0].paid.usage.written
        return now - used <= (LONG_LIFE_SECONDS if is_long_lived else last.cache_seconds)

    def charge_turn(self, request: Request, reported: Any) -> None:
        """A request is charged once, however often its usage is reported."""
        if (usage := billed_usage(reported)) is None:
            return
        turn, before = turn_of(request), self._store.charges_since_last_turn(self._history.key)
        if any((charge.at, charge.paid.usage) == (turn.at, usage) for charge in before):
            return
        if input_tokens(reported) == usage.input:
            self._keep(charge_for(turn, usage, before))
        else:  # the provider's own tools read more than we sent, so nothing can be inferred
            self._keep(charge_beside(usage, turn.model, turn.at, "other"))

    def charge_beside(self, reported: Any, model: str | None, purpose: Beside) -> None:
        if usage := billed_usage(reported):
            self._keep(charge_beside(usage, model, time.time(), purpose))

    def _keep(self, charge: Charge) -> None:
        """A host may ask for a title before its first turn, when there is no thread to charge."""
        record_charge(charge)
        self._early = [*self._early[-_MOST_EARLY:], charge]
        while self._early and self._history.headers:
            self._writer.commit(RecordCharge(self._history.key, self._early.pop(0)), durable=False)
