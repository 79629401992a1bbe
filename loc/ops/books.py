"""Operations on a collection's books."""

from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from library_of_context.model.books import Shelf, visible
from library_of_context.model.errors import InputError
from library_of_context.model.events import sequence_in
from library_of_context.model.plain import Json
from library_of_context.model.values import ContextRecord, ContextScope, Document, Page, SearchHit
from library_of_context.ops.base import (
    HowMany,
    Id,
    Ids,
    Offset,
    Op,
    PageSize,
    R,
    Share,
    Text,
    UserId,
    not_blank,
)
from library_of_context.text.chapters import Section

Source = Annotated[str, Meta(max_length=4096, description="Where the text is from.")]
Filters = Annotated[Json, Meta(description="Metadata to match exactly; a list means any of.")]


def _not_an_event(book_id: str | None) -> None:
    if book_id and sequence_in(book_id) is not None:
        raise InputError(
            "That id names an event, which cannot be changed. Use another, or `forget`."
        )


class Shelving(Op[R], frozen=True, kw_only=True):
    catalog: Annotated[Json, Meta(description="Metadata to filter by.")] | None = None
    importance: Share = 0.5
    scope: ContextScope = ContextScope.PROJECT
    owner_session_id: Annotated[Id, Meta(description="With the thread scope only.")] | None = None
    team_id: Annotated[Id, Meta(description="With the team scope only.")] | None = None
    user_id: (
        Annotated[Id, Meta(description="With the personal scope, or a user's thread.")] | None
    ) = None

    @property
    def shelf(self) -> Shelf:
        return Shelf.of(self.scope, self.owner_session_id, self.team_id, self.user_id)

    def check(self) -> None:
        _ = self.shelf


class Shelve(Shelving[ContextRecord], frozen=True, kw_only=True):
    text: Text
    book_id: Annotated[Id, Meta(description="An id in use replaces that book.")] | None = None
    source: Source = "manual"
    shelf_life_seconds: Annotated[float, Meta(gt=0, le=10**11)] | None = None

    def check(self) -> None:
        super().check()
        not_blank("text", self.text)
        _not_an_event(self.book_id)

    def idempotent(self, new_id: str) -> Self:
        return self if self.book_id else replace(self, book_id=new_id)


class Chunking(Shelving[list[ContextRecord]], frozen=True, kw_only=True):
    source: Source
    chapter_tokens: Annotated[int, Meta(ge=8, le=100_000)] = 450
    overlap_tokens: Annotated[int, Meta(ge=0)] = 60

    def check(self) -> None:
        super().check()
        not_blank("source", self.source)
        if self.overlap_tokens >= self.chapter_tokens:
            raise InputError(
                f"The overlap ({self.overlap_tokens} tokens) must be less than the chunk size "
                f"({self.chapter_tokens}). Give a smaller overlap."
            )


class ShelveDocument(Chunking, frozen=True, kw_only=True):
    text: Text
    replace_edition: Annotated[bool, Meta(description="Drop this source's old chapters.")] = False

    def check(self) -> None:
        super().check()
        not_blank("text", self.text)


class ShelveSections(Chunking, frozen=True, kw_only=True):
    """What was read from a file."""

    sections: tuple[Section, ...]
    replace_edition: bool = True


class ShelveFile(Chunking, frozen=True, kw_only=True):
    """A front-end reads the file, which is slow, and sends the actors a `ShelveSections`."""

    data: Annotated[bytes, Meta(description="The file. The suffix of `source` is its own.")]


class Looking(Op[R], frozen=True, kw_only=True):
    """With no `scopes`: the project, and the session, teams and user that are named."""

    scopes: tuple[ContextScope, ...] | None = None
    session_id: Annotated[Id, Meta(description="Also look in this conversation.")] | None = None
    team_ids: Ids = ()
    user_id: UserId | None = None

    @property
    def shelves(self) -> tuple[Shelf, ...]:
        scopes = ContextScope if self.scopes is None else self.scopes
        return visible(scopes, self.session_id, self.team_ids, self.user_id)

    def check(self) -> None:
        if ContextScope.PERSONAL in (self.scopes or ()) and self.user_id is None:
            raise InputError("Give `user_id` with the personal scope.")


class Consult(Looking[list[SearchHit]], frozen=True, kw_only=True):
    subject: Annotated[Text, Meta(description="Words, names or a question.")]
    max_books: HowMany = 8
    catalog_filters: Filters | None = None
    minimum_relevance: Share = 0.0


class GetBook(Looking[ContextRecord | None], frozen=True, kw_only=True):
    book_id: Id


class ReadBook(Looking[Page], frozen=True, kw_only=True):
    book_id: Id
    offset: Offset = 0
    max_chars: PageSize = 20_000


class DeleteBook(Looking[bool], frozen=True, kw_only=True):
    book_id: Id

    def check(self) -> None:
        super().check()
        _not_an_event(self.book_id)


class ListDocuments(Looking[list[Document]], frozen=True, kw_only=True):
    pass


class DeleteDocument(Looking[bool], frozen=True, kw_only=True):
    source: Source


class Promote(Op[ContextRecord], frozen=True, kw_only=True):
    book_id: Id
    target_scope: ContextScope
    source_session_id: Id | None = None
    promoted_book_id: Id | None = None
    target_team_id: Id | None = None
    user_id: UserId | None = None

    def check(self) -> None:
        if self.target_scope not in (ContextScope.PROJECT, ContextScope.TEAM):
            raise InputError("`target_scope` must be project or team.")
        if (self.target_scope == ContextScope.TEAM) != (self.target_team_id is not None):
            raise InputError("Give `target_team_id` with the team scope, and only with it.")
        _not_an_event(self.promoted_book_id)


class Purge(Op[int], frozen=True, kw_only=True):
    pass


class Stats(Op[Json], frozen=True, kw_only=True):
    pass


class Reembed(Op[None], frozen=True, kw_only=True):
    """Make this process's embedder the database's, and queue every text for it."""

    timeout_seconds: float = 3600  # the model may have to be downloaded


class Settle(Op[bool], frozen=True, kw_only=True):
    """Wait until the model has loaded and nothing is left to embed."""

    timeout_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 10
