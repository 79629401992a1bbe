"""Every operation, defined once: its fields, their validation and the type of its reply.

Python, HTTP, MCP and the command line all build these and hand them to the runtime. A class in any
of these modules is `ops.<its name>`.
"""
# ruff: noqa: F403

from library_of_context.ops.base import *
from library_of_context.ops.books import *
from library_of_context.ops.desks import *
from library_of_context.ops.threads import *
from library_of_context.ops.transfer import *
from library_of_context.ops.users import *
