"""What all operations share, and the one place where input is checked."""

from collections.abc import Mapping
from typing import Annotated, Any, Generic, TypeVar, get_args

from msgspec import Meta, Struct
from msgspec.structs import asdict

from library_of_context.model.errors import InputError
from library_of_context.model.limits import (
    MAX_ID_CHARS,
    MAX_METADATA_BYTES,
    MAX_NESTING,
    MAX_TEXT_CHARS,
)
from library_of_context.model.plain import convert, encode, nests_deeper, plain
from library_of_context.model.values import check_id

R = TypeVar("R", covariant=True)
OpT = TypeVar("OpT", bound="Op[Any]")

_MOST_LISTED = 100  # ids in one field, or results of one search; each costs a read
_MOST_PAGE_CHARS = 100_000  # about 25,000 tokens, which is as much as a host takes from one tool

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS)]
Text = Annotated[str, Meta(max_length=MAX_TEXT_CHARS)]
Ids = Annotated[tuple[Id, ...], Meta(max_length=_MOST_LISTED)]
Share = Annotated[float, Meta(ge=0, le=1)]
HowMany = Annotated[int, Meta(ge=1, le=_MOST_LISTED)]
Offset = Annotated[int, Meta(ge=0, le=2**31, description="In characters.")]
PageSize = Annotated[int, Meta(ge=1, le=_MOST_PAGE_CHARS)]
UserId = Annotated[Id, Meta(description="The person whose conversation it is, if it has one.")]

_IDS = {"collection", "team_ids", "keep_open", "leave_shelved"}
_OBJECTS = {"metadata", "catalog", "catalog_filters"}


class Op(Struct, Generic[R], frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An operation whose reply is an `R`. With no `collection`, the runtime's own applies."""

    collection: Id | None = None
    # For our own commands, and offered by no route or tool: it may act on any user's thread.
    as_operator: bool = False

    def check(self) -> None:
        """Raise InputError for what the field types cannot express."""

    def idempotent(self: OpT, new_id: str) -> OpT:
        """This operation in a form that can be sent twice and take effect once."""
        return self


class ThreadOp(Op[R], frozen=True, kw_only=True):
    session_id: Annotated[Id, Meta(description="The conversation. Use one id throughout it.")]
    user_id: UserId | None = None


def not_blank(name: str, text: str) -> None:
    if not text or text.isspace():
        raise InputError(f"`{name}` is blank. Give some text.")


def parse(kind: type[OpT], fields: Mapping[str, Any], *, is_plain: bool = False) -> OpT:
    """Build an operation from untrusted fields. One that is None counts as left out."""
    given = {name: value for name, value in fields.items() if value is not None}
    op = convert(given if is_plain else plain(given), kind)
    for name, value in asdict(op).items():
        if value is None:
            continue
        if name.endswith("_id") or name in _IDS:
            for item in value if isinstance(value, tuple) else [value]:
                check_id(name, item)
        elif name in _OBJECTS and (
            nests_deeper(value, MAX_NESTING) or len(encode(value)) > MAX_METADATA_BYTES
        ):
            raise InputError(
                f"`{name}` may take {MAX_METADATA_BYTES >> 10} KiB and nest {MAX_NESTING} levels "
                "deep. Put long text in the content."
            )
    op.check()
    return op


def reply_type(kind: type[Op[Any]]) -> Any:
    """The `R` that an operation was declared with."""
    declared = (base for cls in kind.__mro__ for base in vars(cls).get("__orig_bases__", ()))
    return get_args(next(declared))[0]
