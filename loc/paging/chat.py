"""The cut policy for a chat: keep an unbroken run of the newest turns.

A history that fits is kept whole. Otherwise the cut is deep, because it loses the provider's
cache: many turns then append before the next one, and each of them is cheap. What is older comes
back through recall when a turn needs it.

In order, a cut keeps what carries state, the current turn, the exchange that the user is replying
to, and then earlier turns up to a fifth of the room.
"""

from collections.abc import Sequence

from library_of_context.model.counting import MESSAGE_OVERHEAD
from library_of_context.paging import sizes
from library_of_context.paging.draft import Draft, Situation
from library_of_context.paging.layout import Layout

_WORTH_SHOWING = 100  # tokens; a smaller excerpt is mostly its marker


def recall_room(room: int, recent: int | None) -> int:
    """The most that recall is offered when a cut has to make room for it."""
    window = sizes.CHAT * room if recent is None else sizes.RECENT * recent
    return max(0, room - int(window))


def cut(situation: Situation) -> Layout:
    draft = Draft(situation)
    draft.take_state_and_user_turn()
    newest = situation.newest
    if newest.start not in draft.held:
        draft.take_shortened_if_over(newest, draft.free)

    ceiling = situation.room - situation.for_recall
    usual = min(ceiling, situation.room - recall_room(situation.room, situation.recent))
    most = min(ceiling, situation.recent or ceiling)
    earlier = _groups_within(situation, draft, ceiling)
    turn = [group for group in earlier if group.start > situation.user_turn >= 0]
    older = range(situation.first, earlier[-1].start if earlier else newest.start)
    if _all_held(draft, older) and _total(draft, earlier) <= most:
        turn = earlier  # the whole history fits
    elif not _all_held(draft, range(situation.user_turn, older.stop)):
        turn = []  # it is too long to be kept whole
    for group in turn:
        draft.take(group)

    exchange = most if situation.recent else min(most, int(sizes.LAST_EXCHANGE * situation.room))
    _take_window(situation, draft, usual, exchange)
    return draft.layout()


def _total(draft: Draft, groups: Sequence[range]) -> int:
    return draft.tokens + sum(map(draft.size, groups))


def _all_held(draft: Draft, positions: range) -> bool:
    return all(position in draft.held for position in positions)


def _groups_within(situation: Situation, draft: Draft, tokens: int) -> list[range]:
    """The newest groups that could be added whole, with the draft still within `tokens`.

    Past the current turn they only tell whether all of the history fits, so the reading stops
    once the overhead of the remaining messages rules that out.
    """
    groups, total = [], draft.tokens
    for group in situation.groups_back():
        if group.start not in draft.held:
            total += draft.size(group)
            if total > tokens:
                break
            groups.append(group)
            least = MESSAGE_OVERHEAD * (group.start - situation.first - len(draft.held))
            if group.start < situation.user_turn and total + least > tokens:
                break
    return groups


def _take_window(situation: Situation, draft: Draft, usual: int, exchange: int) -> None:
    """Go back until the draft has `usual` tokens, or `exchange` for the last two groups."""
    window: list[range] = []
    total, clips = draft.tokens, {}
    for group in situation.groups_back():
        if group.start in draft.held:
            continue
        limit = exchange if len(window) < 2 else usual
        if not window and limit - total >= _WORTH_SHOWING:
            clips = draft.clips_to_fit(group, limit - total)
        total += draft.size(group, clips)
        if total > limit:
            break
        window.append(group)
    # Some chat APIs want the user first. The reply just before their turn stays anyway.
    while len(window) > 1 and situation.thread.role(window[-1].start) != "user":
        if not any(situation.thread.role(group.start) == "user" for group in window):
            break
        window.pop()
    for group in window:
        draft.take(group, clips)
