"""Choose the passages that an agent is most likely to need, and write them out as quotes.

A passage whose step is in the request is sent in its place there. Any other is quoted, under the
name of its file or after its call, which takes a fraction of the tokens that its step would.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby

from library_of_context.paging import markers
from library_of_context.paging.calls import ToolCall, calls_in
from library_of_context.paging.files import CallPassage, CallView
from library_of_context.paging.items import Thread, group_at, leading
from library_of_context.paging.layout import Clip, Clips, Quote
from library_of_context.paging.quoting import stored, units_text
from library_of_context.paging.steps import brief, described
from library_of_context.paging.survey import Survey
from library_of_context.paging.worth import Worth
from library_of_context.text.excerpts import CharRanges, merged_ranges
from library_of_context.text.outline import Outline, tight
from library_of_context.text.selection import GAP_TOKENS, framed, ranges_of

_SHORT_CHARS = 200  # a shorter output is not worth a quote: the card says how it ended
_KEPT_CHARS = 500  # a shorter output stays whole with its call, as a stub would save little
_HEADING_TOKENS, _GAP_TOKENS = 30, 6  # about what each quoted view and each passage adds
_SHOWN_ALREADY = 0.8  # share of its lines; a passage with more is a repeat
_GIVE_UP_AFTER = 20  # passages in a row that are too large for the room left
_TITLE_CHARS = 160  # of a quote's heading, which may be a whole command
_GAP_IN_A_VALUE = 3  # tokens
_ID_TOKENS = 10  # of a step's id and its arrow


class Chooser:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._worth = survey, Worth(survey)
        self._lines: dict[Hashable, set[str]] = defaultdict(set)  # that are shown, by subject
        self.chosen: dict[CallView, list[CallPassage]] = {}

    def count_as_shown(self, held: Mapping[int, Clips], quotes: Iterable[Quote] = ()) -> None:
        """What a request holds already is not chosen again."""
        quoted: dict[tuple[int, int, bool], list[tuple[int, int]]] = defaultdict(list)
        for quote in quotes:
            quoted[quote.position, quote.part, quote.outlined] += quote.kept
        for view in self._survey.files.views:
            position, index, _ = view.slot
            is_outlined = view.outline is not None
            kept = quoted[position, index, is_outlined]
            if position in held and not (clip := held[position].get(index)):
                kept.append((0, len(view.text)))
            elif position in held and clip and clip.outlined == is_outlined:
                kept += clip.kept
            for passage in view.passages if kept else ():
                if any(start <= passage.start and passage.end <= end for start, end in kept):
                    self._lines[view.subject] |= passage.lines

    def choose(
        self,
        views: Iterable[CallView],
        tokens: int,
        least: float = -math.inf,
        wanted: Callable[[CallPassage], object] = bool,
    ) -> int:
        """Take their passages within `tokens`, the best first. Returns the tokens taken."""
        spent = failures = 0
        passages = (p for view in views if _is_worth_quoting(view) for p in view.passages)
        worths = {passage: self._worth(passage) for passage in passages if wanted(passage)}
        for passage in sorted(worths, key=lambda passage: -worths[passage]):
            view, shown = passage.view, self._lines[passage.view.subject]
            if worths[passage] < least or failures == _GIVE_UP_AFTER:
                break
            if _repeats(passage, shown) or self._echoes(passage):
                continue
            if spent + (cost := self._cost(passage)) > tokens:
                failures += 1
                continue
            self.chosen.setdefault(view, []).append(passage)
            shown |= passage.lines
            spent, failures = spent + cost, 0
        return spent

    def choose_whole(self, files: Iterable[Sequence[CallView]], tokens: int) -> int:
        """Take all that is still true of each file that fits. Returns the tokens taken."""
        count, spent = self._survey.thread.count, 0
        for views in files:
            lines = {line for view in views for one in view.passages for line in one.lines}
            if count("\n".join(sorted(lines))) <= tokens - spent:
                spent += self.choose(views, tokens - spent)
        return spent

    def _cost(self, passage: CallPassage) -> int:
        view, count = passage.view, self._survey.thread.count
        if (outline := view.outline) is None:
            text = markers.LINE_NUMBER.sub("", passage.text) if view.numbers else passage.text
            return count(text) + _GAP_TOKENS + (0 if view in self.chosen else _HEADING_TOKENS)
        heading = 0 if view in self.chosen else count(described(view.call)) + _ID_TOKENS
        lines, shown = _lines_in(outline, passage), self._units(view)
        is_apart = lines.start - 1 not in shown and lines.stop not in shown
        new = "\n".join(outline[line] for line in sorted(framed(outline, lines) - shown))
        gap = (_GAP_IN_A_VALUE if outline.is_one_value else GAP_TOKENS) * (
            is_apart and len(lines) < len(outline)
        )
        return heading + gap + count(tight(outline, new)) + 1

    def _units(self, view: CallView) -> set[int]:
        """The lines of its outline that are chosen, with their headers and brackets."""
        if (outline := view.outline) is None:
            return set()
        lines = (line for one in self.chosen.get(view, ()) for line in _lines_in(outline, one))
        return framed(outline, lines)

    def _kept(self, view: CallView) -> CharRanges:
        if view.outline is not None:
            return ranges_of(view.outline, self._units(view))
        return merged_ranges((one.start, one.end) for one in self.chosen.get(view, ()))

    def _echoes(self, passage: CallPassage) -> bool:
        """An edit's result may repeat what it wrote, which is better taken in one piece."""
        view = passage.view
        others = (v for v in self._survey.views_of[view.call.step] if v.call is view.call)
        return not view.is_written and any(
            v.is_written and _repeats(passage, v.lines) for v in others
        )

    def _clip(self, view: CallView) -> Clip | None:
        """How an output is sent in its place, with the passages chosen. None if it is whole."""
        if len(view.slot.part.text) <= _KEPT_CHARS and not view.outdated:
            return None
        kept, outline = self._kept(view), view.outline
        if outline is None:
            is_whole = len(self.chosen.get(view, ())) == len(view.as_seen) and not view.outdated
            return None if is_whole else Clip(kept, view.outdated, bool(kept and view.numbers))
        whole = ((0, len(view.text)),)
        if not view.outdated and (kept == whole or 0 < len(view.text) <= _KEPT_CHARS):
            return Clip(whole, outlined=True) if outline.was_wrapped else None
        return Clip(kept, view.outdated, outlined=bool(kept))

    def clips(self, step: range) -> dict[int, Clips]:
        """The step's calls and words stay whole, and its outputs keep the passages chosen."""
        clips: dict[int, Clips] = {position: {} for position in step}
        for view in self._survey.views_of.get(step, ()):
            if not view.is_written and (clip := self._clip(view)):
                clips[view.slot.position][view.slot.index] = clip
        return clips

    def quotes(self, views: Iterable[CallView]) -> tuple[Quote, ...]:
        """The views of each file together, oldest first."""
        by_subject: dict[Hashable, list[CallView]] = defaultdict(list)
        for view in views:
            if view in self.chosen:
                by_subject[view.subject].append(view)
        return tuple(
            Quote(view.slot.position, view.slot.index, self._kept(view), view.outline is not None)
            for same in by_subject.values()
            for view in same
        )


def _is_worth_quoting(view: CallView) -> bool:
    """The card gives a short result in full, and the gist of an error, on its step's line."""
    if view.is_written and not view.call.is_coding:
        return len(view.text) > _SHORT_CHARS
    if view.outline is not None:
        return not (view.call.is_short or view.call.failed)
    return len(view.text) > _SHORT_CHARS or bool(view.files and not view.confirms)


def _lines_in(outline: Outline, passage: CallPassage) -> range:
    return range(outline.line_at(passage.start), outline.line_at(passage.end - 1) + 1)


def _repeats(passage: CallPassage, lines: Set[str]) -> bool:
    return len(passage.lines & lines) >= _SHOWN_ALREADY * len(passage.lines)


def _call_of(thread: Thread, quote: Quote) -> ToolCall | None:
    """None if the quoted event has been erased since."""
    if thread[quote.position].event.forgotten:
        return None
    calls = calls_in(thread, group_at(thread, quote.position, leading(thread)))
    holding = (c for c in calls for slot in (*c.arguments, *c.outputs) if slot[:2] == quote[:2])
    return next(holding, None)


def _about(call: ToolCall, quote: Quote) -> tuple[str, str]:
    """What a quote is of, and how the agent came by it."""
    files = [change.file for change in call.changes] or call.shows
    title = ", ".join(dict.fromkeys(files)) or described(call) or "A tool"
    if any(slot[:2] == quote[:2] for slot in call.arguments):
        return title, "written" if call.is_confirmed else "sent"
    return title, "read" if files else "printed"


def _lines(thread: Thread, quotes: Sequence[Quote]) -> Iterator[str]:
    found = [(quote, *_about(call, quote)) for quote in quotes if (call := _call_of(thread, quote))]
    for title, same in groupby(found, key=lambda one: one[1]):
        yield stored(f"==> {brief(title, _TITLE_CHARS)} <==", opens_a_line=False)
        for quote, _, verb in same:
            item = thread[quote.position]
            source = stored(f"[as {verb} in {item.event.event_id}]", opens_a_line=False)
            if quote.outlined:
                yield f"{source} {units_text(thread, quote)}"
                continue
            text = item.clippable[quote.part].text
            yield source
            yield from markers.kept_lines(
                text, quote.kept, stored, unnumbered=bool(markers.line_numbers(text))
            )


def quoted_text(thread: Thread, quotes: Sequence[Quote]) -> str:
    """Each file under a heading. An event that has been erased since is left out."""
    return "\n".join(_lines(thread, quotes))
