"""Import the modules that a command needs, quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Imports make many objects and no garbage, so the collector need never look at those."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
