"""The MCP server, on the official SDK."""

from typing import Any

import mcp_types as types
import msgspec
from mcp.server.lowlevel import Server
from msgspec.structs import replace

from library_of_context import __version__
from library_of_context.dialects.images import inline
from library_of_context.log import log_defect
from library_of_context.model.errors import InputError, LibraryError
from library_of_context.model.values import Page
from library_of_context.protocols.mcp.callers import calling_thread
from library_of_context.protocols.mcp.tools import Offer
from library_of_context.protocols.views import Perform, Views


def _result(text: str, **more: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], **more)


def _answer(reply: Any) -> types.CallToolResult:
    """A page's images go as images. Hosts read structured content in place of all other content."""
    files = (
        [file for url in reply.images if (file := inline(url))] if isinstance(reply, Page) else []
    )
    if files:
        reply = replace(reply, images=tuple(url for url in reply.images if not inline(url)))
    text = msgspec.json.encode(reply)
    structured = None if files else msgspec.json.decode(text)
    result = _result(text.decode(), structured_content=structured, is_error=False)
    result.content += (types.ImageContent(type="image", mime_type=m, data=d) for m, d in files)
    return result


def server(call: Perform, offer: Offer, *, proxied: bool) -> Server[Any]:
    """`proxied` says that the client's model calls go through our proxy."""
    tools = {tool.name: tool for tool in offer.tools}
    views = Views(call, brief=True)

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations.model_validate(tool.hints),
            )
            for tool in tools.values()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if (tool := tools.get(params.name)) is None:
                raise InputError(f"There is no such tool. The tools are: {', '.join(tools)}.")
            arguments = params.arguments or {}
            if tool.finds_its_thread:
                thread = await calling_thread(
                    call, arguments, params.meta or {}, proxied=proxied, in_project=offer.in_project
                )
                arguments = arguments | {"session_id": thread}
            reply = await tool.binding.answer(views, tool.binding.parse(arguments))
        except LibraryError as error:
            return _result(str(error), is_error=True)
        except Exception as error:
            log_defect("tool_failed", error)
            return _result(
                f"The server failed with {type(error).__name__}. See its log.", is_error=True
            )
        return _answer(reply)

    return Server(
        "library-of-context",
        version=__version__,
        instructions=offer.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
