"""What a desk was last laid out with."""

from msgspec import Struct

from library_of_context.model.plain import Json


class DeskOptions(Struct, frozen=True, omit_defaults=True):
    token_budget: int = 4000
    max_books: int = 12
    catalog_filters: Json | None = None
    keep_open: tuple[str, ...] = ()
    leave_shelved: tuple[str, ...] = ()
    team_ids: tuple[str, ...] = ()
