"""Gather what each kept request of a thread held, and why.

Between cuts a request is the last one with more at its end. So only the last request of such a
run is rebuilt, and the others are beginnings of it. The time then grows with the thread, and not
with the sum of its requests. System text is rebuilt apart, as it may hold the time of day.
"""

import gc
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain, pairwise, takewhile

from library_of_context.billing.catalogue import find_model
from library_of_context.billing.charges import summed
from library_of_context.inspection import elsewhere
from library_of_context.inspection.bill import Billing, Likeness, has_expired
from library_of_context.inspection.forms import Forms, newest_event, why_missed
from library_of_context.inspection.largest import largest
from library_of_context.inspection.replay import Replay
from library_of_context.inspection.sources import Sources
from library_of_context.inspection.values import Pool, Report, Sent, ShownMessage
from library_of_context.model.budgets import Budgets
from library_of_context.model.refs import Ref, SourceKind
from library_of_context.model.thread_state import Ranges, ranges, shared_start
from library_of_context.model.values import ThreadKey
from library_of_context.paging.items import starts_group
from library_of_context.paging.records import Request, decode_request
from library_of_context.store.store import Store

CACHE_READ, CACHE_WRITE = 0.1, 1.25  # multiples of the plain input price
_OBJECTS_A_COLLECTION = 100_000  # Python's own setting is 2,000 at most


def _cost(tokens: int, cached: float) -> int:
    cached = min(cached, tokens)
    return round(CACHE_READ * cached + CACHE_WRITE * (tokens - cached))


def _keeps_cache(record: Request, before: Request) -> bool:
    same = record.model == before.model and record.tokens["tools"] == before.tokens["tools"]
    return same and not has_expired(record, before)


def _has_gone(message: ShownMessage) -> bool:
    return any(block.kind == "gone" for block in message.blocks)


def _extends(before: Request, after: Request) -> bool:
    def setting(record: Request) -> object:
        return record.dialect, record.protected, record.notes, record.abandoned

    length = before.layout.length
    return (
        not (after.cut or after.approximate)
        and setting(after) == setting(before)
        and shared_start(before.path, after.path) == length
        and after.layout.length - length == newest_event(after) - newest_event(before)
        and after.layout.upto(length) == before.layout
    )


def _runs(records: Sequence[Request]) -> Iterator[range]:
    starts = [i for i in range(len(records)) if not (i and _extends(records[i - 1], records[i]))]
    return map(range, starts, [*starts[1:], len(records)])


class _Gathering:
    def __init__(
        self, sources: Sources, numbers: list[int], records: list[Request], billing: Billing
    ) -> None:
        self._billing = billing
        self._sources, self._numbers, self._records = sources, numbers, records
        self._replay, self._forms = Replay(sources), Forms(sources)
        self.messages = Pool[ShownMessage]()
        self.transcripts: list[Ranges] = []
        self.requests: list[Sent] = []
        self._last_head: list[ShownMessage] = []
        self._last_body: list[int] = []

    def add(self, run: range) -> None:
        records = self._records[run.start : run.stop]
        rebuilt = self._replay(run.start, records)
        view = rebuilt.view
        # A request that ends inside one of the later groups may have ended in another way.
        inside = [
            index + 1
            for index, record in zip(run, records, strict=True)
            if record.layout.length < len(view) and not starts_group(view, record.layout.length)
        ]
        if inside:
            for part in map(range, [run.start, *inside], [*inside, run.stop]):
                self.add(part)
            return
        gone = {m.source + 1 for m in rebuilt.messages if m.source is not None and _has_gone(m)}
        number, cut = self._numbers[run.start], records[0].cut
        self._forms.follow(run.start, number, cut, records[-1], view, gone)
        messages = list(map(self.messages, rebuilt.messages))
        self.transcripts.append(ranges(messages))
        first_gone = next((at for at, m in enumerate(rebuilt.messages) if _has_gone(m)), math.inf)
        sizes = list(accumulate(map(self._size, rebuilt.messages), initial=0))
        pairs = zip(messages, self._last_body, strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        for index, record in zip(run, records, strict=True):
            head, length = rebuilt.head(record), bisect_left(rebuilt.places, record.layout.length)
            cached = self._cached(index, head, sizes[min(shared, length)], sizes[length])
            extends = not index or shared >= self.requests[-1].length
            likeness = Likeness(cached, head == self._last_head, extends)
            incomplete = first_gone < length or any(map(_has_gone, head))
            self.requests.append(self._sent(index, head, length, likeness, incomplete))
            self._last_head, shared = head, length
        self._last_body = messages

    def _size(self, message: ShownMessage) -> int:
        return sum(len(self._sources.text.values[block.text]) for block in message.blocks)

    def _cached(self, index: int, head: list[ShownMessage], shared: int, whole: int) -> int:
        """The tokens of the beginning that it has in common with the last request.

        They are estimated from characters: after the head it has `whole`, and shares `shared`.
        """
        record = self._records[index]
        if not (index and _keeps_cache(record, self._records[index - 1])):
            return 0
        tools, in_head = record.tokens["tools"], sum(map(self._size, head))
        share = (in_head + shared) / (in_head + whole or 1) if head == self._last_head else 0
        return round(tools + share * (record.token_count - tools))

    def _whole_cost(self, index: int) -> int | None:
        """None if the model could not have taken the whole history."""
        record, before = self._records[index], self._records[index - 1]
        model = find_model(record.model)
        if model and model.window and record.history_tokens > Budgets(window=model.window).total:
            return None
        is_cached = index and record.system == before.system and _keeps_cache(record, before)
        return _cost(record.history_tokens, before.history_tokens if is_cached else 0)

    def _sent(
        self,
        index: int,
        head: list[ShownMessage],
        length: int,
        likeness: Likeness,
        incomplete: bool,
    ) -> Sent:
        record = self._records[index]
        cost = _cost(record.token_count, likeness.cached)
        return Sent(
            number=self._numbers[index],
            at=round(record.at),
            budget=record.budget,
            tokens=record.tokens,
            history=record.history_tokens,
            cost=cost,
            whole_cost=self._whole_cost(index) or cost,
            billed=self._billing(record, likeness),
            head=tuple(map(self.messages, head)),
            transcript=len(self.transcripts) - 1,
            length=length,
            cut=record.cut,
            missed=tuple(
                self._sources.passage(found.ref, why_missed(found, record.recalled), index)
                for found in record.missed
            ),
            approximate=record.approximate,
            incomplete=incomplete,
            shadow=record.shadow,
        )


def _decoded(kept: Iterable[bytes]) -> Iterator[Request]:
    """Each record repeats all that was recalled since the last cut. Only one copy is kept."""
    before: dict[int, tuple[Ref, ...]] = {}
    for record in map(decode_request, kept):
        recalled = record.layout.recalled
        recalled |= {at: refs for at, refs in before.items() if recalled.get(at) == refs}
        before = recalled
        yield record


def _outside_keys(records: Sequence[Request]) -> list[int]:
    recalled = {some for record in records for some in record.layout.recalled.values()}
    refs = chain(*recalled, (found.ref for record in records for found in record.missed))
    return sorted({ref.key for ref in refs if ref.kind != SourceKind.EVENT})


def _reply(sources: Sources, before_next: range) -> tuple[int, ...]:
    """The assistant's events, if they come first of those stored before the next request."""
    said = takewhile(lambda sequence: sources.all[sequence].role == "assistant", before_next)
    return tuple(sequence - 1 for sequence in said)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A long thread makes millions of objects that all stay, and scanning them is slow."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_seldom_collecting()
def gather(store: Store, key: ThreadKey, phrase: str | None = None) -> Report:
    """With a `phrase`, it also has the books and other chats' events in which that is found."""
    kept = store.requests(key)  # first, so that they name no event that is not read
    records = list(_decoded(record for _, record in kept))
    sources = Sources(store, key, _outside_keys(records), [record.at for record in records])
    billing = Billing([charge for _, charge in store.charges(key)])
    gathering = _Gathering(sources, [number for number, _ in kept], records, billing)
    for run in _runs(records):
        gathering.add(run)
    newest = list(accumulate(map(newest_event, records), max))
    for sequence in sources.all:
        sources.listed[sequence - 1].since = bisect_left(newest, sequence)
    for request, (last, following) in zip(
        gathering.requests, pairwise([*newest, len(sources.all)]), strict=True
    ):
        request.reply = _reply(sources, range(last + 1, following + 1))
    if phrase is not None:
        named = {source.id for source in sources.listed[len(sources.all) :]}
        for found, form in elsewhere.matches(store, key, sources.user_id, phrase):
            if found.id not in named:
                sources.add_outside(found, form)
    report = Report(
        session=key.session_id,
        collection=key.collection,
        events=len(sources.all),
        sources=sources.listed,
        requests=gathering.requests,
        transcripts=gathering.transcripts,
        messages=gathering.messages.values,
        forms=sources.form.values,
        texts=sources.text.values,
        money=billing.money(summed(store.totals(key.collection).values())),
    )
    report.largest = largest(report)
    return report
