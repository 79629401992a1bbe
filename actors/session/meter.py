"""Store what each of a thread's requests cost, from the usage that its provider reported."""

import time
from typing import Any, Literal

from library_of_context.actors.writer import Writes
from library_of_context.billing.baseline import Turn, charge_for
from library_of_context.billing.charges import Charge, charge_beside
from library_of_context.dialects.usage import billed_usage
from library_of_context.model.values import ThreadKey
from library_of_context.paging.records import Request
from library_of_context.store.store import Store
from library_of_context.store.writes import RecordCharge


def turn_of(request: Request) -> Turn:
    counted = request.token_count - request.tokens["margin"]
    return Turn(
        request.at,
        request.model,
        sent=counted,
        history=request.history_count,
        is_changed=bool(request.layout.checksums),
        is_cut=request.cut is not None,
        cache_seconds=request.cache_seconds,
    )


class Meter:
    """A report that gives only the size of a request cannot be priced, and is passed over."""

    def __init__(self, store: Store, writer: Writes, key: ThreadKey) -> None:
        self._store, self._writer, self._key = store, writer, key

    def charge_turn(self, request: Request, reported: Any) -> None:
        """A request is charged once, however often its usage is reported."""
        if (usage := billed_usage(reported)) is None:
            return
        turn, before = turn_of(request), self._store.charges_since_last_turn(self._key)
        if not any((one.at, one.history) == (turn.at, turn.history) for one in before):
            self._keep(charge_for(turn, usage, before))

    def charge_beside(
        self, reported: Any, model: str | None, purpose: Literal["other", "refresh"]
    ) -> None:
        if usage := billed_usage(reported):
            self._keep(charge_beside(usage, model, time.time(), purpose))

    def _keep(self, charge: Charge) -> None:
        self._writer.commit(RecordCharge(self._key, charge), durable=False)
