"""The Python API: the library, a thread, a user and an agent."""
