import base64
import json
import re

import pytest

from tests.support import dialogue
from tests.support.documents import PICTURE, pdf
from tests.support.programs import Daemon, cli, stored_bytes

MANUAL = pdf("The kiln is in the yard.", "", "Fire stoneware at 1240 degrees.")


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def found(library, subject):
    return sorted(hit.record.text for hit in library.consult(subject))


def test_a_recalled_passage_has_a_marker_a_short_name_and_its_page(library, tmp_path):
    path = written(tmp_path / "manual.pdf", MANUAL)
    _, record = library.shelve_file("manual.pdf")
    prompt = library.open_context_governor("s").prepare("How hot is stoneware fired?")
    sent = prompt.messages[-1]["content"]
    assert '# From "manual.pdf"' in sent and "[1] page 3: Fire stoneware" in sent
    assert str(tmp_path) not in sent
    assert [citation.to_dict() for citation in prompt.citations] == [
        {"marker": "[1]", "source": str(path), "page": 3, "record_id": record.id}
    ]


def test_each_marker_of_a_request_stands_for_one_passage(library, tmp_path):
    facts = {"kiln": "The kiln is in the yard.", "glaze": "The glaze is celadon."}
    for folder, fact in facts.items():
        library.shelve_file(written(tmp_path / folder / "README.md", fact))
    both = library.open_context_governor("both").prepare("Tell me about the kiln and the glaze.")
    assert all(f'"{folder}/README.md"' in both.messages[-1]["content"] for folder in facts)
    thread, messages = library.open_context_governor("agent"), []
    for subject in facts:
        messages.append(dialogue.user(f"Tell me about the {subject}."))
        prompt = thread.govern(messages, tools=[{"name": "run"}])
        messages.append({"role": "assistant", "content": "Done."})
    for each in both, prompt:
        shown = re.findall(r"(\[\d\]) book: (.*?\.)", str(each.messages))
        assert shown == [(c.marker, library.get(c.record_id).text) for c in each.citations]
        assert shown and len(dict(shown)) == len(shown)


@pytest.mark.parametrize("chapter_tokens", [100, 450])
def test_what_neighbouring_chunks_share_is_sent_once(library, chapter_tokens):
    lines = [f"Shelf {n} of the kiln holds {n * 7} bowls." for n in range(120)]
    library.shelve_document("\n".join(lines), source="stock", chapter_tokens=chapter_tokens)
    desk = library.open_reading_desk().lay_out("kiln bowls", session_id="s", max_books=100)
    shown = re.findall(r"Shelf \d+ of the kiln holds \d+ bowls\.", desk.context)
    assert shown == [line for line in lines if line in shown] and len(shown) > 60
    assert set(shown) == {line for hit in desk.hits for line in hit.record.text.splitlines()}


def test_a_file_replaces_its_old_edition_unless_it_cannot_be_read(library, tmp_path, database):
    for text in "The gate word is marzipan.", "The gate word is nougat.":
        library.shelve_file(written(tmp_path / "gate.txt", text), source="gate")
    with pytest.raises(ValueError, match="scan"):
        library.shelve_file(written(tmp_path / "gate.txt", pdf(PICTURE)), source="gate")
    assert found(library, "gate word") == ["The gate word is nougat."]
    assert [(each.source, each.chunks) for each in library.documents()] == [("gate", 1)]
    assert [library.delete_document("gate") for _ in range(2)] == [True, False]
    assert library.documents() == [] and b"nougat" not in stored_bytes(database)


def test_a_teams_document_is_listed_and_erased_only_for_that_team(library, tmp_path):
    with pytest.warns(UserWarning, match="pictures, which were left out: 2"):
        path = written(tmp_path / "a.pdf", pdf("Rota", PICTURE))
        library.shelve_file(path, source="rota", scope="team", team_id="potters")
    assert not library.documents() and not library.delete_document("rota")
    assert len(library.documents(team_ids=["potters"])) == 1
    assert library.delete_document("rota", team_ids=["potters"])


def test_the_history_tools_find_and_read_a_book_that_the_thread_may_see(library, tmp_path):
    _, record = library.shelve_file(written(tmp_path / "manual.pdf", MANUAL))
    secret = library.shelve("Stoneware costs 9.", scope="team", team_id="buyers")
    thread = library.open_context_governor("s")

    def answer(name, **arguments):
        (message,) = dialogue.reply("openai", calls=[dialogue.call(name, **arguments)])
        return thread.answer(message["tool_calls"][0])["content"]

    matches = answer("search_history", subject="stoneware")
    assert f'id "{record.id}"' in matches and '"manual.pdf", page 3' in matches
    assert "costs" not in matches + answer("read_history", id=secret.id)
    assert "1240 degrees" in answer("read_history", id=record.id)


def test_a_folder_shelved_again_holds_only_todays_text(database, tmp_path, open_library):
    def run(*arguments):
        return cli("--db", database, *arguments)

    for name in "edited", "renamed", "damaged":
        written(tmp_path / f"docs/{name}.md", f"Kiln: {name}")
    run("shelve-document", written(tmp_path / "docs-2.md", "Kiln: outside"))
    run("shelve-document", "docs")
    written(tmp_path / "docs/edited.md", "Kiln: new")
    written(tmp_path / "docs/damaged.md", MANUAL[:200])
    (tmp_path / "docs/renamed.md").rename(tmp_path / "docs/moved.md")
    done = run("shelve-document", "docs", "--replace")
    assert "damaged.md: it is damaged" in done.stderr
    assert [json.loads(done.stdout)[n] for n in ("files", "skipped", "removed")] == [2, 1, 1]
    assert json.loads(run("delete-document", "docs-2.md").stdout)["deleted"]
    assert len(json.loads(run("documents").stdout)) == 3
    assert found(open_library(), "kiln") == ["Kiln: damaged", "Kiln: new", "Kiln: renamed"]


def test_a_file_is_shelved_cited_listed_and_erased_over_http(database):
    with Daemon(database) as daemon:
        upload = {"source": "manual.pdf", "data": base64.b64encode(MANUAL).decode()}
        assert daemon.post("/documents", **upload)["count"] == 2
        refused = daemon.request("POST", "/documents", upload | {"data": upload["data"][:200]})
        assert refused.status == 400 and "damaged" in refused.value["error"]
        prompt = daemon.post("/context/prepare", session_id="s", user_message="Fire stoneware?")
        assert [(c["source"], c["page"]) for c in prompt["citations"]] == [("manual.pdf", 3)]
        assert daemon.get("/documents")["documents"][0]["chunks"] == 2
        assert daemon.request("DELETE", "/documents?source=manual.pdf").value == {"deleted": True}
