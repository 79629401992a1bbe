"""`python -m library_of_context.mcp_server`, and the `library-of-context-mcp` command."""

from library_of_context.cli.mcp import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
