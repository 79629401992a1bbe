"""What a request is built from besides its thread, and the room that this leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from library_of_context.billing.economy import Economy
from library_of_context.dialects.refusals import Mend
from library_of_context.model.budgets import MIN_ROOM, Budgets
from library_of_context.model.errors import BudgetError
from library_of_context.paging.items import BYTES
from library_of_context.paging.render import Fixed, Renderer, Rendering
from library_of_context.paging.view import View

_NEGLIGIBLE_TOKENS = 3  # an empty part takes this much for its frame, and an error leaves it out
_BYTES_A_TOKEN = 8  # of text as JSON. English takes four or five, and an escaped character six.


@dataclass(frozen=True)
class Settings:
    """All that one request is built from, besides the thread."""

    budgets: Budgets
    fixed: Fixed = field(default_factory=Fixed)
    scale: float = 1.0  # the provider's tokens for each of ours
    focus: str | None = None
    team_ids: Sequence[str] = ()  # whose books may be recalled
    fill: bool = False  # nothing will follow, as when a host asks for a summary: use all the room
    media_bytes: int | None = None  # the most for files, if less than the provider is known to take
    mend: Mend | None = None  # the provider has refused the last request
    economy: Economy | None = None  # None if the model's prices are not known


def media_limits(thread: View, settings: Settings) -> dict[str, int]:
    """Files get the bytes that a full budget of text would leave, and at least half."""
    if not (counts := thread.dialect.media_limits):
        return {}
    most = thread.dialect.request_bytes
    for_files = max(most // 2, most - _BYTES_A_TOKEN * settings.budgets.total)
    return {**counts, BYTES: min(for_files, settings.media_bytes or for_files)}


def check_room(thread: View, settings: Settings) -> None:
    """Raise BudgetError if the settings leave too little room for any message."""
    room_left(Renderer(thread, settings.fixed), settings)


def room_left(render: Renderer, settings: Settings) -> int:
    fixed = render.without_conversation()
    room = int(settings.budgets.total / settings.scale) - fixed.tokens
    if room <= MIN_ROOM:
        raise too_large(fixed, settings, {"the least for any message": MIN_ROOM + 1})
    return room


def too_large(rendering: Rendering, settings: Settings, more: dict[str, int]) -> BudgetError:
    names = {"system": "system text", "tools": "tool definitions", "protected": "protected text"}
    sizes = {label: rendering.spending[name] for name, label in names.items()} | more
    sizes["the safety margin"] = round(sum(sizes.values()) * (settings.scale - 1))
    listed = ", ".join(
        f"{label} {tokens}" for label, tokens in sizes.items() if tokens > _NEGLIGIBLE_TOKENS
    )
    total, budget = sum(sizes.values()), settings.budgets.total
    return BudgetError(
        f"The request needs {total} tokens ({listed}), which is {max(1, total - budget)} over the "
        f"budget of {budget}. Raise `token_budget`, or shorten or release some of these."
    )
