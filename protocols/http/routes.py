"""The HTTP routes."""

from dataclasses import replace
from typing import Any, NamedTuple

from library_of_context import ops
from library_of_context.protocols.binding import BUDGET_FIELDS, DESK_BOUNDS, Binding, View
from library_of_context.protocols.views import Views


class Route(NamedTuple):
    method: str
    path: str
    summary: str
    binding: Binding
    status: int = 200


def _post(
    path: str, summary: str, op: type[ops.Op[Any]], view: View = None, status: int = 200
) -> Route:
    return Route("POST", path, summary, Binding(op, view), status)


_PROJECT = {"scopes": ["project"]}
_SHELVE = Binding(
    ops.Shelve,
    None,
    {"book_id": "id", "catalog": "metadata", "shelf_life_seconds": "ttl_seconds"},
    {"source": "api"},
)
_INGEST = Binding(
    ops.ShelveDocument,
    Views.records,
    {"catalog": "metadata", "chapter_tokens": "chunk_tokens", "replace_edition": "replace_source"},
    {"source": "api"},
)
_SHELVE_FILE = Binding(
    ops.ShelveFile, Views.shelved_file, {"catalog": "metadata", "chapter_tokens": "chunk_tokens"}
)
_IN_A_QUERY = {"scopes": "scope", "team_ids": "team_id"}
_DOCUMENTS = Binding(ops.ListDocuments, "documents", _IN_A_QUERY)
_DELETE_DOCUMENT = Binding(ops.DeleteDocument, "deleted", _IN_A_QUERY)
_NOT_A_USERS = ("scope", "scopes", "owner_session_id", "session_id", "team_id", "team_ids")
_PERSONAL = {"scopes": ["personal"]}
_USERS_FILE = replace(_SHELVE_FILE, defaults={"scope": "personal"}, hidden=_NOT_A_USERS)
_USERS_DOCUMENTS = Binding(ops.ListDocuments, "documents", {}, _PERSONAL, _NOT_A_USERS)
_DELETE_USERS_DOCUMENT = Binding(ops.DeleteDocument, "deleted", {}, _PERSONAL, _NOT_A_USERS)
_SEARCH_NAMES = {"max_books": "top_k", "catalog_filters": "filters"}
_QUERY = Binding(
    ops.Consult,
    Views.search,
    _SEARCH_NAMES | {"subject": "query", "minimum_relevance": "minimum_score"},
    _PROJECT,
)
_DELETE = Binding(
    ops.DeleteBook,
    "deleted",
    {"book_id": "id"} | _IN_A_QUERY,
    _PROJECT,
)
_DESK_NAMES = _SEARCH_NAMES | {
    "subject": "focus",
    "keep_open": "pinned_record_ids",
    "leave_shelved": "exclude_record_ids",
}
_REFRESH = Binding(ops.LayOut, Views.desk, _DESK_NAMES, bounds=DESK_BOUNDS)
_WATCH = replace(_REFRESH, op=ops.Watch)
_STATUS = Binding(ops.Status, hidden=BUDGET_FIELDS)

ROUTES = [
    _post(
        "/context/prepare", "Store a user message and build the prompt.", ops.Prepare, Views.prompt
    ),
    _post("/context/build", "Build the prompt with no new message.", ops.Build, Views.prompt),
    _post("/context/govern", "Govern a whole transcript.", ops.Govern, Views.prompt),
    _post("/context/commit", "Store a reply or any other event.", ops.Record, Views.recorded, 201),
    _post(
        "/context/protect", "Store text that every prompt holds.", ops.Protect, Views.protected, 201
    ),
    _post("/context/release", "End an event's protection.", ops.Release, Views.released),
    _post(
        "/context/usage",
        "Report the provider's usage for the last prompt.",
        ops.ReportUsage,
        "scale",
    ),
    _post("/context/search", "Search the thread's past.", ops.Search, Views.matches),
    _post("/context/read", "Read an event, a page at a time.", ops.Read),
    _post(
        "/context/flush", "Wait for indexing. 202 if it is unfinished.", ops.Flush, Views.flushed
    ),
    _post("/context/retry", "Queue an event whose indexing failed.", ops.RetryFailed, "retried"),
    _post("/context/forget", "Erase an event.", ops.Forget, "forgotten"),
    _post("/context/forget-thread", "Erase a thread.", ops.ForgetThread, "forgotten"),
    _post("/context/events", "A page of the conversation as it stands.", ops.ListEvents, "events"),
    _post(
        "/context/rewind", "Take an event and all after it off the branch.", ops.Rewind, "rewound"
    ),
    _post("/threads/list", "A page of threads.", ops.ListThreads, "threads"),
    _post("/threads/forget-idle", "Erase idle threads.", ops.ForgetIdle, "threads"),
    _post("/threads/forget-older-than", "Erase events by age.", ops.ForgetOlder, "events"),
    _post("/users/remember", "Keep a note in all of a user's prompts.", ops.Remember),
    _post("/users/notes", "A user's notes.", ops.ListNotes, "notes"),
    _post("/users/forget-note", "Erase a note.", ops.ForgetNote, "forgotten"),
    _post(
        "/users/memories", "A page of what a user's chats may recall.", ops.ListMemories, "memories"
    ),
    _post("/users/search", "Search a user's chats.", ops.SearchMemories, "memories"),
    _post(
        "/users/hide", "Keep a message and its reply from other chats.", ops.HideMemory, "hidden"
    ),
    _post("/users/unhide", "Let other chats recall them again.", ops.UnhideMemory, "unhidden"),
    _post("/users/erase", "Erase a message and its reply.", ops.EraseMemory, "erased"),
    Route("POST", "/users/shelve-file", "Store a file for one user.", _USERS_FILE, 201),
    Route("POST", "/users/documents", "A user's own documents.", _USERS_DOCUMENTS),
    Route("POST", "/users/delete-document", "Erase one of them.", _DELETE_USERS_DOCUMENT),
    _post("/users/export", "All that is stored of a user.", ops.ExportUser, "export"),
    _post("/users/forget", "Erase a user.", ops.ForgetUser, "threads"),
    _post("/collections/forget", "Erase a collection.", ops.ForgetCollection, "threads"),
    Route("GET", "/context/status/{session_id}", "A thread's status.", _STATUS),
    *(Route("POST", path, "Store a book.", _SHELVE, 201) for path in ("/books", "/records")),
    *(Route("POST", p, "Store a document.", _INGEST, 201) for p in ("/library/ingest", "/ingest")),
    *(Route("POST", path, "Search the books.", _QUERY) for path in ("/catalog/query", "/query")),
    *(Route("DELETE", p, "Erase a book.", _DELETE) for p in ("/books/{id}", "/records/{id}")),
    Route(
        "POST", "/documents", "Store a file, in place of its earlier edition.", _SHELVE_FILE, 201
    ),
    Route("GET", "/documents", "List the documents.", _DOCUMENTS),
    Route("DELETE", "/documents", "Erase a document.", _DELETE_DOCUMENT),
    Route("POST", "/desk/refresh", "Lay out a desk.", _REFRESH),
    Route("POST", "/desk/watch", "Lay out a desk, now and at intervals.", _WATCH),
    Route("DELETE", "/desk/watch/{session_id}", "Stop a watch.", Binding(ops.StopWatch, "stopped")),
    Route(
        "GET",
        "/desk/{session_id}",
        "The last desk, or 404.",
        Binding(ops.GetDesk, Views.desk_if_any),
    ),
    Route("GET", "/stats", "Counts and the runtime's state.", Binding(ops.Stats)),
]
