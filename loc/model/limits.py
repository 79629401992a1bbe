"""Every limit, with its reason. docs/operating.md lists them for users."""

from typing import Annotated

from msgspec import Meta, Struct

from library_of_context.model.errors import InputError
from library_of_context.model.plain import convert

MAX_ID_CHARS = 512  # room for a path or a URL, and small enough for any database's index
MAX_TEXT_CHARS = 16_000_000  # about 4M tokens: twice the largest budget
MAX_MESSAGE_BYTES = 64 * 2**20  # one provider message with its media; Anthropic takes 32 MB
MAX_PARTS = 1000  # of one message; providers take at most 600 images in a request
MAX_MESSAGES = 200_000  # in one transcript; this bounds the time that aligning it takes
# Filters keep metadata in memory, so long text belongs in the content.
MAX_METADATA_BYTES = 256 * 2**10
MAX_NESTING = 64  # far below Python's recursion limit, far above any real tool call
MAX_BODY_BYTES = 10 * 2**20  # of an HTTP or MCP request, which is parsed whole
MAX_TRANSCRIPT_BODY_BYTES = 128 * 2**20  # hosts resend their whole transcript, images included
MAX_WATCHES = 1024  # each one is a search at every interval
MIN_TOKEN_BUDGET = 256  # a smaller request has room for little but markers
MAX_TOKEN_BUDGET = 2_000_000  # about the largest window that models have
KEPT_REQUESTS = 5000  # per thread, for `inspect`
FRESHNESS_SECONDS = 10.0  # how long `strict_freshness` waits, as `flush` does by default

_Count = Annotated[int, Meta(ge=1)]
_Seconds = Annotated[float, Meta(gt=0, le=10**9)]


class RuntimeSettings(Struct, frozen=True, kw_only=True):
    """The runtime's adjustable limits. None of them overrides a token budget."""

    max_active_threads: _Count = 256  # each is an OS thread
    thread_idle_ttl_seconds: _Seconds = 1800
    max_waiting_requests: _Count = 1024
    request_timeout_seconds: _Seconds = 120
    query_timeout_seconds: _Seconds = 2  # then the turn goes on with words alone
    embed_timeout_seconds: _Seconds = 60
    max_index_attempts: _Count = 3

    def __post_init__(self) -> None:
        for name, kind in type(self).__annotations__.items():
            try:
                convert(getattr(self, name), kind)
            except InputError as error:
                raise InputError(f"RuntimeSettings.{name}: {error}") from None


REPLY_SECONDS = 600  # as long as providers' SDKs wait for a model's reply
