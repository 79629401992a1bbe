"""`python -m library_of_context.mcp_server`, and the `library-of-context-mcp` command."""

import gc


def main() -> None:
    gc.disable()  # until the handshake is over: imports make many objects and no garbage
    from library_of_context.cli import mcp

    mcp.main()


if __name__ == "__main__":
    main()
