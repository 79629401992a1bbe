"""Keep what the user said to an agent: their messages, and what they answered through a tool.

All stay whole while they fit in their share. Then the longest become excerpts. When even that is
too much, messages go: repeats first, and then long ones before short ones, as a rule is short.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from library_of_context.hosts.wrappers import directs_the_agent
from library_of_context.paging.calls import calls_in
from library_of_context.paging.chooser import Chooser
from library_of_context.paging.draft import Draft, Situation
from library_of_context.paging.items import LOOK_AROUND, Item
from library_of_context.paging.layout import Clips
from library_of_context.paging.shortening import MARKER_TOKENS, level
from library_of_context.paging.survey import Survey

LEAST_OF_A_MESSAGE = 150  # tokens; with less, an excerpt says too little
# Of a message's age in messages, beside its size. One from 200 messages ago must be under half the
# size of a new one to be kept in its place.
_AGE_WEIGHT = 0.15
_LATEST = 3  # messages that stay whatever their size, as the request may refer to them
_MOST_READ = 1000  # of the newest messages, and again of the first; this bounds a cut's time


class _Said(NamedTuple):
    group: range
    clips: dict[int, Clips]  # for what else the group holds
    tokens: int  # with the gap after it


def has_directions_beside_results(item: Item) -> bool:
    """Whether a host has put the user's words, or a skill's, in a message with tool results."""
    texts = (part.text for part in item.parts if part.kind == "text")
    return bool(item.results) and any(map(directs_the_agent, texts))


def _messages(situation: Situation, survey: Survey, draft: Draft) -> Iterator[_Said]:
    turns, before = survey.user_turns, set(situation.sent_before)
    read = {*turns[:_MOST_READ], *turns[-_MOST_READ:], *before.intersection(turns)}
    situation.thread.require(sorted(read), around=1)
    for group in map(situation.group_at, sorted(read.difference(draft.held))):
        yield _Said(group, {}, draft.size(group) + MARKER_TOKENS)


def _answers(
    situation: Situation, survey: Survey, draft: Draft, chooser: Chooser
) -> Iterator[_Said]:
    """A host may put the user's words in a tool's result, or beside it."""
    thread = situation.thread
    older = range(situation.first, survey.steps[0].start)
    kept = [p for p in situation.sent_before if p in older and thread.role(p) == "tool"]
    thread.require(kept, around=LOOK_AROUND)
    steps = [
        (step, calls_in(thread, step)) for step in dict.fromkeys(map(situation.group_at, kept))
    ]
    for step, calls in [*steps, *survey.calls_of.items()]:
        asking = [call for call in calls if call.asks_the_user]
        has_words = any(has_directions_beside_results(thread[p]) for p in step)
        # A step that is held for its reasoning may have been shortened.
        is_whole = step.start in draft.held and not any(map(draft.held.get, step))
        if (asking or has_words) and step != situation.newest and not is_whole:
            clips = draft.clips_to_fit(step, 0)
            clips |= {p: some for p, some in chooser.clips(step).items() if thread[p].results}
            for call in asking:
                # An answer needs its question, but not the edit that it refused.
                question = [] if call.is_coding or call.plans else call.arguments
                for slot in (*question, *call.outputs):
                    clips.get(slot.position, {}).pop(slot.index, None)
            yield _Said(step, clips, draft.size(step, clips) + MARKER_TOKENS)


def _best_first(situation: Situation, said: list[_Said]) -> list[_Said]:
    """The first message, which usually states the task, and the latest; then the shortest."""
    thread, seen = situation.thread, set[tuple[str, ...]]()
    burdens: dict[range, float] = {}
    for age, one in enumerate(said := sorted(said, key=lambda one: -one.group.start)):
        words = tuple(thread[position].event.content for position in one.group)
        burden = math.log(one.tokens) + _AGE_WEIGHT * math.log1p(age)
        burdens[one.group] = 0 if age < _LATEST else math.inf if words in seen else burden
        seen.add(words)
    burdens |= {one.group: -1 for one in said[-1:]}
    return sorted(said, key=lambda one: burdens[one.group])


def take_user_words(
    situation: Situation, survey: Survey, draft: Draft, chooser: Chooser, tokens: int
) -> None:
    room = max(0, min(tokens, draft.spare))
    said = [*_messages(situation, survey, draft), *_answers(situation, survey, draft, chooser)]
    kept, least = [], 0
    for one in _best_first(situation, said):
        if least + (size := min(one.tokens, LEAST_OF_A_MESSAGE)) <= room:
            kept.append(one)
            least += size
    cap = level([one.tokens for one in kept], room)
    for one in kept:
        draft.set_aside(MARKER_TOKENS)
        if one.tokens <= cap:
            draft.take(one.group, one.clips)
        else:
            draft.take_within(one.group, cap - MARKER_TOKENS)
