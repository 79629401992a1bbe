"""Make the index card of each cut again.

A cut surveys up to a thousand events, nearly all of which the cut before it surveyed too. So what
has been worked out about their calls is handed on.
"""

from propcache.api import cached_property

from library_of_context.paging.calls import ToolCall, calls_in
from library_of_context.paging.card import Card
from library_of_context.paging.items import leading
from library_of_context.paging.layout import LEAD_IN, Layout
from library_of_context.paging.survey import Survey
from library_of_context.paging.view import View

_Step = tuple[str, range, tuple[int, ...]]  # a dialect, positions, and the events that are there


class _Survey(Survey):
    def __init__(self, view: View, run: range, earlier: dict[_Step, list[ToolCall]]) -> None:
        super().__init__(view, run)
        self._view, self._earlier = view, earlier
        self.known: dict[_Step, list[ToolCall]] = {}

    @cached_property
    def calls_of(self) -> dict[range, list[ToolCall]]:
        view = self._view
        for step in self.steps:
            key = view.dialect.key, step, tuple(view.path[step.start : step.stop])
            self.known[key] = self._earlier.get(key) or calls_in(view, step)
        return {step: calls for (_, step, _), calls in self.known.items()}


class Cards:
    """It gives what `card_text` does. Give it the cuts in order."""

    def __init__(self) -> None:
        self._known: dict[_Step, list[ToolCall]] = {}

    def __call__(self, view: View, layout: Layout) -> str:
        if not layout.card:
            return ""
        survey = _Survey(view, range(leading(view), layout.cut_at), self._known)
        card, self._known = Card(survey, set(layout.positions()), layout.read_tool), survey.known
        return card.text(layout.card, layout.quotes.get(LEAD_IN, ()))
