"""`python -m library_of_context.mcp_server`, and the `library-of-context-mcp` command.

A host waits for the handshake, and most of that time goes on importing the MCP SDK.
"""

import gc
import os

from pydantic import BaseModel


def main() -> None:
    gc.disable()  # until the handshake is over: imports make many objects and no garbage
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "true"  # the search for them reads every package
    BaseModel.model_config["defer_build"] = True  # the SDK has 600 models, and we use a few dozen
    from library_of_context.cli import mcp

    mcp.main()


if __name__ == "__main__":
    main()
