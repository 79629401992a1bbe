"""The other embedders, and Redis, with the real programs."""

import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import redis
from huggingface_hub import hf_hub_download

from library_of_context import LibraryError, LibraryOfContext
from library_of_context.embedding.embedders import BUILT_IN
from library_of_context.embedding.models import granite
from tests.support.embedders import Words, raising
from tests.support.programs import cli, eventually
from tests.support.threads import chatter, ids, shown, small

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(port, *command):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(listening)
            yield process
        finally:
            process.terminate()


def finds_by_meaning(library):
    assert small(library).flush(timeout=300)
    library.shelve("Invoices are due within thirty days.", book_id="money")
    library.shelve("The cat sleeps on the radiator.", book_id="cat")
    eventually(lambda: ids(library.consult("where does my kitten nap")) == ["cat", "money"])
    assert library.stats()["embedder"]["dimensions"] == 384


@pytest.mark.heavy
def test_sentence_transformers(open_library):
    finds_by_meaning(open_library(f"st:{MODEL}"))


@pytest.mark.heavy
@needs("ollama")
def test_ollama(open_library, tmp_path, monkeypatch):
    model = tmp_path / "model"
    model.mkdir()
    for name in "model.safetensors", "tokenizer.json", "tokenizer_config.json":
        shutil.copy(hf_hub_download(MODEL, name), model)
    # `ollama create` reads no subfolder, so the pooling settings join the model's own.
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    (model / "config.json").write_text(json.dumps(config | {"pooling_mode_mean_tokens": True}))
    pooling = {"type": "sentence_transformers.models.Pooling", "path": "."}
    (model / "modules.json").write_text(json.dumps([pooling]))
    (tmp_path / "Modelfile").write_text("FROM ./model\n")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{(port := free_port())}")
    monkeypatch.setenv("OLLAMA_NO_CLOUD", "1")
    with server(port, "ollama", "serve"):
        subprocess.run(["ollama", "create", "minilm"], check=True, capture_output=True)
        finds_by_meaning(open_library("ollama:minilm"))


@needs("redis-server")
def test_redis_shares_vectors_forgets_them_and_can_die_mid_run(open_library, tmp_path):
    url = f"redis://127.0.0.1:{(port := free_port())}"
    with server(
        port, "redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""
    ) as process:
        thread = small(library := open_library(Words(), redis_url=url))
        thread.record("user", "The kiln fires at 1240 degrees.")
        thread.commit("A secret.", event_id="secret")
        assert thread.flush(timeout=60)
        with redis.Redis.from_url(url) as client:
            assert client.dbsize() == 2
            thread.forget("secret")
            assert client.dbsize() == 1
        with LibraryOfContext(
            tmp_path / "b.sqlite", embedder=(second := Words()), redis_url=url
        ) as other:
            small(other).commit("The kiln fires at 1240 degrees.")
            assert small(other).flush(timeout=60) and other.stats()["redis"]["hits"] == 1
            assert not [text for text in second.seen if "kiln" in text]
        chatter(thread, 20)
        process.kill()
        chatter(thread, 30)
        assert "1240" in shown(thread.prepare("How hot is the kiln?", strict_freshness=True))
        assert library.stats()["redis"]["state"] == "unreachable"


def test_two_workers_give_each_text_of_a_backlog_its_own_vector(open_library):
    thread = small(library := open_library())
    said = [
        "The cat sleeps on the radiator.",
        "Invoices are due in thirty days.",
        "It rains a lot.",
    ]
    for text in said:
        thread.record("user", text)
        chatter(thread, 5)
    library.close()
    thread = small(open_library("minilm"))
    assert thread.flush(timeout=60)
    asked = ["kitten nap", "bill payment deadline", "wet weather"]
    assert [thread.search(subject)[0].text for subject in asked] == said


def test_the_default_model_works_in_a_program_that_imported_usearch_first(database):
    program = """
import sys, usearch.index
from library_of_context import LibraryOfContext
with LibraryOfContext(sys.argv[1]) as library:
    thread = library.open_context_governor("chat")
    thread.commit("The cat sleeps on the radiator.")
    thread.flush(timeout=60)
    print(thread.search("kitten nap")[0].text)
"""
    done = subprocess.run([sys.executable, "-c", program, database], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (
        0,
        "The cat sleeps on the radiator.\n",
        "",
    )


@pytest.mark.parametrize("visiting", [None, "minilm", Words(salt="another")])
def test_a_program_with_another_embedder_leaves_the_databases_alone(
    open_library, database, visiting, recwarn
):
    thread = small(library := open_library(Words()))
    thread.commit("alpha beta")
    assert thread.flush(timeout=60)
    with LibraryOfContext(database, embedder=visiting) as visitor:
        visitor.shelve("The cat sleeps on the radiator.", book_id="cat")
        assert ids(visitor.consult("radiator")) == ["cat"]
        assert "reembed" in visitor.stats()["embedder"]["error"]
    assert isinstance(visiting, Words) or "from Words" in str(recwarn.pop(UserWarning).message)
    library.shelve("gamma delta")
    eventually(lambda: library.consult("delta gamma")[0].vector_score > 0.99)
    eventually(lambda: thread.search("beta alpha")[0].score > 0.9)


def test_a_program_that_names_no_embedder_takes_the_databases_and_follows_a_change(
    open_library, database
):
    finds_by_meaning(open_library("minilm"))
    finds_by_meaning(library := open_library(None))
    assert library.stats()["embedder"]["name"] == "minilm"
    with LibraryOfContext(database, embedder=Words()) as other:
        other.reembed()
        assert small(other).flush(timeout=60)
    assert json.loads(cli("--db", database, "stats").stdout)["embedder"]["name"] == "Words"
    assert json.loads(cli("--db", database, "reembed", "minilm").stdout)["state"] == "ready"
    finds_by_meaning(library)


def test_reembed_needs_an_embedder_that_loads_and_otherwise_changes_nothing(open_library):
    assert small(open_library(Words())).flush(timeout=60)
    broken = Words(salt="another")
    broken.fault = raising(OSError("no memory"))
    with pytest.raises(LibraryError, match="no memory"):
        open_library(broken).reembed()
    with pytest.raises(ValueError, match="Name the new embedder"):
        open_library("none").reembed()
    assert small(library := open_library(Words())).flush(timeout=60)
    assert library.stats()["embedder"]["state"] == "ready"


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_model_is_fetched_by_its_commit_and_never_by_a_branch(name):
    model = import_module(f"library_of_context.embedding.models.{name}")
    assert re.fullmatch("[0-9a-f]{40}", model.REVISION)
    assert all(model.REVISION in Path(file).parts for file in model.download())


@pytest.mark.heavy
def test_our_graph_of_the_default_model_agrees_with_its_reference():
    from sentence_transformers import SentenceTransformer

    texts = ["Where is the key?", "鍵は植木鉢の下です。", "A long walk by the river. " * 30]
    options = {"revision": granite.REVISION, "model_kwargs": {"dtype": "float32"}}
    theirs = SentenceTransformer(granite.REPOSITORY, **options).encode(texts)
    assert np.vecdot(granite.as_published(*granite.download())(texts), theirs).min() > 0.995


def test_a_model_whose_vectors_are_all_alike_recalls_no_more_for_that(open_library):
    class Alike(Words):
        def embed(self, texts):
            vectors = np.array(super().embed(texts))
            return np.c_[vectors / np.linalg.norm(vectors, axis=1)[:, None], [2] * len(texts)]

    alike = Alike(512)
    alike.dimensions, alike._vector = 513, Words(512)._vector
    thread = small(library := open_library(alike), memory_token_budget=0)
    library.shelve("Invoices are due within thirty days.")
    chatter(thread)
    assert thread.flush(timeout=60)
    assert not thread.prepare("Explain decorators").account["recalled"]
    assert "Invoices" in shown(thread.prepare("When are invoices due?"))
