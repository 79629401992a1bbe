"""Tokenizers, embedders, word and vector indexes, and ranking."""
