"""The user of a project's sessions (see projects.py). A hook loads this, so it imports nothing."""

PROJECT_USER = "library-of-context:project"  # it is stored; in a shared database, a folder follows
