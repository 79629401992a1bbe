import time

import pytest


@pytest.fixture
def clock(monkeypatch):
    """Call it to let so many seconds pass on the wall clock, for us and for the stand-in."""
    real, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(skipped))
    return skipped.append
