"""The OpenAPI description, made from the routes themselves."""

import re
from functools import cache

import msgspec

from library_of_context import __version__
from library_of_context.model.plain import Json
from library_of_context.protocols.http.routes import ROUTES, Route

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _operation(route: Route, reply: Json) -> Json:
    schema = route.binding.schema
    view = route.binding.view
    success = _response((view.__doc__ if callable(view) else None) or "Done.", reply)
    responses = {"2XX": success, "default": _response("The cause and the next step.", _ERROR)}
    if "anyOf" in reply:
        responses["404"] = _response("There is none.", {"anyOf": [{"type": "null"}, _ERROR]})
    operation: Json = {
        "summary": route.summary,
        "operationId": re.sub(r"\W+", "_", f"{route.method}{route.path}").strip("_").lower(),
        "responses": responses,
    }
    if route.method == "POST":
        properties = schema["properties"] | {"namespace": schema["properties"]["collection"]}
        body = schema | {"properties": properties, "additionalProperties": False}
        return operation | {"requestBody": {"required": True, **_response("The fields.", body)}}
    parameters = [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in route.path else "query",
            "required": name in schema["required"],
            "schema": field,
        }
        for name, field in schema["properties"].items()
    ]
    return operation | {"parameters": parameters}


@cache
def description() -> Json:
    replies, components = msgspec.json.schema_components(
        [route.binding.answer_type for route in ROUTES],
        ref_template="#/components/schemas/{name}",
    )
    alive = {"200": _response("`ok`, `service`, `protocol` and `runtime`.", {"type": "object"})}
    paths: Json = {
        "/health": {"get": {"summary": "Whether the daemon is ready.", "responses": alive}}
    }
    for route, reply in zip(ROUTES, replies, strict=True):
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, reply)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Library of Context", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
