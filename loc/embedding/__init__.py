"""Embedders, the built-in models, and the vectors that they make."""
