"""Which recalled passages a request may show: those that are new to it, and still true."""

from collections.abc import Iterable, Iterator, Sequence, Set

from msgspec.structs import replace

from library_of_context.dialects.said import makes_a_call
from library_of_context.model.events import Event
from library_of_context.model.refs import SourceKind
from library_of_context.paging.calls import calls_in
from library_of_context.paging.frames import Passage, Words
from library_of_context.paging.items import Thread, group_at
from library_of_context.paging.layout import Layout
from library_of_context.paging.survey import Survey


def unshown(
    passages: Iterable[Passage], thread: Thread, layout: Layout, texts: Sequence[Set[Words]]
) -> Iterator[Passage]:
    """Leave out those whose text is in a set of `texts`, in an excerpt or in a quote.

    Nor is data recalled that the request shows by its units, as a passage would cut through them.
    """
    excerpts = [
        part.text[start:end]
        for position, clips in layout.clips.items()
        for index, part in enumerate(thread[position].clippable)
        if not (index in clips and clips[index].outlined)
        for start, end in (clips[index].kept if index in clips else [(0, len(part.text))])
    ]
    quotes = [quote for some in layout.quotes.values() for quote in some]
    excerpts += (
        thread[quote.position].clippable[quote.part].text[start:end]
        for quote in quotes
        if not (quote.outlined or thread[quote.position].event.forgotten)
        for start, end in quote.kept
    )
    outlined = [(p, i) for p, some in layout.clips.items() for i in some if some[i].outlined]
    outlined += (quote[:2] for quote in quotes if quote.outlined)
    items = ((thread[p], i) for p, i in outlined if not thread[p].event.forgotten)
    by_units = {item.event.sequence for item, index in items if item.outline(index).is_data}

    def is_new(passage: Passage) -> bool:
        text = passage.text.strip()
        is_shown = any(passage.words in some for some in texts)
        is_shown |= passage.ref.kind == SourceKind.EVENT and passage.ref.key in by_units
        return not (is_shown or any(text in excerpt for excerpt in excerpts))

    for passage in filter(is_new, passages):
        yield replace(passage, context=tuple(filter(is_new, passage.context)))


class StillTrue:
    """Tells recalled text that is still true from a file's text that has changed since."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def __call__(self, passage: Passage) -> bool:
        survey, event = self._survey, passage.source
        thread, first = survey.thread, survey.run.start
        if not isinstance(event, Event) or event.role == "user":
            return True
        if event.role != "tool" and not makes_a_call(event):
            return True
        position = thread.position(event)
        if position is None or position < first:
            return True
        if event.role != "tool" and not thread[position].calls:
            return True
        if position < survey.steps[0].start:  # too old to be checked, so it must show no file
            calls = calls_in(thread, group_at(thread, position, first))
            return not any(call.shows or call.changes for call in calls)
        views = (view for view in survey.files.views if view.slot.position == position)
        return not any(view.outdated for view in views)
