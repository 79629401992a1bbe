"""Which thread a framework's run belongs to. One agent serves many users and tenants."""

import re
from collections.abc import Mapping
from typing import Any

from library_of_context import LibraryOfContext
from library_of_context.api import history_tools
from library_of_context.api.governor import LibraryContextGovernor
from library_of_context.dialects import DIALECTS
from library_of_context.model.errors import InputError
from library_of_context.model.limits import MAX_ID_CHARS

_MODEL_FIELDS = ("model_name", "base_model_id", "model_id", "model", "deployment_name")
_ADDRESS = re.compile(r" at 0x\w+>")  # in Python's default text for an object or a method

# Each is a name, a description and parameters.
HISTORY_TOOLS = history_tools.definitions(DIALECTS["responses"])
USER_TOOLS = history_tools.definitions_for_a_user(DIALECTS["responses"])


def offers(governor: LibraryContextGovernor, name: str) -> bool:
    return any(tool["name"] == name for tool in governor.history_tools("responses"))


def named(name: str, *sources: object) -> str | None:
    """The first value under `name`, as a key or as an attribute. Ids may be numbers or UUIDs."""
    for source in sources:
        value = source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
        if value is None:
            continue
        if not isinstance(value, str) and _ADDRESS.search(str(value)):
            raise InputError(
                f"The run's `{name}` is an object of type {type(value).__name__}, whose text "
                "changes from run to run. Give an id there, or rename that field."
            )
        return str(value)
    return None


def model_name(model: object) -> str | None:
    """Of a framework's model, which may be the name itself. Each class has its own field for it."""
    names = [model, *(getattr(model, field, None) for field in _MODEL_FIELDS)]
    return next((name[:MAX_ID_CHARS] for name in names if name and isinstance(name, str)), None)


class Threads:
    def __init__(
        self, library: LibraryOfContext, session_id: str | None, options: Mapping[str, Any]
    ) -> None:
        """`options` are keywords of `open_context_governor`."""
        self._library, self._session_id, self._options = library, session_id, options

    def governor(self, thread: str | None, *run: object) -> LibraryContextGovernor:
        """`thread` is the framework's name for it. A run's user and collection override ours."""
        session_id = self._session_id or thread
        if session_id is None:
            raise InputError(
                "The run names no thread. Give it a `thread_id` in LangChain, or a context with a "
                "`session_id` in the OpenAI Agents SDK, or give the adapter a `session_id`."
            )
        own = {name: value for name in ("user_id", "collection") if (value := named(name, *run))}
        return self._library.open_context_governor(session_id, **{**self._options, **own})
