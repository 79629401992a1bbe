"""Token budgets and their defaults."""

from msgspec import Struct

from library_of_context.model.errors import InputError

DEFAULT_TOKEN_BUDGET = 12_000  # it fits a small model's window, with room for the reply
_PROTECTED_ONE_IN = 6  # protected text is in every request, so by default it gets a small share
DEFAULT_MEMORY_BUDGET = 4000  # all that most users have typed, or the best of a heavy user's
MIN_ROOM = 64  # what the system text and protected events must leave for the conversation


class Budgets(Struct, frozen=True, omit_defaults=True):
    """The budgets as given. One that is None follows `token_budget`.

    With no `recent_token_budget`, recent turns may take all the room that is free.
    """

    token_budget: int | None = None
    recent_token_budget: int | None = None
    protected_token_budget: int | None = None
    max_books: int | None = None
    memory_token_budget: int | None = None

    @property
    def total(self) -> int:
        return self.token_budget or DEFAULT_TOKEN_BUDGET

    @property
    def protected(self) -> int:
        given = self.protected_token_budget
        return self.total // _PROTECTED_ONE_IN if given is None else given

    def over(self, earlier: "Budgets") -> "Budgets":
        """These budgets, with each one left out taken from `earlier`."""
        pairs = ((getattr(self, name), getattr(earlier, name)) for name in self.__struct_fields__)
        merged = Budgets(*(old if new is None else new for new, old in pairs))
        for name, part in (
            ("recent", merged.recent_token_budget or 0),
            ("protected", merged.protected),
        ):
            if part >= merged.total:
                raise InputError(
                    f"`{name}_token_budget` ({part}) must be less than `token_budget` "
                    f"({merged.total}). Give a smaller one, or a larger `token_budget`."
                )
        return merged
