"""A piece of a document can be understood alone, and says where it is from."""

import base64
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from library_of_context.text.chapters import Section, chapters
from library_of_context.text.locations import in_context
from library_of_context.tokenizers import counter
from tests.support import dialogue
from tests.support.documents import docx, ods, pdf, pptx, saved, shape, workbook, xls, xlsx
from tests.support.programs import Daemon, cli

HEADER = ["part", "bin", "weight"]
ROWS = [[f"bolt {n}", f"B{n}", str(n * 7)] for n in range(2, 202)]
ROWS[143][0] = "marzipan"  # in row 145
CSV = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])
QUESTION = "Which bin has the marzipan?"


def split(text, markup, tokens=40, overlap=10):
    return list(chapters([Section(text, markup)], tokens, overlap, counter()))


def shelved(library, tmp_path, name, data, **options):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return library.shelve_file(tmp_path / name, **options)


LINES = ["", "# A", "## B", "| a | b |", "| - | - |", "```", "---", "c,d", '"e', "Some words. " * 9]


@given(
    st.lists(st.sampled_from(LINES), max_size=40).map("\n".join),
    st.sampled_from(["markdown", "csv"]),
    st.integers(8, 60),
)
def test_without_their_lead_ins_the_chunks_are_the_whole_text(text, markup, tokens):
    found = split(text, markup, tokens, overlap=0)
    bodies = "".join(each[place.get("lead_in_chars", 0) :] for each, place in found)
    assert "".join(bodies.split()) == "".join(text.split())


@pytest.mark.parametrize(
    "header",
    ["part,bin,weight\n", "Stock in May,,\n\npart,bin,weight\n", "part,2024,\n,bin,weight\n"],
)
def test_each_chunk_of_a_csv_file_is_its_header_and_whole_rows(header):
    rows = [f'"bolt\n{n}, zinc",B{n},{n}\n' for n in range(30)]
    found = [text for text, _ in split(header + "".join(rows), "csv")]
    assert all(text.startswith(header + '"bolt') and counter()(text) <= 40 for text in found)
    assert "".join(text.removeprefix(header) for text in found) == "".join(rows)


def test_a_row_that_is_wider_than_a_chunk_stays_whole_under_its_header():
    header, row = (",".join(f"{kind}{n}" for n in range(60)) + "\n" for kind in "hv")
    assert [text for text, _ in split(header + row * 2, "csv")] == [header + row] * 2


def test_each_chunk_of_a_section_has_its_headings_and_no_others():
    filler = "Keep it dry. " * 20
    text = (
        f"Guide\n=====\n\n## Clay\n\n{filler}\n\n```\n# no heading\n```\n\n## Glaze\n\n{filler}End."
    )
    found = [each for each, _ in split(text, "markdown")]
    assert found[1].startswith("# Guide\n## Clay\n")
    assert found[-1].startswith("# Guide\n## Glaze\n") and found[-1].endswith("End.")
    assert all(counter()(each) <= 40 for each in found)
    assert not any("lead_in_chars" in place for _, place in split(text, None))


def test_a_page_goes_on_under_the_last_heading_and_a_slide_does_not():
    def second(**place):
        sections = [Section(text, "markdown", **place) for text in ("# Kiln\n\nHot.", "Very.")]
        return list(chapters(sections, 40, 0, counter()))[1][0]

    assert (second(page=1), second(slide=1)) == ("# Kiln\nVery.", "Very.")


def test_a_passage_from_inside_a_chunk_has_its_headings_its_header_and_whole_rows():
    text = (
        "# Stock\n\nSee below.\n\n| part | bin |\n| - | - |\n| nut | 1 |\n| bolt | 2 |\n| pin | 3 |"
    )
    shown = in_context(text, {"markup": "markdown"}, at := text.index("olt"), at + 2)
    assert shown == "# Stock\n| part | bin |\n| - | - |\n| bolt | 2 |\n"


@pytest.mark.parametrize("name", ["stock.csv", "stock.docx"])
@pytest.mark.parametrize("chapter_tokens", [450, 3000])
def test_a_recalled_row_comes_with_its_header(library, tmp_path, name, chapter_tokens):
    data = CSV if name.endswith("csv") else docx(table=[HEADER, *ROWS])
    shelved(library, tmp_path, name, data, chapter_tokens=chapter_tokens)
    thread = library.open_context_governor("s")
    (message,) = dialogue.reply(
        "openai", calls=[dialogue.call("search_history", subject="marzipan")]
    )
    for text in (
        library.consult(QUESTION)[0].record.text,
        thread.answer(message["tool_calls"][0])["content"],
        thread.prepare(QUESTION).messages[-1]["content"],
    ):
        passage = next(each for each in re.split(r"\n(?:\[\d+\]|# id)", text) if "B145" in each)
        assert re.search(r"(?s)part\W+bin\W+weight.*marzipan\W+B145\W+1015", passage)


def test_text_that_is_shelved_under_a_csv_name_is_a_table_too(library):
    records = library.shelve_document(CSV, source="stock.csv")
    assert len(records) > 1 and all(r.text.startswith("part,bin,weight\n") for r in records)


@pytest.mark.parametrize("build", [xlsx, xls, ods])
def test_a_citation_names_the_sheet_and_the_rows_that_are_shown(library, tmp_path, build):
    shelved(library, tmp_path, "stock", build(Notes=[["None"]], Stock=[HEADER, *ROWS]))
    prompt = library.open_context_governor("s").prepare(QUESTION)
    passages = re.split(r"\n(?=\[\d+\])", prompt.messages[-1]["content"])[1:]
    for cited, passage in zip(prompt.citations, passages, strict=True):
        (first, last), shown = cited.rows, map(int, re.findall(r"\| row (\d+)", passage))
        assert passage.startswith(f'{cited.marker} sheet "Stock", rows {first}-{last}')
        assert {*shown} == {1, *range(first, last + 1)} and cited.page is None
    assert any("| row 145 | marzipan |" in passage for passage in passages)


def test_a_citation_names_the_slide(library, tmp_path):
    shelved(
        library, tmp_path, "talk.pptx", pptx(shape("Hello"), "", shape("Marzipan is in bin 9."))
    )
    prompt = library.open_context_governor("s").prepare(QUESTION)
    assert "[1] slide 3: Marzipan" in prompt.messages[-1]["content"]
    assert (prompt.citations[0].slide, prompt.citations[0].page) == (3, 3)


def test_the_caller_and_the_model_hear_of_a_page_that_may_be_misread(library, tmp_path):
    page = b"BT /F 11 Tf 55 700 Td (The marzipan is in bin 10) Tj 4 Ts (6) Tj ET"
    with pytest.warns(UserWarning, match="may be misread: 1"):
        shelved(library, tmp_path, "a.pdf", pdf(page))
    prompt = library.open_context_governor("s").prepare(QUESTION)
    assert "[1] page 1, may be misread: The" in prompt.messages[-1]["content"]
    assert prompt.citations[0].may_be_misread


@pytest.mark.parametrize("chapter_tokens", [100, 450])
def test_under_a_heading_what_chunks_share_is_still_sent_once(library, tmp_path, chapter_tokens):
    lines = [f"Shelf {n} of the kiln holds {n * 7} bowls." for n in range(120)]
    shelved(
        library, tmp_path, "a.md", "# Stock\n" + "\n".join(lines), chapter_tokens=chapter_tokens
    )
    desk = library.open_reading_desk().lay_out("kiln bowls", session_id="s", max_books=100)
    shown = re.findall(r"Shelf \d+ of the kiln holds \d+ bowls\.", desk.context)
    assert shown == [line for line in lines if line in shown] and len(shown) > 60
    assert set(shown) == {x for hit in desk.hits for x in hit.record.text.splitlines()[1:]}


def test_the_command_and_the_daemon_pass_on_warnings_and_locations(database, tmp_path):
    book = workbook(Stock=[HEADER, *ROWS], Pay=[["secret"]])
    book["Pay"].sheet_state = "hidden"
    (tmp_path / "a.xlsx").write_bytes(data := saved(book))
    done = cli("--db", database, "shelve-document", tmp_path / "a.xlsx", "--source", "a.xlsx")
    assert "hidden sheet" in done.stderr and json.loads(done.stdout)["ingested"] > 1
    with Daemon(database) as daemon:
        reply = daemon.post("/documents", source="a.xlsx", data=base64.b64encode(data).decode())
        assert "hidden sheet" in reply["warnings"][0]
        prompt = daemon.post("/context/prepare", session_id="s", user_message=QUESTION)
    assert any(
        c["sheet"] == "Stock" and c["rows"][0] <= 145 <= c["rows"][1] for c in prompt["citations"]
    )
    found = next(h["book"] for h in prompt["desk"]["hits"] if "marzipan" in h["book"]["excerpt"])
    assert "| part | bin |" in found["excerpt"] and found["location"].startswith('sheet "Stock"')
