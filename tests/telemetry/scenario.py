"""Use the library and the proxy under the real SDK, and print what it exported as JSON.

It is a program of its own because a process can set OpenTelemetry's providers only once.
"""

import asyncio
import json
import sys
from contextlib import suppress

import aiohttp
from aiohttp import web
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from yarl import URL

from library_of_context import LibraryOfContext
from library_of_context.protocols.http.daemon import application, serving
from library_of_context.protocols.proxy.relay import Upstreams
from library_of_context.protocols.proxy.server import Proxy
from tests.support.dialogue import filler, user
from tests.support.provider import Provider, Says

SECRET, USER, KEY, TOKEN = "Petrel", "ada-the-user", "dummy-provider-key", "dummy-daemon-token"
CLAUDE, LOCAL, TRACE_ID = "claude-haiku-4-5", "my-own-model", "ab" * 16


def chat(library):
    """A prompt for each turn, the last of which recalls the first; and one that cannot fit."""
    governor = library.open_context_governor("chat", user_id=USER, token_budget=1000, model=LOCAL)
    said = [f"The boat is called {SECRET}.", *(filler(150, n) for n in range(12))]
    with trace.get_tracer("application").start_as_current_span("request"):
        prompts = [governor.prepare(text) for text in said]
        prompts.append(asyncio.run(governor.aprepare("What is the boat called?")))
    governor.report_usage({"prompt_tokens": 700, "completion_tokens": 5})
    with suppress(ValueError):
        governor.prepare("Go on.", system_prompt=f"{SECRET} " * 2000)
    return [
        {"tokens": p.token_count, "cut": p.account["cut"], "recalled": len(p.account["recalled"])}
        for p in prompts
    ]


async def refuses(_):
    return web.json_response({"error": {"message": f"Slow down, {SECRET}."}}, status=429)


async def through_the_proxy(library, provider):
    """Two turns, of which the second reads the cache, and one that is refused."""
    upstreams = Upstreams(URL(f"{provider.url}/v1"), URL(provider.url))
    app = application(library._runtime, TOKEN, Proxy(library._runtime, TOKEN, upstreams))
    headers = {"X-Library-Token": TOKEN, "X-Library-Session": "agent", "X-Library-User": USER}
    headers |= {"x-api-key": KEY, "traceparent": f"00-{TRACE_ID}-{'cd' * 8}-01"}
    body = {"model": CLAUDE, "max_tokens": 99, "stream": True, "system": filler(5000, 1)}
    body["cache_control"], messages = {"type": "ephemeral"}, []
    async with serving(app, "127.0.0.1", 0) as url, aiohttp.ClientSession(url) as http:
        prompts = await asyncio.to_thread(chat, library)
        for text in f"Find {SECRET}.", "Go on.", "Refuse this.":
            asked = body | {"messages": [*messages, user(text)]}
            async with http.post("/v1/messages", json=asked, headers=headers) as response:
                await response.read()
            messages += [user(text), {"role": "assistant", "content": f"{SECRET} is found."}]
        async with http.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}) as page:
            return prompts, await page.text()


def model(seen):
    return refuses if "Refuse this." in str(seen.messages) else Says(f"{SECRET} is found.")


def main(database):
    spans, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracing)
    metrics.set_meter_provider(MeterProvider([reader]))
    with LibraryOfContext(database, embedder="none") as library, Provider(model) as provider:
        prompts, page = asyncio.run(through_the_proxy(library, provider))
    (scope,) = json.loads(reader.get_metrics_data().to_json())["resource_metrics"][0][
        "scope_metrics"
    ]
    report = {
        "prompts": prompts,
        "billed": [
            {"input": s.tokens, "read": s.cached, "written": s.written, "output": s.output}
            for s in provider.seen
        ],
        "spans": [json.loads(span.to_json()) for span in spans.get_finished_spans()],
        "metrics": {metric["name"]: metric for metric in scope["metrics"]},
        "page": page,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])
