"""How a front-end spells an operation: its field names, its defaults, and its JSON schema."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, get_type_hints

import msgspec
from propcache.api import cached_property

from library_of_context import ops
from library_of_context.model.errors import InputError
from library_of_context.model.plain import Json
from library_of_context.protocols.views import Views

# A method of `Views`; or the name under which the reply is given; or None for the reply itself.
View = Callable[[Views, Any], Awaitable[Any]] | str | None
_NOT_OFFERED = ("remember", "as_operator", "last_asked", "origin")
_QUOTED_CHARS = 40  # of an unknown field's name, in the error
DESK_BOUNDS = {"token_budget": {"minimum": 64}}  # a smaller desk holds hardly a sentence
BUDGET_FIELDS = tuple(set(ops.Budgeted.__struct_fields__) - set(ops.ThreadOp.__struct_fields__))


def _simplified(schema: Any, definitions: Json) -> Any:
    """Inline references and drop `null`, which only says that a field may be left out."""
    if isinstance(schema, list):
        return [_simplified(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {k: v for k, v in schema.items() if (k, v) != ("default", None) and k != "title"}
    if "$ref" in schema:
        return _simplified(definitions[schema.pop("$ref").rpartition("/")[2]] | schema, definitions)
    choices = [choice for choice in schema.pop("anyOf", []) if choice != {"type": "null"}]
    if len(choices) == 1:
        return _simplified(choices[0] | schema, definitions)
    if choices:
        schema["anyOf"] = choices
    elif "enum" in schema:
        schema["type"] = "string"
    return {key: _simplified(value, definitions) for key, value in schema.items()}


@contextmanager
def errors_naming(names: Mapping[str, str]) -> Iterator[None]:
    """Word an InputError with the caller's names for an operation's fields."""
    try:
        yield
    except InputError as error:
        text = str(error)
        for ours, theirs in names.items():
            text = text.replace(f"`{ours}", f"`{theirs}")
        raise InputError(text) from None


@dataclass(frozen=True)
class Binding:
    op: type[ops.Op[Any]]
    view: View = None
    names: Mapping[str, str] = field(default_factory=dict)  # ours to the front-end's
    defaults: Json = field(default_factory=dict)
    hidden: tuple[str, ...] = ()  # accepted, but not advertised
    bounds: Mapping[str, Json] = field(default_factory=dict)  # tighter than the operation's own

    @cached_property
    def _fields(self) -> dict[str, str]:
        return {self.names.get(n, n): n for n in self.op.__struct_fields__ if n not in _NOT_OFFERED}

    async def answer(self, views: Views, op: ops.Op[Any]) -> Any:
        return await (
            self.view(views, op) if callable(self.view) else views.as_it_is(op, self.view)
        )

    @cached_property
    def answer_type(self) -> Any:
        if callable(self.view):
            return get_type_hints(self.view)["return"]
        reply = ops.reply_type(self.op)
        if self.view is None:
            return reply
        return msgspec.defstruct(f"{self.op.__name__}Reply", [(self.view, reply)])

    def parse(self, given: Mapping[str, Any], *, is_plain: bool = False) -> ops.Op[Any]:
        if unknown := [name[:_QUOTED_CHARS] for name in given if name not in self._fields]:
            known = ", ".join(self.schema["properties"])
            raise InputError(f"Unknown field {unknown[0]!r}. The fields are: {known}.")
        fields = {self._fields[name]: value for name, value in given.items() if value is not None}
        with errors_naming(self.names):
            op = ops.parse(self.op, self.defaults | fields, is_plain=is_plain)
        for name, bound in self.bounds.items():
            low, high = bound.get("minimum", 0), bound.get("maximum", float("inf"))
            if not low <= getattr(op, name) <= high:
                limit = f"at least {low}" if "minimum" in bound else f"at most {high}"
                raise InputError(f"`{self.names.get(name, name)}` must be {limit}.")
        return op

    @cached_property
    def schema(self) -> Json:
        definitions = msgspec.json.schema(self.op)["$defs"]
        own = definitions[self.op.__name__]
        properties = {}
        for theirs, ours in self._fields.items():
            if ours not in self.hidden:
                default = {"default": self.defaults[ours]} if ours in self.defaults else {}
                described = _simplified(own["properties"][ours], definitions)
                properties[theirs] = described | default | self.bounds.get(ours, {})
        required = [self.names.get(n, n) for n in own["required"] if n not in self.defaults]
        schema = {"type": "object", "properties": properties, "required": required}
        built: Json = msgspec.to_builtins(schema)
        return built
