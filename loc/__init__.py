"""Virtual memory for LLM agents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from library_of_context.agent import GovernedTextAgent
    from library_of_context.core.errors import BudgetError, BusyError, LibraryError
    from library_of_context.core.limits import RuntimeSettings
    from library_of_context.core.values import (
        ContextEvent,
        ContextRecord,
        ContextScope,
        ContextWatermarks,
        GovernedPrompt,
        SearchHit,
        ThreadKey,
        WorkingSet,
    )
    from library_of_context.desk import ReadingDesk
    from library_of_context.governor import LibraryContextGovernor
    from library_of_context.library import LibraryOfContext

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
_MODULES = ("core.errors", "core.limits", "core.values", "desk", "governor", "agent", "library")


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a hook or a bridge starts without the runtime."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
