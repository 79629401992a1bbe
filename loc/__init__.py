"""Virtual memory for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from library_of_context.api.agent import GovernedTextAgent
    from library_of_context.api.desk import ReadingDesk
    from library_of_context.api.governor import LibraryContextGovernor
    from library_of_context.api.library import LibraryOfContext
    from library_of_context.model.errors import BudgetError, BusyError, LibraryError
    from library_of_context.model.limits import RuntimeSettings
    from library_of_context.model.values import (
        ContextEvent,
        ContextRecord,
        ContextScope,
        ContextWatermarks,
        GovernedPrompt,
        SearchHit,
        ThreadKey,
        WorkingSet,
    )

__version__ = "2.0.0"
__all__ = [
    "BudgetError",
    "BusyError",
    "ContextEvent",
    "ContextRecord",
    "ContextScope",
    "ContextWatermarks",
    "GovernedPrompt",
    "GovernedTextAgent",
    "LibraryContextGovernor",
    "LibraryError",
    "LibraryOfContext",
    "ReadingDesk",
    "RuntimeSettings",
    "SearchHit",
    "ThreadKey",
    "WorkingSet",
]
_MODULES = (
    "model.errors",
    "model.limits",
    "model.values",
    "api.desk",
    "api.governor",
    "api.agent",
    "api.library",
)


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a hook or a bridge starts without the runtime."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
