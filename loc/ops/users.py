"""Operations on a user, and on all the threads of a user or a collection."""

from typing import Annotated

from msgspec import Meta, Struct

from library_of_context.model.budgets import Budgets
from library_of_context.model.limits import MAX_TOKEN_BUDGET
from library_of_context.model.users import Memory, Note, ThreadSummary
from library_of_context.model.values import check_id
from library_of_context.ops.base import HowMany, Id, Op, R, Text, not_blank

NoteKey = Annotated[
    Id, Meta(description="A short name, such as diet. One in use replaces that note.")
]
NotesBudget = Annotated[int, Meta(ge=0, le=MAX_TOKEN_BUDGET, description="For all their notes.")]


class UserOp(Op[R], frozen=True, kw_only=True):
    user_id: Annotated[Id, Meta(description="The person. Use one id in all their conversations.")]


def check_note(text: str, key: str | None) -> None:
    not_blank("text", text)
    if key is not None:
        check_id("key", key)


class Remember(UserOp[Note], frozen=True, kw_only=True):
    text: Text
    key: NoteKey | None = None
    protected_token_budget: NotesBudget = Budgets().protected

    def check(self) -> None:
        check_note(self.text, self.key)


class ListNotes(UserOp[list[Note]], frozen=True, kw_only=True):
    pass


class ForgetNote(UserOp[bool], frozen=True, kw_only=True):
    key: Id


class ListedMemory(Struct, frozen=True):
    """A memory of an earlier page. Its other fields may be there too."""

    id: Id
    occurred_at: float | None = None


class ListMemories(UserOp[list[Memory]], frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    before: (
        Annotated[ListedMemory | Id, Meta(description="The last of the page before, or its id.")]
        | None
    ) = None
    hidden: Annotated[bool, Meta(description="List the hidden ones in their place.")] = False


class SearchMemories(UserOp[list[Memory]], frozen=True, kw_only=True):
    subject: Annotated[Text, Meta(description="Words, names or a question.")]
    max_results: HowMany = 8

    def check(self) -> None:
        not_blank("subject", self.subject)


class OnAMemory(UserOp[bool], frozen=True, kw_only=True):
    id: Annotated[Id, Meta(description="As a list or a search of their memories gives it.")]


class HideMemory(OnAMemory, frozen=True, kw_only=True):
    pass


class UnhideMemory(OnAMemory, frozen=True, kw_only=True):
    protected_token_budget: NotesBudget = Budgets().protected


class EraseMemory(OnAMemory, frozen=True, kw_only=True):
    pass


class IndexWords(UserOp[int | None], frozen=True, kw_only=True):
    """Store some segments of their index without waiting for vectors, as after a large import.

    The reply is the `after` to go on with, or None at the end.
    """

    after: int = 0


class ExportUser(UserOp[str], frozen=True, kw_only=True):
    pass


class ForgetUser(UserOp[int], frozen=True, kw_only=True):
    """The reply counts their threads."""


class Listed(Struct, frozen=True):
    """An item of an earlier page. Its other fields may be there too."""

    session_id: Id
    updated_at: float


class ListThreads(Op[list[ThreadSummary]], frozen=True, kw_only=True):
    user_id: Id | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    before: Listed | None = None


class ForgetCollection(Op[int], frozen=True, kw_only=True):
    name: Annotated[Id, Meta(description="The collection. It has no default, for safety.")]

    def check(self) -> None:
        check_id("name", self.name)


class ForgetIdle(Op[int], frozen=True, kw_only=True):
    days: Annotated[float, Meta(ge=0, le=10**6)]


class ForgetOlder(Op[int], frozen=True, kw_only=True):
    """The reply counts the events."""

    days: Annotated[float, Meta(ge=0, le=10**6)]
    user_id: Id | None = None
    timeout_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 3600  # a first run has much to do
