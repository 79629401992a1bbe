"""What is recorded of a prompt, of a model call, and of a charge."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from library_of_context import ops
from library_of_context.billing.catalogue import find_model, price
from library_of_context.billing.charges import Charge
from library_of_context.dialects.usage import Usage
from library_of_context.model.values import GovernedPrompt
from library_of_context.telemetry import metrics
from library_of_context.telemetry.api import tracer

if TYPE_CHECKING:
    from opentelemetry.trace import Span

R = TypeVar("R")
CONVERSATION = "gen_ai.conversation.id"
# The conventions' names, where the price catalogue has another.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gen_ai",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}
_MOST_MODELS = 100  # callers choose the names, and each one makes time series that last
_models: set[str] = set()


def _of_a_prompt(model: str | None) -> dict[str, str]:
    if model and len(_models) < _MOST_MODELS:
        _models.add(model)
    return {metrics.MODEL: model if model in _models else "other"} if model else {}


def of_a_call(model: str | None) -> dict[str, str]:
    provider = known.provider if (known := find_model(model)) else "unknown"
    named = {metrics.OPERATION: "chat", metrics.PROVIDER: _PROVIDERS.get(provider, provider)}
    return named | _of_a_prompt(model)


@dataclass
class Timed:
    span: "Span"
    attributes: dict[str, str]  # of both the span and its duration


@contextmanager
def timed(name: str, duration: metrics.Metric, **span_options: Any) -> Iterator[Timed]:
    """An error's message may quote a caller's text, so only its type is recorded."""
    started, attributes = time.perf_counter(), dict[str, str]()
    with tracer().start_as_current_span(
        name, record_exception=False, set_status_on_exception=False, **span_options
    ) as span:
        try:
            yield Timed(span, attributes)
        except Exception as error:
            attributes[metrics.ERROR] = type(error).__name__
            raise
        finally:
            duration.record(time.perf_counter() - started, attributes)
            span.set_attributes(attributes)
            if metrics.ERROR in attributes:
                from opentelemetry.trace import StatusCode

                span.set_status(StatusCode.ERROR)


@contextmanager
def observing(op: ops.Op[R]) -> Iterator[Callable[[R], R]]:
    """Pass the reply through what this gives. Only the building of a prompt is recorded."""
    if not isinstance(op, ops.Prepare | ops.Build | ops.Govern):
        yield lambda reply: reply
        return
    with timed("build_prompt", metrics.PROMPT_DURATION) as timing:
        timing.attributes |= _of_a_prompt(op.model)
        timing.span.set_attribute(CONVERSATION, op.session_id)
        yield cast("Callable[[R], R]", partial(_record_prompt, timing))


def _record_prompt(timing: Timed, prompt: GovernedPrompt) -> GovernedPrompt:
    account, span = prompt.account, timing.span
    for metric, value in (
        (metrics.PROMPT_TOKENS, prompt.token_count),
        (metrics.HISTORY_TOKENS, account["history_tokens"]),
        (metrics.RECALLED_TOKENS, account["tokens"]["recalled"]),
        (metrics.RECALLED_PASSAGES, len(account["recalled"])),
    ):
        metric.record(value, timing.attributes)
        span.set_attribute(metric.name, value)
    span.set_attribute("library_of_context.prompt.budget", prompt.token_budget)
    span.set_attribute("library_of_context.paged_out.events", prompt.paged_out_events)
    if reason := account["cut"]:
        metrics.CUTS.record(1, timing.attributes | {metrics.CUT_REASON: reason})
        span.set_attribute(metrics.CUT_REASON, reason)
    return prompt


def _tokens(usage: Usage) -> list[tuple[metrics.Metric, int]]:
    return [
        (metrics.INPUT_TOKENS, usage.input),
        (metrics.OUTPUT_TOKENS, usage.output),
        (metrics.CACHE_READ_TOKENS, usage.read),
        (metrics.CACHE_WRITE_TOKENS, usage.written + usage.written_1h),
    ]


def describe_usage(span: "Span", usage: Usage, model: str | None) -> None:
    for metric, count in _tokens(usage):  # the attribute is the metric's name, made shorter
        span.set_attribute(metric.name.replace("client.inference.", ""), count)
    if usage.input:
        span.set_attribute("library_of_context.cache.share", usage.read / usage.input)
    if cost := price(usage, model, time.time()):
        span.set_attribute(metrics.COST.name, cost.total)


def record_charge(charge: Charge) -> None:
    attributes = of_a_call(charge.model)
    for metric, count in _tokens(charge.paid.usage):
        if count:  # the conventions allow no zero
            metric.record(count, attributes | {metrics.MODALITY: "unknown"})
    if (paid := charge.paid.dollars) is None:
        metrics.UNPRICED_CALLS.record(1, attributes)
    else:
        metrics.COST.record(paid, attributes)
        metrics.BASELINE_COST.record(charge.without.dollars or 0.0, attributes)
