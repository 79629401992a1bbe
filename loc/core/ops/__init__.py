"""Every operation, defined once: its fields, their validation and the type of its reply.

Python, HTTP, MCP and the command line all build these and hand them to the runtime.
"""

from library_of_context.core.ops.base import Op, ThreadOp, parse, reply_type
from library_of_context.core.ops.books import (
    Consult,
    DeleteBook,
    DeleteDocument,
    GetBook,
    ListDocuments,
    Promote,
    Purge,
    ReadBook,
    Settle,
    Shelve,
    ShelveDocument,
    ShelveFile,
    Stats,
)
from library_of_context.core.ops.desks import (
    ChangeSubject,
    GetDesk,
    LayOut,
    ListWatches,
    StopWatch,
    Watch,
)
from library_of_context.core.ops.threads import (
    Budgeted,
    Build,
    FindEvent,
    Flush,
    Forget,
    ForgetThread,
    Govern,
    Prepare,
    Protect,
    Read,
    Record,
    Release,
    ReportUsage,
    RetryFailed,
    Search,
    Status,
)
from library_of_context.core.ops.transfer import (
    AboutMessages,
    Brief,
    Entry,
    FindCaller,
    Follow,
    Ingest,
    IsLatest,
    IsStranger,
    RestoreBooks,
    RestoreThread,
    WithoutErased,
)

__all__ = [
    "AboutMessages", "Brief", "Budgeted", "Build", "ChangeSubject", "Consult", "DeleteBook",
    "DeleteDocument", "Entry", "FindCaller", "FindEvent", "Flush", "Follow", "Forget",
    "ForgetThread", "GetBook", "GetDesk", "Govern", "Ingest", "IsLatest", "IsStranger", "LayOut",
    "ListDocuments", "ListWatches", "Op", "Prepare", "Promote", "Protect", "Purge", "Read",
    "ReadBook", "Record", "Release", "ReportUsage", "RestoreBooks", "RestoreThread", "RetryFailed",
    "Search", "Settle", "Shelve", "ShelveDocument", "ShelveFile", "Stats", "Status", "StopWatch",
    "ThreadOp", "Watch", "WithoutErased", "parse", "reply_type",
]  # fmt: skip
