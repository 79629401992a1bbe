"""Operations on a thread's desk."""

from typing import Annotated

from msgspec import Meta

from library_of_context.model.desks import DeskOptions
from library_of_context.model.plain import Json
from library_of_context.model.values import WorkingSet
from library_of_context.ops.base import HowMany, Id, Ids, Op, Text, ThreadOp, not_blank
from library_of_context.ops.books import Filters


class LayOut(ThreadOp[WorkingSet], frozen=True, kw_only=True):
    subject: Annotated[Text, Meta(description="What the work is about now.")]
    token_budget: Annotated[int, Meta(ge=1, le=128_000)] = 4000
    max_books: HowMany = 12
    catalog_filters: Filters | None = None
    keep_open: Annotated[Ids, Meta(description="Book ids to pin.")] = ()
    leave_shelved: Ids = ()
    team_ids: Ids = ()

    @property
    def options(self) -> DeskOptions:
        return DeskOptions(*(getattr(self, name) for name in DeskOptions.__struct_fields__))

    def check(self) -> None:
        not_blank("subject", self.subject)


class Watch(LayOut, frozen=True, kw_only=True):
    interval_seconds: Annotated[float, Meta(ge=0.01, le=10**7)] = 30.0


class ChangeSubject(ThreadOp[WorkingSet], frozen=True, kw_only=True):
    subject: Text

    def check(self) -> None:
        not_blank("subject", self.subject)


class GetDesk(ThreadOp[WorkingSet | None], frozen=True, kw_only=True):
    pass


class StopWatch(ThreadOp[bool], frozen=True, kw_only=True):
    pass


class ListWatches(Op[list[Json]], frozen=True, kw_only=True):
    user_id: Id | None = None  # only theirs
