"""Small real embedders whose health a test controls."""

import threading
import zlib


class Words:
    """Hashes words into buckets. `salt` makes it another model of the same size."""

    def __init__(self, dimensions=64, salt=""):
        self.dimensions, self._salt = dimensions, salt
        self.seen = []
        self.fault = None  # a function of the texts, whose result replaces ours unless it is None
        self.open = threading.Event()
        self.open.set()

    def embed(self, texts):
        self.seen += texts
        self.open.wait(120)
        if self.fault and (wrong := self.fault(texts)) is not None:
            return wrong
        return [self._vector(text) for text in texts]

    def _vector(self, text):
        vector = [0.0] * self.dimensions
        for word in text.lower().split():
            vector[zlib.crc32((self._salt + word).encode()) % self.dimensions] += 1
        return vector


def raising(error, only_for=""):
    def fault(texts):
        if any(only_for in text for text in texts):
            raise error

    return fault
