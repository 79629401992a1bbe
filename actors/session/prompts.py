"""What the pager is given for a request, and what is kept and told of its result.

The new layout is recorded, for the next request and for `inspect`. The caller gets the request with
its account, as a `GovernedPrompt`.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace
from propcache.api import cached_property

from library_of_context.actors.session.desk import Desk
from library_of_context.actors.session.fingerprints import Fingerprints
from library_of_context.actors.session.history import History
from library_of_context.actors.session.meter import Meter, credit_after
from library_of_context.actors.session.requests import RequestLog
from library_of_context.billing.catalogue import find_model
from library_of_context.billing.economy import Economy
from library_of_context.dialects import DIALECTS, TEXT, Dialect, for_model, usage
from library_of_context.dialects.caching import marked_life
from library_of_context.dialects.refusals import Mend
from library_of_context.model.budgets import Budgets
from library_of_context.model.counting import Counter
from library_of_context.model.errors import InputError
from library_of_context.model.events import id_fingerprint
from library_of_context.model.parts import fingerprint
from library_of_context.model.plain import Json, copied
from library_of_context.model.thread_state import shared_start
from library_of_context.model.users import Note, notes_text
from library_of_context.model.values import (
    Account,
    GovernedPrompt,
    Spending,
    WorkingSet,
)
from library_of_context.paging import account
from library_of_context.paging.frames import Frame
from library_of_context.paging.items import leading, sent_positions
from library_of_context.paging.layout import Layout
from library_of_context.paging.planner import Paged
from library_of_context.paging.records import RecordedHit, Request
from library_of_context.paging.render import Fixed
from library_of_context.paging.settings import Settings, check_room
from library_of_context.paging.view import Converted, View
from library_of_context.transcript.alignment import OURS

_WORTH_STORING = 0.99  # a scale that falls by less than 1% is not worth a commit
_FOCUS_CHARS = 4000  # of the subject, as the desk reports it; a search reads no more


@dataclass(frozen=True)
class PromptSpec:
    """What a caller asked for."""

    budgets: Budgets
    count: Counter
    team_ids: Sequence[str]
    system: Any
    focus: str | None = None
    dialect: Dialect = TEXT
    tools: list[Json] = field(default_factory=list)
    transcript: Sequence[Json] = ()
    notes: Sequence[Note] = ()
    brief: str = ""  # of the project's earlier sessions; it goes where the notes do
    fill: bool = False
    model: str | None = None
    mend: Mend | None = None
    media_bytes: int | None = None
    shadow: bool = False

    @cached_property
    def target(self) -> Dialect:
        """The caller's dialect, under the rules of its model's family."""
        return for_model(self.dialect, self.model, self.transcript)

    @cached_property
    def cache_seconds(self) -> int:
        known = find_model(self.model)
        return marked_life(self.system, self.transcript) or (known.cache_seconds if known else 0)


class Prompts:
    def __init__(
        self,
        history: History,
        requests: RequestLog,
        fingerprints: Fingerprints,
        desk: Desk,
        meter: Meter,
    ) -> None:
        self._requests, self._fingerprints = requests, fingerprints
        self._history, self._desk, self._meter = history, desk, meter
        self._converted: Converted | None = None
        self._built: Request | None = None
        self._card = ""  # of that request; making it again would read many events
        self._economy: Economy | None = None  # of the request that is being built
        self._aliased: dict[int, list[Json]] = {}  # the last request's, by the event they are of
        self.held_bytes = 0

    def _scale(self, dialect: Dialect, count: Counter) -> float:
        """The margin is for tiktoken's encodings. A caller's own tokenizer is trusted."""
        margin = 1.0 if count.name == "custom" else dialect.family.margin
        return self._history.state.scales.get(dialect.key, margin)

    def settings(self, spec: PromptSpec) -> Settings:
        protected = list(self._history.protected.values())
        fixed = Fixed(spec.system, spec.tools, protected, spec.brief + notes_text(spec.notes))
        focus = spec.focus if spec.focus and spec.focus.strip() else None
        scale = self._scale(spec.target, spec.count)
        self._economy = self._meter.economy(spec.model, spec.cache_seconds, self._last(spec))
        wishes = focus, spec.team_ids, spec.fill, spec.media_bytes, spec.mend
        return Settings(spec.budgets, fixed, scale, *wishes, economy=self._economy)

    def _last(self, spec: PromptSpec) -> Request | None:
        """A request that was only measured was never sent, so a real one cannot extend it."""
        last = self._requests.last
        return None if last and last.shadow and not spec.shadow else last

    def check(self, spec: PromptSpec) -> None:
        """Refuse a prompt that cannot be built, for a caller that must commit first."""
        nothing = View(self._history.stored.loaded(), [], spec.target, spec.count)
        check_room(nothing, self.settings(spec))

    def view(self, spec: PromptSpec, given: Mapping[int, Json] | None) -> View:
        if not (path := self._history.path):
            raise InputError("The thread has no events yet. Call `prepare` or `record` first.")
        loaded = self._history.stored.loaded()
        return View(loaded, path, spec.target, spec.count, given, self._converted)

    def previous(self, spec: PromptSpec) -> tuple[Layout, str | None]:
        """What still holds of the last request's layout, and the text of its card if we have it."""
        history, last = self._history, self._last(spec)
        path = history.state.runs(len(history.headers))
        layout = last.layout.upto(shared_start(last.path, path)) if last else Layout()
        return layout, self._card if last is self._built else None  # another process may have cut

    def keep(self, spec: PromptSpec, view: View, paged: Paged, subject: str) -> GovernedPrompt:
        """Store the request's record, and describe it for the caller."""
        scale, (previous, _) = self._scale(spec.target, spec.count), self.previous(spec)
        system = {id_fingerprint(text): text for text in spec.target.system_texts(spec.system)}
        request = self._record(spec, paged, scale, tuple(system))
        if self._economy:
            credit = credit_after(self._economy, request, self._last(spec))
            request = replace(request, credit=credit)
        aliases = self._aliases(view, paged, spec)
        # Only a change to a governed layout is waited for: the next request must repeat it.
        changed = bool(spec.mend) or paged.layout.checksums != previous.checksums
        durable = spec.dialect is not TEXT and changed
        self._requests.keep(request, system, aliases, durable=durable)
        self._fingerprints.learn(aliases)

        prompt = self._prompt(spec, view, paged, request, subject)
        self._built, self._card = request, paged.rendering.card
        self._converted = view.kept_for(paged.layout)
        self.held_bytes = self._converted.held_bytes
        return prompt

    def _record(
        self, spec: PromptSpec, paged: Paged, scale: float, system: tuple[int, ...]
    ) -> Request:
        history = self._history
        whole = history.tokens() + paged.rendering.outside_tokens
        return Request(
            at=time.time(),
            dialect=spec.target.key,
            layout=paged.layout,
            path=history.state.runs(len(history.headers)),
            protected=tuple(history.protected),
            system=system,
            budget=spec.budgets.total,
            tokens=account.spending(paged.rendering, scale),
            history_tokens=round(scale * whole),
            abandoned=history.state.abandoned,
            cut=paged.cut,
            recalled=tuple(map(RecordedHit.of, (*paged.chosen, *paged.remembered))),
            missed=tuple(map(RecordedHit.of, paged.missed)),
            notes=tuple(note.updated_at for note in spec.notes),
            model=spec.model,
            cache_seconds=spec.cache_seconds,
            history_count=whole,
            shadow=spec.shadow,
        )

    def _prompt(
        self, spec: PromptSpec, view: View, paged: Paged, request: Request, subject: str
    ) -> GovernedPrompt:
        history, layout, rendering = self._history, paged.layout, paged.rendering
        window = sorted({*range(leading(view)), *range(layout.start, len(view))})
        sent = {*map(history.path.__getitem__, sent_positions(view, layout)), *history.protected}
        frames = [*rendering.frames.values()]
        messages = [line.message for line in rendering.lines]
        if layout.checksums and spec.transcript:  # something was left out or changed
            messages = spec.target.keep_cache_markers(messages, spec.transcript)
        return GovernedPrompt(
            session_id=history.key.session_id,
            collection=history.key.collection,
            messages=copied(messages),
            system=copied(rendering.system),
            token_count=request.token_count,
            token_budget=request.budget,
            event_count=len(history.headers),
            recent_event_ids=[item.event.event_id for item in view.at(window)],
            protected_event_ids=[event.event_id for event in history.protected.values()],
            desk=self._lay_desk(paged, subject, frames, spec.budgets.max_books),
            watermarks=history.watermarks(),
            paged_out_events=len(history.headers) - len(sent),
            native_context_pressure=request.token_count / request.budget,
            account=Account(
                tokenizer=spec.count.name,
                tokens=msgspec.convert(request.tokens, Spending),
                history_tokens=request.history_tokens,
                cut=paged.cut,
                recalled=[p.choice() for made in reversed(frames) for p in made.passages],
                near_misses=[passage.choice(missed=True) for passage in paged.missed],
                shortened=account.shortenings(view, layout),
                paged_out=account.absences(len(history.headers), request, view),
            ),
            citations=rendering.citations,
        )

    def _lay_desk(
        self, paged: Paged, subject: str, frames: list[Frame], most: int | None
    ) -> WorkingSet:
        tokens = paged.rendering.spending["recalled"]
        budget = max(tokens, paged.recall_room or 0)
        desk = self._desk.of_a_request(subject[:_FOCUS_CHARS], frames, tokens, budget)
        return replace(desk, hits=desk.hits[:most])

    def _aliases(self, view: View, paged: Paged, spec: PromptSpec) -> set[tuple[int, int]]:
        """Fingerprints of the messages that we changed or made up, and are not stored yet."""
        lines = paged.rendering.body if spec.system else paged.rendering.lines
        changed: dict[int, list[Json]] = {}
        for line in [line for line in lines if not line.verbatim]:
            item = None if line.position is None else view[line.position]
            if item is None or line.message is not item.given or not item.verbatim:
                changed.setdefault(item.event.sequence if item else OURS, []).append(line.message)
        headers, pairs = self._history.headers, set()
        for sequence, messages in changed.items():
            for message in messages if messages != self._aliased.get(sequence) else ():
                sent_as = fingerprint(*spec.target.read(message))
                if sequence == OURS or sent_as != headers[sequence - 1].fingerprint:
                    pairs.add((sent_as, sequence))
        self._aliased = changed
        return pairs

    def report_usage(self, given: Any, count: Counter) -> float:
        history, reported = self._history, usage.input_tokens(given)
        if (last := self._requests.last) is None:
            raise InputError("The thread has built no prompt yet, so there is no usage to report.")
        self._meter.charge_turn(last, given)
        scale = self._scale(DIALECTS[last.dialect], count)
        if reported:
            counted = last.history_count if last.shadow else last.counted
            new = usage.corrected(scale, counted, reported, last.budget)
            if new > scale or new < _WORTH_STORING * scale:
                history.append(
                    state=replace(history.state, scales={**history.state.scales, last.dialect: new})
                )
                return new
        return scale
