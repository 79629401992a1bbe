"""How large a request is kept when the model's prices are known, and its window leaves a choice.

The policies size a cut by shares of their room. A window of a million tokens would make each of
those far too large, so they are given a working room instead. It is no limit: a request grows past
it until a cut pays, and it is widened for what a cut must keep whole.
"""

from collections.abc import Iterable

from library_of_context.paging.items import groups_back, leading
from library_of_context.paging.settings import Settings
from library_of_context.paging.sizes import ACTING, CODING
from library_of_context.paging.survey import Survey
from library_of_context.paging.user_words import has_directions_beside_results
from library_of_context.paging.view import View

# Tokens. An agent's cut then keeps about 20,000. With fewer, it starts to lose files that it needs.
_WORKING_ROOM = 54_000
WHOLE_ONE_IN = 2  # the policies let what must stay whole take about half of their room
LEAST_KEPT = min(CODING.request, ACTING.request)  # of the working room, by an agent's cut


def working_room(room: int, settings: Settings) -> int:
    """`room` is what the budget leaves."""
    return min(room, _WORKING_ROOM) if settings.economy else room


def tokens_with_newest(thread: View, positions: Iterable[int]) -> int:
    """Of these events and the newest step."""
    newest = next(groups_back(thread, range(leading(thread), len(thread))), ())
    thread.require(whole := {*positions, *newest})
    return sum(item.tokens for item in thread.at(whole))


def with_the_users_words(survey: Survey) -> list[int]:
    """Their messages, and the results that a host has put some of their words beside."""
    thread = survey.thread
    in_steps = (p for step in survey.steps for p in step)
    beside = (p for p in in_steps if has_directions_beside_results(thread[p]))
    return [*survey.user_turns, *beside]
