"""OpenTelemetry's API, which does nothing until the application sets up an SDK.

It is imported at the first prompt, so that hooks and most commands never load it.
"""

from functools import cache
from typing import TYPE_CHECKING

from library_of_context import __version__, forking

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter
    from opentelemetry.trace import Tracer

SCOPE = "library_of_context"


@cache
def tracer() -> "Tracer":
    with forking.working:
        from opentelemetry import trace

        return trace.get_tracer(SCOPE, __version__)


@cache
def meter() -> "Meter":
    with forking.working:
        from opentelemetry import metrics

        return metrics.get_meter(SCOPE, __version__)
