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
    FindTurn,
    Flush,
    ForAUser,
    Forget,
    ForgetThread,
    Govern,
    KeepNote,
    ListEvents,
    Prepare,
    Protect,
    Read,
    Record,
    RecordReply,
    Release,
    ReportUsage,
    RetryFailed,
    Rewind,
    Search,
    Status,
    Turn,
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
from library_of_context.core.ops.users import (
    ExportUser,
    ForgetCollection,
    ForgetIdle,
    ForgetNote,
    ForgetUser,
    ListNotes,
    ListThreads,
    Remember,
    RestoreNotes,
    UserOp,
)

__all__ = [
    "AboutMessages", "Brief", "Budgeted", "Build", "ChangeSubject", "Consult", "DeleteBook",
    "DeleteDocument", "Entry", "ExportUser", "FindCaller", "FindTurn", "Flush", "Follow",
    "ForAUser", "Forget", "ForgetCollection", "ForgetIdle", "ForgetNote", "ForgetThread",
    "ForgetUser", "GetBook", "GetDesk", "Govern", "Ingest", "IsLatest", "IsStranger", "KeepNote",
    "LayOut", "ListDocuments", "ListEvents", "ListNotes", "ListThreads", "ListWatches", "Op",
    "Prepare", "Promote", "Protect", "Purge", "Read", "ReadBook", "Record", "RecordReply",
    "Release", "Remember", "ReportUsage", "RestoreBooks", "RestoreNotes", "RestoreThread",
    "RetryFailed", "Rewind", "Search", "Settle", "Shelve", "ShelveDocument", "ShelveFile", "Stats",
    "Status", "StopWatch", "ThreadOp", "Turn", "UserOp", "Watch", "WithoutErased", "parse",
    "reply_type",
]  # fmt: skip
