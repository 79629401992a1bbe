"""Run a coding agent through a proxy of its own, for one session, and edit none of its files."""
