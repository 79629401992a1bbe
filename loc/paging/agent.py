"""The cut policy for an agent: keep its working set, so that it can take its next step.

A cut takes these in order, each as far as the room allows:

1. What carries state, and the user's newest message.
2. The user's earlier messages, as the user's own turns.
3. The open to-dos, and the plan or list that the user agreed to.
4. The newest step, whole if it fits, and the few before it with their long outputs as stubs.
5. A line for each action, and then for each look-up with a short result.
6. The files and the records that the request names.
7. Passages of what the agent has read and written, by their worth, until the request has its
   size after a cut. Only passages that are still true are taken.

The index card lists the to-dos and the other steps, and quotes the passages from those steps.
Each cut chooses afresh from the whole history, so a file that was paged out can come back.

Between cuts, an agent that starts a to-do or returns to a file gets the best passages for it
appended to that step's result. That costs their own tokens, where a cut would cost the cache.
In the same way a new turn gets the records that it asks for.
"""

from msgspec.structs import replace

from library_of_context.paging.calls import calls_in
from library_of_context.paging.card import Card
from library_of_context.paging.chooser import Chooser
from library_of_context.paging.draft import Draft, Situation
from library_of_context.paging.items import LOOK_AROUND, Thread, groups_back, leading
from library_of_context.paging.layout import LEAD_IN, Clip, Clips, Layout, Quote, joined, spans_of
from library_of_context.paging.sizes import ACTING, CODING, LAST_REQUEST, AgentSizes
from library_of_context.paging.survey import Survey
from library_of_context.paging.user_words import LEAST_OF_A_MESSAGE, take_user_words
from library_of_context.text.unwrapping import is_wrapped

# Shares of the room.
_TURN_RECALL, _STEP_RECALL = 0.1, 0.04  # small, as recalled text is not in the cache
_ACTING_RECALL = 0.05  # for a turn after a cut, whose card has the results that recall would find
_PAGE_IN = 0.12  # at one step
# Tokens.
_LEAST_CARD, _MOST_CARD = 60, 2000  # besides the to-dos and the quotes
_MOST_RECALL = 4000  # recall gains little beyond this

_WORTH_UNWRAPPING = 1500  # characters; a shorter result saves less than its marker takes
_VALUES_FILL = 0.65  # at most, of what is free; with more, the next cut follows at once
_LOOK_UPS = 0.15  # of the room for values, at least; long results have most of the ids
_LIKELY = -2  # the least worth of a unit that may take a request past its usual size
_WORTH_PAGING_IN = -0.9  # about a passage of a long file that has just been touched


def recall_room(room: int, *, looping: bool, acts: bool = False) -> int:
    """The most that recall is offered: for a new turn, or for books at a cut in a tool loop."""
    share = _STEP_RECALL if looping else _ACTING_RECALL if acts else _TURN_RECALL
    return min(int(share * room), _MOST_RECALL)


def cut(situation: Situation) -> Layout:
    thread, room = situation.thread, situation.room
    survey = Survey(thread, range(situation.first, len(thread)))
    draft, chooser = Draft(situation), Chooser(survey)
    sizes = LAST_REQUEST if situation.is_last else CODING if survey.is_coding else ACTING

    draft.take_state_and_user_turn()
    take_user_words(situation, survey, draft, chooser, int(sizes.user_words * room))
    for_todos = sum(thread.count(f"{todo}\n") for todo in survey.todos)
    for_todos += _LEAST_CARD // 2  # for the card's own frame and heading
    for_todos = draft.set_aside(min(for_todos, draft.spare // 2))
    _take_agreed(situation, survey, draft, sizes)
    _take_newest(situation, survey, draft, chooser, sizes)

    # All that follows shares what is left under `usual`. Some of it may go past that, up to `most`.
    for_card = min(max(int(sizes.card * room), _LEAST_CARD), _MOST_CARD)
    most = room - situation.for_recall - for_card
    usual = min(most, int(sizes.request * room) - for_card)
    usual = max(usual, draft.tokens + int(sizes.least_fill * (most - draft.tokens)))
    for_steps = min(usual, draft.tokens + int(sizes.latest_steps * room))
    stubbed = _take_latest_steps(survey, draft, chooser, for_steps)

    def up_to(share: float) -> int:
        return min(int(share * room), most - draft.tokens)

    card = Card(survey, draft.held.keys(), situation.read_tool)
    for_actions = draft.set_aside(card.for_actions(up_to(sizes.actions), thread.count))
    free = most - draft.tokens
    lasting = free + draft.size(situation.newest, draft.held)  # a large newest step soon goes
    for_values = draft.tokens + int(min(sizes.values * lasting, _VALUES_FILL * free))
    for_look_ups = card.for_look_ups(
        max(usual - draft.tokens, int(_LOOK_UPS * (for_values - draft.tokens))), thread.count
    )
    for_lines = for_actions + draft.set_aside(for_look_ups)

    chooser.count_as_shown(draft.held)
    paged_out = [view for view in survey.files.views if view.slot.position not in draft.held]
    views = [*paged_out, *(view for view in survey.files.views if view.call.step in stubbed)]
    draft.set_aside(chooser.choose_whole(survey.asked_for(views), up_to(sizes.named_files)))
    draft.set_aside(
        chooser.choose(views, up_to(sizes.named_files), wanted=lambda passage: passage.is_asked_for)
    )
    draft.set_aside(chooser.choose(views, for_values - draft.tokens, _LIKELY))
    draft.set_aside(chooser.choose(views, usual - draft.tokens))
    free = draft.free
    for step in stubbed:
        draft.take(step, chooser.clips(step))

    quotes = chooser.quotes(paged_out)
    entries = card.sized(for_todos + min(for_card, free), thread.count, for_lines, quotes)
    return replace(
        draft.layout(), card=entries, quotes={LEAD_IN: quotes} if entries and quotes else {}
    )


def page_in(thread: Thread, layout: Layout, room: int, free: int) -> tuple[Quote, ...]:
    """Passages to add to the newest message of a request that extends the last one."""
    is_new_turn = thread.role(len(thread) - 1) == "user"
    if not layout.cut_at or not (is_new_turn or _turns_to_something(thread, layout)):
        return ()
    survey = Survey(thread, range(leading(thread), len(thread)))
    chooser, clips = Chooser(survey), layout.clips
    quoted = (quote for quotes in layout.quotes.values() for quote in quotes)
    chooser.count_as_shown({p: clips.get(p, {}) for p in layout.positions()}, quoted)
    tokens = min(int(_PAGE_IN * room), free // 2)
    if is_new_turn:
        views = [view for view in survey.files.views if view.outline is not None]
        chooser.choose(views, tokens, wanted=lambda passage: passage.is_asked_for)
    else:
        views = [view for view in survey.files.views if view.files and view.outline is None]
        chooser.choose(views, tokens, _WORTH_PAGING_IN)
    return chooser.quotes(views)


def _turns_to_something(thread: Thread, layout: Layout) -> bool:
    """Whether the newest step starts a to-do, or edits a file for the first time since the cut."""
    steps = groups_back(thread, range(layout.start, len(thread)))
    calls = calls_in(thread, next(steps))
    if not (calls and calls[-1].outputs and calls[-1].answered_at == len(thread) - 1):
        return False
    if any(call.plans and "progress" in " ".join(call.identity) for call in calls):
        return True
    edited = {change.file for call in calls for change in call.changes if not change.replaces_all}
    for step in steps:
        if not edited or step.start < layout.cut_at:
            break
        edited -= {change.file for call in calls_in(thread, step) for change in call.changes}
    return bool(edited)


def _take_agreed(situation: Situation, survey: Survey, draft: Draft, sizes: AgentSizes) -> None:
    start, spare = draft.tokens, draft.spare
    for number, group in enumerate(survey.agreed):
        share = sizes.agreed_before if number else sizes.agreed
        left = min(int(share * situation.room), spare) - (draft.tokens - start)
        if group != situation.newest and left > LEAST_OF_A_MESSAGE:
            draft.take_within(group, left)


def _take_newest(
    situation: Situation, survey: Survey, draft: Draft, chooser: Chooser, sizes: AgentSizes
) -> None:
    """If it cannot fit: of files the best passages, and of other output its ends and errors."""
    newest = situation.newest
    if newest.start in draft.held or not newest:
        return
    room = min(draft.free, int(sizes.oversized * situation.room))
    views = survey.views_of[newest]
    clips = _unwrapped(situation.thread, newest) if draft.size(newest) > room else {}
    if draft.size(newest, clips) <= draft.free:
        draft.take(newest, clips)
        return
    if views and all(
        view.files and view.outline is None and view.passages and not view.is_written
        for view in views
    ):
        chooser.choose(views, room - draft.size(newest, chooser.clips(newest)))
        clips = chooser.clips(newest)
        if chooser.chosen and draft.size(newest, clips) <= draft.free:
            draft.take(newest, clips)
            return
    draft.take_within(newest, room)


def _unwrapped(thread: Thread, positions: range) -> dict[int, Clips]:
    """All that long results say, without envelopes, whose escapes may take half the tokens."""
    clips: dict[int, Clips] = {position: {} for position in positions}
    for position in positions:
        item = thread[position]
        for index, part in enumerate(item.clippable):
            is_long = part.kind == "output" and len(part.text) > _WORTH_UNWRAPPING
            if is_long and is_wrapped(part.text):
                clips[position][index] = Clip(((0, len(item.outline(index).text)),), outlined=True)
    return clips


def with_results_unwrapped(thread: Thread, layout: Layout) -> Layout | None:
    """The last request and the step since, for when that would fit only so. It spares a cut."""
    new = range(layout.length, len(thread))
    if not (0 < len(new) <= LOOK_AROUND and any((clips := _unwrapped(thread, new)).values())):
        return None
    return replace(layout, spans=joined([*layout.spans, *spans_of(clips)]), length=len(thread))


def _take_latest_steps(survey: Survey, draft: Draft, chooser: Chooser, limit: int) -> list[range]:
    """An unbroken run, so that the model sees what it has just done. Returns the steps taken."""
    taken = []
    for step in reversed(survey.steps):
        if step.start in draft.held:
            written = (view.slot for view in survey.views_of[step] if view.is_written)
            if any(slot.index in draft.held[slot.position] for slot in written):
                break  # what an earlier step wrote would pass for the latest
            continue
        clips = chooser.clips(step)
        if draft.tokens + draft.size(step, clips) > limit:
            break
        draft.take(step, clips)
        taken.append(step)
    return taken
