"""Coding agents: `setup`, `run`, and the answers to their hooks."""
