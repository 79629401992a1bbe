"""Operations on one thread's events and prompts."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from msgspec import Meta
from msgspec.structs import replace

from library_of_context.billing.catalogue import find_model
from library_of_context.dialects import DIALECTS
from library_of_context.dialects import DialectName as DialectName
from library_of_context.dialects.plain import check_parts, words_in
from library_of_context.dialects.refusals import Mend
from library_of_context.model.budgets import MIN_ROOM, Budgets
from library_of_context.model.errors import InputError
from library_of_context.model.limits import (
    MAX_ID_CHARS,
    MAX_MESSAGES,
    MAX_PARTS,
    MAX_TOKEN_BUDGET,
    MIN_TOKEN_BUDGET,
)
from library_of_context.model.plain import Json
from library_of_context.model.projects import Origin
from library_of_context.model.users import Note
from library_of_context.model.values import (
    INSTRUCTION_ROLES,
    ContextEvent,
    Dropped,
    GovernedPrompt,
    Match,
    Page,
    Receipt,
    Role,
    check_id,
)
from library_of_context.ops.base import (
    HowMany,
    Id,
    Ids,
    Offset,
    PageSize,
    R,
    Share,
    Text,
    ThreadOp,
    not_blank,
)
from library_of_context.ops.users import NoteKey, check_note

When = Annotated[str, Meta(max_length=64, description="When it happened, in ISO 8601.")]
EventId = Annotated[Id, Meta(description="Makes a retry safe: the same id is stored once.")]
Content = Annotated[
    Text | Annotated[list[Json], Meta(min_length=1, max_length=MAX_PARTS)],
    Meta(description="Text, or Chat Completions parts such as an image."),
]
Speaker = Annotated[Id, Meta(description="Who spoke, in a chat of several.")]


def _check_message(field: str, content: Content, name: str | None, *, may_be_blank: bool) -> None:
    if name is not None:
        check_id("name", name)
    if isinstance(content, list):
        check_parts(field, content)
        may_be_blank |= any(part["type"] != "text" for part in content)
    if not may_be_blank:
        not_blank(field, words_in(content))


class Budgeted(ThreadOp[R], frozen=True, kw_only=True):
    token_budget: Annotated[int, Meta(ge=MIN_TOKEN_BUDGET, le=MAX_TOKEN_BUDGET)] | None = None
    recent_token_budget: Annotated[int, Meta(ge=MIN_ROOM, le=MAX_TOKEN_BUDGET)] | None = None
    protected_token_budget: Annotated[int, Meta(ge=0, le=MAX_TOKEN_BUDGET)] | None = None
    max_books: HowMany | None = None
    memory_token_budget: Annotated[int, Meta(ge=0, le=MAX_TOKEN_BUDGET)] | None = None
    model: Annotated[Id, Meta(description="The model that will read the request.")] | None = None
    private: Annotated[
        bool, Meta(description="No other conversation may draw on it. It stays so.")
    ] = False
    team_ids: Ids = ()
    tokenizer: Literal["o200k_base", "cl100k_base"] | None = None  # by default, the model's
    remember: bool = True  # budgets left out keep their last value, and those given are kept

    @property
    def budgets(self) -> Budgets:
        return Budgets(*(getattr(self, name) for name in Budgets.__struct_fields__))

    @property
    def window(self) -> int | None:
        """0 if it is not known, so that an earlier model's is not remembered in its place."""
        known = find_model(self.model)
        return (known and known.window) or (0 if self.model else None)

    @property
    def encoding(self) -> str | None:
        return self.tokenizer or (known.tokenizer if (known := find_model(self.model)) else None)


class Writing(Budgeted[R], frozen=True, kw_only=True):
    event_id: EventId | None = None

    def idempotent(self, new_id: str) -> Self:
        return self if self.event_id else replace(self, event_id=new_id)


class Record(Writing[Receipt], frozen=True, kw_only=True):
    content: Content
    role: Role = "assistant"
    name: Speaker | None = None
    metadata: Json | None = None
    importance: Share | None = None
    protected: bool | None = None
    occurred_at: When | None = None
    reply_to: Annotated[Id, Meta(description="The user's message that it answers.")] | None = None
    last_asked: Id | None = None  # a governor's guess at `reply_to`, which holds while unanswered

    def check(self) -> None:
        _check_message("content", self.content, self.name, may_be_blank=self.role == "tool")
        if self.role in INSTRUCTION_ROLES and (self.name or isinstance(self.content, list)):
            raise InputError(f"A {self.role} message is text alone, with no parts and no `name`.")
        if self.reply_to and self.role not in ("assistant", "tool"):
            raise InputError("`reply_to` goes only with the role assistant or tool.")


class Protect(Writing[Receipt], frozen=True, kw_only=True):
    content: Text
    role: Role = "developer"
    label: Annotated[str, Meta(max_length=512)] | None = None
    importance: Share = 1.0

    def check(self) -> None:
        not_blank("content", self.content)


class Prepare(Writing[GovernedPrompt], frozen=True, kw_only=True):
    user_message: Content
    name: Speaker | None = None
    focus: Annotated[Text, Meta(description="What to recall, if not the message.")] | None = None
    system_prompt: Text = ""
    metadata: Json | None = None
    importance: Share = 0.5
    protected: bool = False
    occurred_at: When | None = None
    strict_freshness: bool = False

    def check(self) -> None:
        _check_message("user_message", self.user_message, self.name, may_be_blank=False)


class Build(Budgeted[GovernedPrompt], frozen=True, kw_only=True):
    focus: Text | None = None
    system_prompt: Text = ""
    strict_freshness: bool = False


class Govern(Budgeted[GovernedPrompt], frozen=True, kw_only=True):
    messages: Annotated[list[Json], Meta(min_length=1, max_length=MAX_MESSAGES)]
    dialect: DialectName = "openai"
    system: Text | list[Json | Text] | Json | None = None
    tools: list[Json] | None = None
    dropped: Annotated[
        Dropped | None, Meta(description="Why stored turns are missing from `messages`.")
    ] = None
    redact: Annotated[bool, Meta(description="Store a marker in place of each credential.")] = False
    fill: Annotated[
        bool, Meta(description="Use the whole budget, as for a summary that nothing will follow.")
    ] = False
    mend: Annotated[Mend | None, Meta(description="What the provider has just refused.")] = None
    media_bytes: Annotated[int, Meta(ge=1, description="The most for its files.")] | None = None
    shadow: Annotated[
        bool, Meta(description="Only measure: `messages` will be sent as they are.")
    ] = False
    origin: Origin | None = None

    def check(self) -> None:
        DIALECTS[self.dialect].system_texts(self.system)


class ReportUsage(Budgeted[float], frozen=True, kw_only=True):
    usage: Annotated[int | dict[str, Any], Meta(description="As the provider's reply gave it.")]


class Release(Budgeted[bool], frozen=True, kw_only=True):
    event_id: Id


class Flush(Budgeted[bool], frozen=True, kw_only=True):
    timeout_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 10


class RetryFailed(Budgeted[bool], frozen=True, kw_only=True):
    event_id: Id


class Status(Budgeted[Json], frozen=True, kw_only=True):
    pass


class Turn(NamedTuple):
    reply: str | None  # if the turn is finished
    reply_id: str  # for its next reply


class FindTurn(Budgeted[Turn], frozen=True, kw_only=True):
    turn_id: Annotated[str, Meta(max_length=MAX_ID_CHARS - len(":assistant:9999"))]
    again: bool = False  # rewind to its reply


class RecordReply(Record, frozen=True, kw_only=True):
    """A turn's reply, or a piece of it. If an event has the `reply_id`, that one stands."""

    reply_id: Id | None = None


class Rebuild(Build, frozen=True, kw_only=True):
    """The prompt for a reply that is being regenerated."""

    question_id: Id


class ListEvents(Budgeted[list[ContextEvent]], frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    before: Annotated[int, Meta(ge=0, description="A sequence.")] | None = None


class Rewind(Budgeted[int], frozen=True, kw_only=True):
    event_id: Id


class KeepNote(Budgeted[Note], frozen=True, kw_only=True):
    """For the thread's user, within the thread's protected budget."""

    text: Text
    key: NoteKey | None = None

    def check(self) -> None:
        check_note(self.text, self.key)


class Hide(Budgeted[bool], frozen=True, kw_only=True):
    """Keep a message and its reply, or a note, from the user's other threads, for a model.

    The turn in hand is hidden too, as the request to forget and its answer may repeat the text.
    """

    id: Annotated[Id, Meta(description="A message's id, from a search, or a note's key.")]


class Search(Budgeted[list[Match]], frozen=True, kw_only=True):
    subject: Text
    max_results: HowMany = 8
    with_books: Annotated[bool, Meta(description="Also search the books that it sees.")] = False


class Read(Budgeted[Page], frozen=True, kw_only=True):
    event_id: Id
    offset: Offset = 0
    max_chars: PageSize = 8000
    pattern: Annotated[
        str | None,
        Meta(description="A regular expression. Gives only the lines or records that match."),
    ] = None
    with_images: Annotated[bool, Meta(description="Also give the event's images.")] = False


class Forget(Budgeted[bool], frozen=True, kw_only=True):
    event_id: Id


class ForgetThread(Budgeted[bool], frozen=True, kw_only=True):
    pass
