"""The HTTP routes."""

from typing import Any, NamedTuple

from library_of_context.core import ops
from library_of_context.protocols.binding import BUDGET_FIELDS, Binding
from library_of_context.protocols.views import Views


class Route(NamedTuple):
    method: str
    path: str
    summary: str
    binding: Binding
    status: int = 200


def _post(path: str, summary: str, op: type[ops.Op[Any]], view: Any, status: int = 200) -> Route:
    return Route("POST", f"/context/{path}", summary, Binding(op, view), status)


_PROJECT = {"scopes": ["project"]}
_SHELVE = Binding(
    ops.Shelve,
    Views.record,
    {"book_id": "id", "catalog": "metadata", "shelf_life_seconds": "ttl_seconds"},
    {"source": "api"},
)
_INGEST = Binding(
    ops.ShelveDocument,
    Views.records,
    {"catalog": "metadata", "chapter_tokens": "chunk_tokens", "replace_edition": "replace_source"},
    {"source": "api"},
    hidden=("paged",),
)
_SHELVE_FILE = Binding(
    ops.ShelveFile, Views.shelved_file, {"catalog": "metadata", "chapter_tokens": "chunk_tokens"}
)
_IN_A_QUERY = {"scopes": "scope", "team_ids": "team_id"}
_DOCUMENTS = Binding(ops.ListDocuments, Views.documents, _IN_A_QUERY)
_DELETE_DOCUMENT = Binding(ops.DeleteDocument, Views.deleted, _IN_A_QUERY)
_SEARCH_NAMES = {"max_books": "top_k", "catalog_filters": "filters"}
_QUERY = Binding(
    ops.Consult,
    Views.search,
    _SEARCH_NAMES | {"subject": "query", "minimum_relevance": "minimum_score"},
    _PROJECT,
)
_DELETE = Binding(
    ops.DeleteBook,
    Views.deleted,
    {"book_id": "id"} | _IN_A_QUERY,
    _PROJECT,
)
_DESK_NAMES = _SEARCH_NAMES | {
    "subject": "focus",
    "keep_open": "pinned_record_ids",
    "leave_shelved": "exclude_record_ids",
}
_REFRESH, _WATCH = (
    Binding(op, Views.desk, _DESK_NAMES, bounds={"token_budget": {"minimum": 64}})
    for op in (ops.LayOut, ops.Watch)
)
_STATUS = Binding(ops.Status, Views.report, hidden=BUDGET_FIELDS)
_USERS_AND_THREADS: list[tuple[str, str, type[ops.Op[Any]], Any]] = [
    ("/threads/list", "A page of threads.", ops.ListThreads, Views.threads),
    ("/threads/forget-idle", "Erase idle threads.", ops.ForgetIdle, Views.erased_threads),
    ("/users/remember", "Keep a note in all of a user's prompts.", ops.Remember, Views.note),
    ("/users/notes", "A user's notes.", ops.ListNotes, Views.notes),
    ("/users/forget-note", "Erase a note.", ops.ForgetNote, Views.forgotten),
    ("/users/export", "All that is stored of a user.", ops.ExportUser, Views.export),
    ("/users/forget", "Erase a user.", ops.ForgetUser, Views.erased_threads),
    ("/collections/forget", "Erase a collection.", ops.ForgetCollection, Views.erased_threads),
]

ROUTES = [
    _post("prepare", "Store a user message and build the prompt.", ops.Prepare, Views.prompt),
    _post("build", "Build the prompt with no new message.", ops.Build, Views.prompt),
    _post("govern", "Govern a whole transcript.", ops.Govern, Views.prompt),
    _post("commit", "Store a reply or any other event.", ops.Record, Views.recorded, 201),
    _post("protect", "Store text that every prompt holds.", ops.Protect, Views.protected, 201),
    _post("release", "End an event's protection.", ops.Release, Views.released),
    _post(
        "usage", "Report the provider's usage for the last prompt.", ops.ReportUsage, Views.usage
    ),
    _post("search", "Search the thread's past.", ops.Search, Views.matches),
    _post("read", "Read an event, a page at a time.", ops.Read, Views.page),
    _post("flush", "Wait for indexing. 202 if it is unfinished.", ops.Flush, Views.flushed),
    _post("retry", "Queue an event whose indexing failed.", ops.RetryFailed, Views.retried),
    _post("forget", "Erase an event.", ops.Forget, Views.forgotten),
    _post("forget-thread", "Erase a thread.", ops.ForgetThread, Views.forgotten),
    _post("events", "A page of the conversation as it stands.", ops.ListEvents, Views.events),
    _post("rewind", "Take an event and all after it off the branch.", ops.Rewind, Views.rewound),
    *(
        Route("POST", path, summary, Binding(op, view))
        for path, summary, op, view in _USERS_AND_THREADS
    ),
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
    Route(
        "DELETE", "/desk/watch/{session_id}", "Stop a watch.", Binding(ops.StopWatch, Views.stopped)
    ),
    Route(
        "GET",
        "/desk/{session_id}",
        "The last desk, or 404.",
        Binding(ops.GetDesk, Views.desk_if_any),
    ),
    Route("GET", "/stats", "Counts and the runtime's state.", Binding(ops.Stats, Views.report)),
]
