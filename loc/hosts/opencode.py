"""OpenCode."""

from library_of_context.hosts.profile import Host

OPENCODE = Host(
    "opencode",
    notices=(r"Continue if you have next steps, or stop and ask for clarification",),
    opens_after_summary="What did we do so far?",
    user_agent="opencode/",
    turns_have_tools=True,
    # Other programs send these last two as well, for gateways that route by session.
    session_headers=(
        "x-opencode-session-id",
        "x-opencode-session",
        "x-session-id",
        "x-session-affinity",
    ),
    parent_header="x-parent-session-id",
    resume_command=("opencode", "--session"),
)
