"""The programs that call a model through us. To add one, write its profile and list it here."""

from library_of_context.hosts.claude_code import CLAUDE_CODE
from library_of_context.hosts.codex import CODEX
from library_of_context.hosts.editors import EDITORS
from library_of_context.hosts.gemini import GEMINI
from library_of_context.hosts.opencode import OPENCODE
from library_of_context.hosts.profile import Host

HOSTS = {host.name: host for host in (CLAUDE_CODE, CODEX, OPENCODE, GEMINI, EDITORS)}
HOSTS_WITH_HOOKS = [name for name, host in HOSTS.items() if host.hook_events]

__all__ = ["HOSTS", "HOSTS_WITH_HOOKS", "Host"]
