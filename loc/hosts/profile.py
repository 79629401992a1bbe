"""What a host's profile says. A field that a profile leaves out is a quirk that its host lacks.

Every hook loads the profiles, so they import little.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

SESSION_HEADER = "X-Library-Session"
TOKEN_HEADER = "X-Library-Token"
RUN_VARIABLE = "LIBRARY_OF_CONTEXT_RUNS"  # `run` sets it to the host's name, for the hooks
UNNAMED = "unnamed-"  # begins the id of a session whose host gave none, and cannot resume it
COMMON_HOOK_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SubagentStop")


class ScriptTools(NamedTuple):
    """For a host whose model calls its tools from a script."""

    run: str
    wait: str  # fetches more of a slow script's output
    call_prefix: str  # stands before each call in a script


class Host(NamedTuple):
    name: str

    # What it writes into a transcript. The first three are regular expressions.
    wrapper_tags: tuple[str, ...] = ()  # around its own text, inside a user's message
    notices: tuple[str, ...] = ()  # match the start of a block that is all its own
    environment_headings: tuple[str, ...] = ()  # of its account of the folder, shell and platform
    instruction_openings: tuple[str, ...] = ()  # of its own text that the model must keep following
    summary_openings: tuple[str, ...] = ()  # of the summary that replaces its history
    summary_questions: tuple[str, ...] = ()  # by which it asks for that summary
    opens_after_summary: str | None = None  # a user's message of its own, ahead of that summary
    # What the user typed, if this text is the host's markup around it.
    typed_in: Callable[[str], str | None] = lambda text: None
    scripts: ScriptTools | None = None

    # How it labels a request to its provider.
    user_agent: str = ""  # how that header begins
    turns_have_tools: bool = False  # so a request without tools is a side call, as for a title
    session_headers: tuple[str, ...] = ()
    session_in_body: Callable[[Mapping[str, Any]], object] = lambda body: None
    subagent_header: str = ""
    parent_header: str = ""  # in a subagent's request, it names the session that started it
    subagent_tool: str | None = None  # only a subagent is offered it
    request_kind: Callable[[Mapping[str, str]], str | None] = lambda headers: None

    # The token that it would send to our proxy, from the environment that it passes on.
    proxy_token: Callable[[Mapping[str, str]], str] = lambda environment: ""
    hook_events: tuple[str, ...] = ()

    resume_command: tuple[str, ...] = ()  # a session's id follows it

    # Fields of the metadata of its MCP calls.
    mcp_thread_field: str = ""
    mcp_session_field: str = ""  # which its subagents share
    mcp_call_field: str = ""  # the id of the model's call
