"""What OpenTelemetry's SDK and `/metrics` report, beside what really happened."""

import json
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from library_of_context.telemetry import recording
from library_of_context.telemetry.metrics import METRICS, MODEL
from tests.support.programs import PATIENCE
from tests.telemetry import scenario
from tests.telemetry.scenario import CLAUDE, LOCAL
from tests.test_docs import PAGES, ROOT


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    database = tmp_path_factory.mktemp("telemetry") / "library.sqlite"
    command = [sys.executable, "-m", scenario.__name__, database]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def spans(report, name, model=None):
    named = [span for span in report["spans"] if span["name"] == name]
    return [span for span in named if model in (None, span["attributes"].get(MODEL))]


def total(report, name, model):
    points = report["metrics"][name]["data"]["data_points"]
    return sum(point["value"] for point in points if point["attributes"][MODEL] == model)


def test_each_prompt_is_a_span_in_the_callers_trace_with_its_tokens_cut_and_recall(report):
    (request,) = spans(report, "request")
    *built, refused = spans(report, "build_prompt", LOCAL)
    assert {span["parent_id"] for span in built} == {request["context"]["span_id"]}
    assert report["prompts"] == [
        {
            "tokens": attributes["library_of_context.prompt.tokens"],
            "cut": attributes.get("library_of_context.cut.reason"),
            "recalled": attributes["library_of_context.recalled.passages"],
        }
        for attributes in (span["attributes"] for span in built)
    ]
    assert built[0]["attributes"]["gen_ai.conversation.id"] == "chat"
    assert refused["status"] == {"status_code": "ERROR"}
    assert refused["attributes"]["error.type"] == "BudgetError"


def test_the_counters_add_up_the_prompts(report):
    prompts = report["prompts"]
    for name, expected in {
        "prompt.tokens": sum(prompt["tokens"] for prompt in prompts),
        "cuts": sum(bool(prompt["cut"]) for prompt in prompts),
        "recalled.passages": sum(prompt["recalled"] for prompt in prompts),
    }.items():
        assert total(report, f"library_of_context.{name}", LOCAL) == expected > 0


def test_a_proxied_call_is_a_span_in_the_clients_trace_with_its_bill(report):
    _, cached, refused = calls = spans(report, f"chat {CLAUDE}")
    assert {span["context"]["trace_id"] for span in calls} == {f"0x{scenario.TRACE_ID}"}
    parents = [span["parent_id"] for span in spans(report, "build_prompt", CLAUDE)]
    assert parents == [span["context"]["span_id"] for span in calls]
    whole, read, written, output = report["billed"][1].values()
    dollars = (
        whole - read - written + 0.1 * read + 1.25 * written + 5 * output
    ) / 10**6  # list prices
    assert read and cached["kind"] == "SpanKind.CLIENT"
    assert cached["attributes"] == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": CLAUDE,
        "gen_ai.conversation.id": "agent",
        "gen_ai.usage.input_tokens": whole,
        "gen_ai.usage.output_tokens": output,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": written,
        "library_of_context.cache.share": read / whole,
        "library_of_context.cost": pytest.approx(dollars),
    }
    assert (refused["attributes"]["error.type"], refused["status"]["status_code"]) == (
        "429",
        "ERROR",
    )


def test_usage_and_cost_are_counted_from_the_proxy_and_from_python(report):
    usage, paid = "gen_ai.client.inference.usage", report["billed"][:2]
    assert total(report, f"{usage}.input_tokens", CLAUDE) == sum(each["input"] for each in paid)
    assert total(report, f"{usage}.cache_read.input_tokens", CLAUDE) == paid[1]["read"]
    costs = [
        s["attributes"]["library_of_context.cost"] for s in spans(report, f"chat {CLAUDE}")[:2]
    ]
    assert total(report, "library_of_context.cost", CLAUDE) == pytest.approx(sum(costs))
    assert total(report, f"{usage}.input_tokens", LOCAL) == 700
    assert total(report, "library_of_context.unpriced_calls", LOCAL) == 1


def test_the_metrics_page_has_the_same_figures(report):
    shown = {
        (sample.name, frozenset((k, v) for k, v in sample.labels.items() if v)): sample.value
        for family in text_string_to_metric_families(report["page"])
        for sample in family.samples
    }
    assert report["metrics"].keys() == {metric.name for metric in METRICS}
    for name, metric in report["metrics"].items():
        suffix, field = ("_seconds_sum", "sum") if metric["unit"] == "s" else ("_total", "value")
        for point in metric["data"]["data_points"]:
            labels = frozenset((k.replace(".", "_"), v) for k, v in point["attributes"].items())
            assert shown[name.replace(".", "_") + suffix, labels] == pytest.approx(point[field])


def test_nothing_holds_text_a_user_or_a_key(report):
    exported = json.dumps([report["spans"], report["metrics"], report["page"]])
    private = scenario.SECRET, "boat", scenario.USER, scenario.KEY, scenario.TOKEN
    assert [word for word in private if word in exported] == []
    assert '"agent"' not in json.dumps(report["metrics"]) + report["page"], "a thread's id"


def test_callers_cannot_make_time_series_without_end(monkeypatch):
    monkeypatch.setattr(recording, "_models", set())
    labels = [recording.of_a_call(f"mine-{n}:latest")[MODEL] for n in (*range(150), 0)]
    assert len(set(labels)) == 101 and labels[-2:] == ["other", "mine-0:latest"]


def test_a_hook_does_not_load_opentelemetry(tmp_path):
    event = {"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "Where is it?"}
    program = [sys.executable, "-X", "importtime", "-m", "library_of_context"]
    command = [*program, "--db", tmp_path / "library.sqlite", "hook", "claude-code"]
    done = subprocess.run(command, input=json.dumps(event), capture_output=True, text=True)
    assert "library_of_context.actors.runtime" in done.stderr
    assert "opentelemetry" not in done.stderr


def test_the_manual_lists_every_metric():
    page = PAGES["docs/monitoring.md"].read_text(encoding="utf-8")
    assert [metric.name for metric in METRICS if f"`{metric.name}`" not in page] == []
