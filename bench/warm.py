"""Importing this loads what a worker's first turn would, so that its forks start at once."""

import bench.crashes  # noqa: F401
import library_of_context.actors.session.prompts
import library_of_context.store.opening  # noqa: F401
from library_of_context.recall.vector_index import load_usearch
from library_of_context.tokenizers import counter

load_usearch()
counter()("Load the vocabulary.")
