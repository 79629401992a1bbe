"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.dialogue import call
from tests.support.programs import Daemon
from tests.support.provider import Provider, Says

ROOT = Path(__file__).parents[1]
PAGES = {
    str(page.relative_to(ROOT)): page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
SEARCHED = "what came before"
NEED_A_DAEMON = ("docs/http.md", "docs/proxy.md")


def blocks(name, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[name].read_text(encoding="utf-8"))


def run(command, provider):
    keys = {
        "OPENAI_API_KEY": "dummy",
        "ANTHROPIC_API_KEY": "dummy",
        "GEMINI_API_KEY": "dummy",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    bases = "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL"
    urls = {"OPENAI_BASE_URL": f"{provider.url}/v1", **dict.fromkeys(bases, provider.url)}
    done = subprocess.run(
        command, env=os.environ | keys | urls, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    assert not provider.refusals
    return done.stdout


def searches_once(seen):
    if "search_history" in str(seen.tools) and SEARCHED not in str(seen.messages):
        return Says(calls=[call("search_history", subject=SEARCHED)])
    return Says("Done.")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.heavy] if name == "docs/frameworks.md" else [])
        for name in PAGES
        if blocks(name, "python") and name not in NEED_A_DAEMON
    ],
)
def test_python_examples_run_and_print_what_the_page_shows(name):
    with Provider(searches_once, rate=4) as provider:  # the rate makes a request worth caching
        printed = "".join(
            run([sys.executable, "-c", code], provider) for code in blocks(name, "python")
        )
    assert all(shown in printed for shown in blocks(name, "output"))
    second_steps = [seen for seen in provider.seen if SEARCHED in str(seen.messages)]
    assert all(seen.cached for seen in second_steps), "every agent that we show has its cache on"


@pytest.mark.skipif(os.name != "posix", reason="runs the POSIX commands")
@pytest.mark.parametrize("name", NEED_A_DAEMON)
def test_examples_run_against_a_daemon(name, tmp_path):
    with Provider() as provider:
        upstreams = "--openai-upstream", f"{provider.url}/v1", "--anthropic-upstream", provider.url
        with Daemon(tmp_path / "data" / "library-of-context.sqlite", *upstreams) as daemon:
            examples = [([sys.executable, "-c"], code) for code in blocks(name, "python")]
            examples += [(["bash", "-ec"], code) for code in blocks(name, "sh") if "curl" in code]
            for program, code in examples:
                assert '"error"' not in run(
                    [*program, code.replace("8765", str(daemon.port))], provider
                )
            assert daemon.get("/stats")["sqlite"]["thread_events"] >= 2


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text(encoding="utf-8")
    ):
        page = PAGES[name].parent / target if target else PAGES[name]
        assert page.exists()
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8")) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ]


def test_ci_runs_the_readmes_test_command():
    (command,) = [
        line for code in blocks("README.md", "sh") for line in code.splitlines() if "pytest" in line
    ]
    assert command in (ROOT / ".ci" / "run").read_text()
