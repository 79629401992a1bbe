"""Follow an agent's to-do list through its calls, by their shape.

One kind of tool sends the whole list each time, as objects that have a status. The other kind
creates a task with a subject, and later sets its status by id.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from library_of_context.paging.calls import ToolCall
from library_of_context.text.outcomes import FAILURE

_NEW_TASK_TITLES = ("content", "subject", "title")  # a call with one of these creates a task
_TITLES = (*_NEW_TASK_TITLES, "step", "task", "text", "description")
_DETAILS = ("description", "details")
_IDS = ("id", "taskId", "task_id", "todoId", "todo_id")
_CLOSED = re.compile(r"complete|done|finish|delete|cancel|close|remove", re.IGNORECASE)
_ID_IN_RESULT = re.compile(r"(?:#|\bid\W{1,4})([\w-]+)", re.IGNORECASE)


class Todo(NamedTuple):
    text: str
    status: str

    def __str__(self) -> str:
        return f"- [{self.status}] {self.text}"


def _first(fields: Mapping[str, Any], names: Iterable[str]) -> str:
    return next((str(fields[name]) for name in names if fields.get(name)), "")


def _status(fields: Mapping[str, Any]) -> str:
    done = any(fields.get(name) in (True, "true") for name in ("done", "completed"))
    return "done" if done else _first(fields, ("status", "state"))


def _updated(todo: Todo | None, fields: Mapping[str, Any]) -> Todo:
    title, details = _first(fields, _TITLES), _first(fields, _DETAILS)
    text = title if details in ("", title) else f"{title}: {details}"
    old = todo or Todo("", "pending")
    if old.text and title == details:  # new details for a task that has its subject
        text = f"{old.text}: {details}" if details else ""
    return Todo(text or old.text, _status(fields) or old.status)


def _listed(call: ToolCall) -> list[dict[str, Any]] | None:
    for name, value in call.values.items():
        about_tasks = call.plans or name in ("todos", "tasks", "plan")
        if about_tasks and isinstance(value, list) and all(isinstance(v, dict) for v in value):
            return value
    return None


def _was_refused(call: ToolCall) -> bool:
    return call.failed or bool(call.plans and FAILURE.match(call.output.lstrip('{" \n')))


def is_listed(call: ToolCall) -> bool:
    """Whether the list of to-dos tells what the call did."""
    sets = _listed(call) is not None or _first(call.values, ("status", "plan", *_NEW_TASK_TITLES))
    return bool(call.plans and sets) and not _was_refused(call)


def open_todos(calls: Iterable[ToolCall]) -> list[Todo]:
    """What is still to do after these calls, which come oldest first."""
    todos: dict[str, Todo] = {}
    created = 0
    for call in calls:
        fields = call.values
        if _was_refused(call):
            continue
        if (listed := _listed(call)) is not None:
            todos = todos if fields.get("merge") == "true" else {}
            for number, entry in enumerate(listed):
                key = _first(entry, _IDS) or f"item {number}"
                todos[key] = _updated(todos.get(key), entry)
        elif not call.plans:
            continue
        elif (key := _first(fields, _IDS)) in todos:
            closes = {"status": call.name} if _CLOSED.search(call.name) else {}
            todos[key] = _updated(todos[key], closes | fields)
        elif _first(fields, _NEW_TASK_TITLES):
            created += 1
            named = _ID_IN_RESULT.search(call.output)
            key = key or (named[1] if named else str(created))
            todos[key] = _updated(None, fields)
    return [
        todo if key.startswith("item ") else todo._replace(text=f"#{key} {todo.text}")
        for key, todo in todos.items()
        if todo.text and not _CLOSED.match(todo.status)
    ]
