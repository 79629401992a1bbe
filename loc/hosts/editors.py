"""The agents inside editors, such as Cursor, Copilot and Cline. We know only their wrappers."""

from library_of_context.hosts.profile import Host

EDITORS = Host(
    "editors",
    wrapper_tags=(
        "system_reminder",
        "environment_details",
        "user_info",
        "additional_data",
        "reminderInstructions",
    ),
)
