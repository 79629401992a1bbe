"""Decide what of a thread goes into a request, and render it."""
