"""Every metric, defined once for OpenTelemetry and for the daemon's `/metrics`.

Names that begin with `gen_ai` follow github.com/open-telemetry/semantic-conventions-genai. Those
conventions have no names for cuts, recall or cost.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from propcache.api import cached_property

from library_of_context.telemetry.api import meter

Attributes = Mapping[str, str]
Recorder = Callable[[float, Attributes], object]

MODEL, PROVIDER = "gen_ai.request.model", "gen_ai.provider.name"
OPERATION, MODALITY = "gen_ai.operation.name", "gen_ai.token.modality"
ERROR, CUT_REASON = "error.type", "library_of_context.cut.reason"
# Fine where a turn usually falls, and up to the default deadline of an operation.
TURN_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120)
_MODEL_SECONDS = tuple(0.01 * 2**n for n in range(14))  # as the conventions advise
_OF_A_CALL = (OPERATION, PROVIDER, MODEL)

METRICS: list["Metric"] = []


@dataclass
class Metric:
    """A counter; or a histogram, if it has buckets."""

    name: str
    unit: str
    description: str
    attribute_names: tuple[str, ...] = (MODEL,)
    buckets: tuple[float, ...] = ()
    also_to: Recorder | None = None  # a daemon sets this, for its `/metrics`

    def __post_init__(self) -> None:
        METRICS.append(self)

    @cached_property
    def _to_opentelemetry(self) -> Recorder:
        described = self.name, self.unit, self.description
        if not self.buckets:
            return meter().create_counter(*described).add
        histogram = meter().create_histogram(
            *described, explicit_bucket_boundaries_advisory=self.buckets
        )
        return histogram.record

    def record(self, value: float, attributes: Attributes) -> None:
        self._to_opentelemetry(value, attributes)
        if self.also_to:
            self.also_to(value, attributes)


def _usage(name: str, description: str) -> Metric:
    full_name = f"gen_ai.client.inference.usage.{name}"
    return Metric(full_name, "{token}", description, (*_OF_A_CALL, MODALITY))


PROMPT_DURATION = Metric(
    "library_of_context.prompt.duration",
    "s",
    "Time to build a prompt.",
    (MODEL, ERROR),
    TURN_SECONDS,
)
PROMPT_TOKENS = Metric("library_of_context.prompt.tokens", "{token}", "Tokens in the prompts.")
HISTORY_TOKENS = Metric(
    "library_of_context.history.tokens", "{token}", "Tokens in the prompts' whole conversations."
)
RECALLED_TOKENS = Metric(
    "library_of_context.recalled.tokens", "{token}", "Tokens of recalled text in the prompts."
)
RECALLED_PASSAGES = Metric(
    "library_of_context.recalled.passages", "{passage}", "Recalled passages in the prompts."
)
CUTS = Metric("library_of_context.cuts", "{cut}", "Prompts that were cut.", (MODEL, CUT_REASON))

CALL_DURATION = Metric(
    "gen_ai.client.inference.duration",
    "s",
    "Time of a model call through the proxy.",
    (*_OF_A_CALL, ERROR),
    _MODEL_SECONDS,
)
INPUT_TOKENS = _usage("input_tokens", "Input tokens that were billed, cached ones included.")
OUTPUT_TOKENS = _usage("output_tokens", "Output tokens that were billed, reasoning included.")
CACHE_READ_TOKENS = _usage("cache_read.input_tokens", "Input tokens read from the cache.")
CACHE_WRITE_TOKENS = _usage("cache_write.input_tokens", "Input tokens written to the cache.")
COST = Metric("library_of_context.cost", "{USD}", "US dollars paid, at list prices.", _OF_A_CALL)
BASELINE_COST = Metric(
    "library_of_context.baseline_cost",
    "{USD}",
    "An estimate of the US dollars that the same calls cost without the library.",
    _OF_A_CALL,
)
UNPRICED_CALLS = Metric(
    "library_of_context.unpriced_calls", "{call}", "Calls whose prices are unknown.", _OF_A_CALL
)
