"""Choose the passages that an agent is most likely to need, and write them out as quotes.

A passage whose step is in the request is sent in its place there. Any other is quoted, under the
name of its file and the id of its event, which takes a fraction of the tokens that its step would.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby

from library_of_context.model.tags import defused
from library_of_context.paging import markers
from library_of_context.paging.calls import calls_in
from library_of_context.paging.files import CallPassage, CallView
from library_of_context.paging.items import Thread, group_at, leading
from library_of_context.paging.layout import Clip, Clips, Quote
from library_of_context.paging.survey import Survey
from library_of_context.paging.worth import Worth

_SHORT_CHARS = 200  # a shorter output is not worth a quote: the card says how it ended
_KEPT_CHARS = 500  # a shorter output stays whole with its call, as a stub would save little
_HEADING_TOKENS, _GAP_TOKENS = 30, 6  # about what each quoted view and each passage adds
_SHOWN_ALREADY = 0.8  # share of its lines; a passage with more is a repeat
_GIVE_UP_AFTER = 20  # passages in a row that are too large for the room left
_TITLE_CHARS = 160  # of a quote's heading, which may be a whole command


class Chooser:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._worth = survey, Worth(survey)
        self._lines: dict[Hashable, set[str]] = defaultdict(set)  # that are shown, by subject
        self.chosen: dict[CallView, list[CallPassage]] = {}

    def count_as_shown(self, held: Mapping[int, Clips], quotes: Iterable[Quote] = ()) -> None:
        """What a request holds already is not chosen again."""
        quoted: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for quote in quotes:
            quoted[quote.position, quote.part] += quote.kept
        for view in self._survey.files.views:
            position, index, _ = view.slot
            kept = quoted[position, index]
            if position in held:
                clip = held[position].get(index)
                kept += clip.kept if clip else [(0, len(view.text))]
            for passage in view.passages if kept else ():
                if any(start <= passage.start and passage.end <= end for start, end in kept):
                    self._lines[view.subject] |= passage.lines

    def choose(self, views: Iterable[CallView], tokens: int, least: float = -math.inf) -> int:
        """Take their passages within `tokens`, the best first. Returns the tokens taken."""
        count, spent, failures = self._survey.thread.count, 0, 0
        views = (v for v in views if len(v.text) > _SHORT_CHARS or (v.files and not v.confirms))
        worths = {passage: self._worth(passage) for view in views for passage in view.passages}
        for passage in sorted(worths, key=lambda passage: -worths[passage]):
            view, shown = passage.view, self._lines[passage.view.subject]
            if worths[passage] < least or failures == _GIVE_UP_AFTER:
                break
            if _repeats(passage, shown) or self._echoes(passage):
                continue
            text = markers.LINE_NUMBER.sub("", passage.text) if view.numbers else passage.text
            cost = count(text) + _GAP_TOKENS + (0 if view in self.chosen else _HEADING_TOKENS)
            if spent + cost > tokens:
                failures += 1
                continue
            self.chosen.setdefault(view, []).append(passage)
            shown |= passage.lines
            spent, failures = spent + cost, 0
        return spent

    def _echoes(self, passage: CallPassage) -> bool:
        """An edit's result may repeat what it wrote, which is better taken in one piece."""
        view = passage.view
        others = (v for v in self._survey.views_of[view.call.step] if v.call is view.call)
        return not view.is_written and any(
            v.is_written and _repeats(passage, v.lines) for v in others
        )

    def clip(self, view: CallView) -> Clip | None:
        """How an output is sent in its place, with the passages chosen. None if it is whole."""
        chosen = self.chosen.get(view, [])
        if not view.outdated and (
            len(chosen) == len(view.as_seen) or len(view.text) <= _KEPT_CHARS
        ):
            return None
        kept = _ranges(chosen)
        return Clip(kept, view.outdated, unnumbered=bool(kept and view.numbers))

    def quotes(self, views: Iterable[CallView]) -> tuple[Quote, ...]:
        """The views of each file together, oldest first."""
        by_subject: dict[Hashable, list[CallView]] = defaultdict(list)
        for view in views:
            if view in self.chosen:
                by_subject[view.subject].append(view)
        return tuple(
            Quote(view.slot.position, view.slot.index, _ranges(self.chosen[view]))
            for same in by_subject.values()
            for view in same
        )


def _repeats(passage: CallPassage, lines: Set[str]) -> bool:
    return len(passage.lines & lines) >= _SHOWN_ALREADY * len(passage.lines)


def _ranges(passages: Iterable[CallPassage]) -> tuple[tuple[int, int], ...]:
    kept: list[tuple[int, int]] = []
    for passage in sorted(passages, key=lambda passage: passage.start):
        start = kept.pop()[0] if kept and kept[-1][1] == passage.start else passage.start
        kept.append((start, passage.end))
    return tuple(kept)


def quoted_text(thread: Thread, quotes: Sequence[Quote]) -> str:
    """Each file under a heading. An event that has been erased since is left out."""
    found = [(quote, *about) for quote in quotes for about in _about(thread, quote)]
    lines = []
    for title, same in groupby(found, key=lambda one: one[1]):
        lines.append(f"==> {title} <==")
        for quote, _, verb in same:
            item = thread[quote.position]
            text = item.clippable[quote.part].text
            lines.append(f"[{verb} in {item.event.event_id}]")
            lines += markers.kept_lines(
                text, quote.kept, unnumbered=bool(markers.line_numbers(text))
            )
    return defused("\n".join(lines))


def _about(thread: Thread, quote: Quote) -> Iterator[tuple[str, str]]:
    """What a quote is of, and how the agent came by it."""
    if thread[quote.position].event.forgotten:
        return
    for call in calls_in(thread, group_at(thread, quote.position, leading(thread))):
        for slot in (*call.written, *call.outputs):
            if slot[:2] == quote[:2]:
                files = [change.file for change in call.changes] or call.shows
                title = ", ".join(dict.fromkeys(files)) or " ".join(call.identity[:2]) or "A tool"
                verb = "written" if slot in call.written else "read" if files else "printed"
                yield " ".join(title[:_TITLE_CHARS].split()), f"as {verb}"
