"""`python -m library_of_context`, and the `library-of-context` command."""

from library_of_context.cli.main import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
