"""The one pager behind `prepare` and `govern`. It takes values and returns values.

A request extends the last one for as long as that fits, so that the provider's cache and its
signed reasoning stay good. When it no longer fits, a policy cuts: the agent's if tools have been
used lately, and otherwise the chat's. A new turn then gets its recalled text, which also stays
until the next cut.

The caller runs `plan`, searches for what the plan wants, and then runs `cut_for_recall` and
`finish`. Any of the three may first answer that it `Needed` more of the thread (see `view.py`).
"""

from typing import NamedTuple

from library_of_context.paging import agent
from library_of_context.paging.layout import Layout
from library_of_context.paging.planner import Paged, Planner
from library_of_context.paging.recalling import Found, Recalling, Wanted
from library_of_context.paging.settings import Settings
from library_of_context.paging.view import View, or_needed


class Plan(NamedTuple):
    """A request that fits, before anything is recalled for it."""

    paged: Paged
    wanted: Wanted | None  # None if it recalls nothing anew, as between the steps of a tool loop
    recalling: Recalling
    planner: Planner


@or_needed
def plan(thread: View, settings: Settings, previous: Layout, card: str | None = None) -> Plan:
    """Raises BudgetError if nothing fits. `card` is the text of the last one, if it was kept."""
    planner = Planner(thread, settings, previous)
    base, recalls_anew = planner.base()
    thread.frames(base.recalled)  # first, so that little is repeated if they need their sources
    recalling = Recalling(planner, from_thread=recalls_anew)
    paged = planner.extended(base, card)
    if isinstance(paged, str) and (unwrapped := agent.with_results_unwrapped(thread, base)):
        paged = planner.extended(unwrapped, card)
    if isinstance(paged, str):  # the reason for a cut
        paged = planner.cut(paged, recalling.memory_kept())
    if recalls_anew and not paged.cut and base.length < len(thread) and planner.policy is agent.cut:
        paged = planner.with_files_back(paged)
    if recalls_anew or recalling.chooses_memory(paged):
        return Plan(paged, recalling.wanted(paged), recalling, planner)
    if base.length < len(thread):
        paged = planner.with_files_back(paged)
    return Plan(paged, None, recalling, planner)


@or_needed
def cut_for_recall(plan: Plan, found: Found) -> Plan | None:
    """A plan with more room, if what was found is worth a cut. It wants a search of its own."""
    if not (plan.wanted and (cut := plan.recalling.roomier(plan.paged, plan.wanted, found))):
        return None
    tokens = min(plan.wanted.tokens, plan.planner.free(cut))
    return plan._replace(paged=cut, wanted=plan.recalling.wanted(cut, tokens))


@or_needed
def finish(plan: Plan, found: Found) -> Paged:
    paged = plan.recalling.filled(plan.paged, plan.wanted, found) if plan.wanted else plan.paged
    return plan.planner.with_valid_reasoning(paged)
