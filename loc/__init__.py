"""Virtual memory for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from library_of_context.api.agent import GovernedTextAgent
    from library_of_context.api.desk import ReadingDesk
    from library_of_context.api.governor import LibraryContextGovernor
    from library_of_context.api.library import LibraryOfContext
    from library_of_context.api.user import User
    from library_of_context.embedding.embedders import Embedder
    from library_of_context.model.errors import (
        AccessError,
        BudgetError,
        BusyError,
        ClosedError,
        DeadlineError,
        EmbedderError,
        InputError,
        LibraryError,
        NotFoundError,
        OtherUserError,
        StorageError,
    )
    from library_of_context.model.limits import RuntimeSettings
    from library_of_context.model.users import Memory, Note, ThreadSummary
    from library_of_context.model.values import (
        Absence,
        Account,
        Choice,
        Citation,
        ContextEvent,
        ContextRecord,
        ContextScope,
        ContextWatermarks,
        Document,
        GovernedPrompt,
        Match,
        Page,
        SearchHit,
        Shortening,
        Spending,
        ThreadKey,
        WorkingSet,
    )

__version__ = "3.0.0"
__all__ = [
    "Absence",
    "AccessError",
    "Account",
    "BudgetError",
    "BusyError",
    "Choice",
    "Citation",
    "ClosedError",
    "ContextEvent",
    "ContextRecord",
    "ContextScope",
    "ContextWatermarks",
    "DeadlineError",
    "Document",
    "Embedder",
    "EmbedderError",
    "GovernedPrompt",
    "GovernedTextAgent",
    "InputError",
    "LibraryContextGovernor",
    "LibraryError",
    "LibraryOfContext",
    "Match",
    "Memory",
    "NotFoundError",
    "Note",
    "OtherUserError",
    "Page",
    "ReadingDesk",
    "RuntimeSettings",
    "SearchHit",
    "Shortening",
    "Spending",
    "StorageError",
    "ThreadKey",
    "ThreadSummary",
    "User",
    "WorkingSet",
]
_MODULES = (
    "model.errors",
    "model.limits",
    "model.users",
    "model.values",
    "api.agent",
    "api.desk",
    "api.governor",
    "api.library",
    "api.user",
    "embedding.embedders",
)


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a hook starts without the runtime."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
