"""Build a prompt with the pager, keep its record, and explain it."""

import time
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from library_of_context.actors.session.desk import Desk
from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.actors.session.recall import Recall
from library_of_context.actors.session.requests import RequestLog
from library_of_context.core import usage
from library_of_context.core.alignment import OURS
from library_of_context.core.books import visible
from library_of_context.core.budgets import Budgets
from library_of_context.core.counting import Counter
from library_of_context.core.dialects import DIALECTS, TEXT, Dialect
from library_of_context.core.errors import InputError
from library_of_context.core.events import id_mark, shared_start
from library_of_context.core.frames import Candidate, Scores
from library_of_context.core.paging import account
from library_of_context.core.paging.layout import Found, Layout, Request
from library_of_context.core.paging.pager import Paged, Pager, check_room
from library_of_context.core.paging.render import Cards, Renderer, system_blocks
from library_of_context.core.paging.view import View
from library_of_context.core.parts import fingerprint
from library_of_context.core.plain import Json, copied, encode
from library_of_context.core.values import Account, ContextScope, GovernedPrompt, WorkingSet

_FOCUS_CHARS = 4000


@dataclass(frozen=True)
class Order:
    """All that one prompt is built from, besides the thread."""

    budgets: Budgets
    count: Counter
    team_ids: Sequence[str]
    system: Any
    focus: str | None = None
    dialect: Dialect = TEXT
    tools: list[Json] = field(default_factory=list)
    transcript: Sequence[Json] = ()


class Prompts:
    def __init__(
        self,
        history: History,
        requests: RequestLog,
        fingerprints: Fingerprints,
        recall: Recall,
        desk: Desk,
    ) -> None:
        self._requests, self._fingerprints = requests, fingerprints
        self._history, self._recall, self._desk = history, recall, desk
        self._view: View | None = None
        self._cards: Cards = {}
        self._aliased: set[tuple[int, int]] = set()
        self.held_bytes = 0

    def _scale(self, dialect: Dialect, count: Counter) -> float:
        """The margin is for tiktoken's encodings. A caller's own tokenizer is trusted."""
        margin = 1.0 if count.name == "custom" else dialect.margin
        return self._history.state.scales.get(dialect.name, margin)

    def check(self, order: Order) -> None:
        """Refuse a prompt that cannot be built, before anything is stored for it."""
        nothing = View(self._history.stored, [], order.dialect, order.count)
        protected = list(self._history.protected.values())
        render = Renderer(nothing, order.count, order.system, order.tools, protected, {})
        check_room(render.fixed(), order.budgets.total, self._scale(order.dialect, order.count))

    def build(self, order: Order, given: Mapping[int, Json] | None = None) -> GovernedPrompt:
        history, budgets, dialect = self._history, order.budgets, order.dialect
        if not history.path:
            raise InputError("The thread has no events yet. Call `prepare` or `record` first.")
        view = View(history.stored, history.path, dialect, order.count, given, self._view)
        protected = list(history.protected.values())
        render = Renderer(view, order.count, order.system, order.tools, protected, self._cards)
        shelves = visible(ContextScope, history.key.session_id, order.team_ids)
        scale = self._scale(dialect, order.count)
        key = 1 + crc32(
            encode((dialect.name, budgets.total, budgets.recent, order.count.name, order.team_ids))
        )
        focus = order.focus if order.focus and order.focus.strip() else None

        def recall(subject: str, shown: Set[int], tokens: int) -> Iterator[Candidate]:
            # The pager asks only once the request is known to fit. The disk and the embedder
            # then work side by side, and the index finds the new events in the store.
            history.commit()
            return self._recall.for_prompt(shelves, subject, shown, tokens)

        pager = Pager(
            render, recall, budgets, scale=scale, key=key, focus=focus, has_tools=bool(order.tools)
        )

        path, last = history.state.runs(len(history.facts)), self._requests.last
        previous = last.layout.upto(shared_start(last.path, path)) if last else Layout()
        if last and previous.length < last.layout.cut_at:
            self._cards.clear()
        paged = pager.page(previous)
        history.commit()
        layout, rendering = paged.layout, paged.rendering
        spending = account.spending(rendering, scale)
        system = {id_mark(text): text for text in system_blocks(order.system)}
        request = Request(
            at=time.time(),
            dialect=dialect.name,
            layout=layout,
            path=path,
            protected=tuple(history.protected),
            system=tuple(system),
            budget=budgets.total,
            tokens={name: int(tokens) for name, tokens in spending.items()},  # type: ignore[call-overload]
            history_tokens=round(scale * (history.tokens() + render.outside_tokens)),
            abandoned=history.state.abandoned,
            cut=paged.cut,
            recalled=tuple(Found.of(c) for c in paged.chosen),
            missed=tuple(Found.of(c) for c in paged.missed),
        )
        aliases = self._aliases(view, paged, order)
        # Only a change to a governed layout is waited for: the next request must repeat it.
        durable = dialect is not TEXT and layout.marks != previous.marks
        self._requests.keep(request, system, aliases, durable=durable)
        self._fingerprints.learn(aliases)

        window = [*range(render.first), *range(layout.start, len(view))]
        positions = layout.sent(render.first, len(view))
        sent = {history.path[p] for p in positions} | set(history.protected)
        shown = self._shown(paged)
        tokens = sum(request.tokens.values())
        messages = dialect.keep_cache_markers(
            [line.message for line in rendering.lines], order.transcript
        )
        prompt = GovernedPrompt(
            session_id=history.key.session_id,
            collection=history.key.collection,
            messages=copied(messages),
            system=copied(rendering.system),
            token_count=tokens,
            token_budget=budgets.total,
            event_count=len(history.facts),
            recent_event_ids=[view[position].event.event_id for position in window],
            protected_event_ids=[event.event_id for event in protected],
            desk=self._lay_desk(paged, shown, pager.subject),
            watermarks=history.watermarks(),
            paged_out_events=len(history.facts) - len(sent),
            native_context_pressure=tokens / budgets.total,
            account=Account(
                tokenizer=order.count.name,
                tokens=spending,
                history_tokens=request.history_tokens,
                cut=paged.cut,
                recalled=account.choices(shown),
                near_misses=account.choices(paged.missed, missed=True),
                shortened=account.shortenings(view, layout),
                paged_out=account.absences(len(history.facts), path, history.state.abandoned, sent),
            ),
        )
        self._view, self.held_bytes = view, view.shrink(positions)
        return prompt

    def _shown(self, paged: Paged) -> list[Candidate]:
        """All that the request recalls: the newest desk first, and any that it still carries."""
        desks = [*paged.rendering.pieces.values()][: -1 if paged.chosen else None]
        known, unknown = self._desk.scores, Scores(0.0, carried=True)
        return paged.chosen + [
            Candidate(p, known.get(p.ref, unknown)) for pieces in reversed(desks) for p in pieces
        ]

    def _lay_desk(self, paged: Paged, shown: list[Candidate], subject: str) -> WorkingSet:
        context = "\n".join(filter(None, paged.rendering.frames.values()))
        tokens = paged.rendering.spending["recalled"]
        return self._desk.replace(
            subject[:_FOCUS_CHARS], shown, context, tokens, max(tokens, paged.desk_room or 0)
        )

    def _aliases(self, view: View, paged: Paged, order: Order) -> set[tuple[int, int]]:
        """Fingerprints of the messages that we changed or made up, and are not stored yet."""
        pairs = set()
        for line in paged.rendering.body if order.system else paged.rendering.lines:
            item = None if line.position is None else view[line.position]
            if item is None or line.message is not item.given or not item.verbatim:
                print_ = fingerprint(*order.dialect.read(line.message))
                if item is None or print_ != item.event.fingerprint:
                    pairs.add((print_, item.event.sequence if item else OURS))
        new, self._aliased = pairs - self._aliased, pairs
        return new

    def report_usage(self, given: Any, count: Counter) -> float:
        history, reported = self._history, usage.input_tokens(given)
        if (last := self._requests.last) is None:
            raise InputError("The thread has built no prompt yet, so there is no usage to report.")
        scale = self._scale(DIALECTS[last.dialect], count)
        if reported:
            counted = sum(last.tokens.values()) - last.tokens["margin"]
            new = usage.corrected(scale, counted, reported, last.budget)
            if new > scale or new < 0.99 * scale:
                history.append(
                    state=replace(history.state, scales={**history.state.scales, last.dialect: new})
                )
                return new
        return scale
