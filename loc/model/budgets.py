"""Token budgets and their defaults."""

from msgspec import Struct

from library_of_context.model.errors import InputError

DEFAULT_TOKEN_BUDGET = 12_000  # it fits a small model's window, with room for the reply
_PROTECTED_ONE_IN = 6  # protected text is in every request, so by default it gets a small share
DEFAULT_MEMORY_BUDGET = 4000  # all that most users have typed, or the best of a heavy user's
# A window holds the reply too. OpenAI keeps 128,000 for it, out of 400,000 or more.
_REPLY_ONE_IN, _MOST_FOR_REPLY = 3, 128_000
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
    window: int | None = None  # the model's, if it is known

    @property
    def total(self) -> int:
        """The budget that was given, if the window can hold it. Otherwise what a reply leaves."""
        if not self.window or (self.token_budget and self.token_budget <= self.window):
            return self.token_budget or DEFAULT_TOKEN_BUDGET
        return self.window - min(self.window // _REPLY_ONE_IN, _MOST_FOR_REPLY)

    def require_for(self, model: str | None) -> None:
        if model and not (self.token_budget or self.window):
            raise InputError(
                "The context window of that `model` is not known. Check its name, or give a "
                "`token_budget` too."
            )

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
