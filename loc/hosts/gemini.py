"""Gemini CLI. Its requests name no session."""

from library_of_context.hosts.profile import Host

GEMINI = Host(
    "gemini",
    wrapper_tags=("session_context", "hook_context", "loaded_context", "state_snapshot"),
    notices=(
        "Here is the user's editor context as a JSON object",
        "Here is a summary of changes in the user's editor context",
    ),
    environment_headings=(r"\A<session_context>",),
    summary_openings=("<state_snapshot>",),
    user_agent="GeminiCLI",
    turns_have_tools=True,
    subagent_tool="complete_task",
    resume_command=("gemini", "--resume"),
)
