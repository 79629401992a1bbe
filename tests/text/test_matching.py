import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from library_of_context.model.errors import InputError
from library_of_context.text import matching as searching
from library_of_context.text.outline import Outline
from library_of_context.text.unwrapping import unwrapped
from tests.text.results import FORMS, TABLES, enveloped, log, orders, printed

ORDERS = orders(300)


def matching(text, pattern):
    return searching.matching([text], pattern)


@pytest.mark.parametrize("count", [4, 300])
@pytest.mark.parametrize("form", FORMS)
def test_a_match_is_a_whole_record_and_all_are_counted(form, count):
    result = matching(FORMS[form](ORDERS[:count]), r"ORD-0000[13]\b")
    assert result[1:] == (2, count, "row" if form in TABLES else "record")
    *header, first, second = result.lines
    assert first.count("TRK") == second.count("TRK") == 1
    assert ORDERS[1]["tracking"] in first and "Zürich" in first and ORDERS[3]["tracking"] in second
    assert ("tracking" in "".join(header).lower()) == (form in TABLES)


def test_a_record_is_as_json_writes_it_on_one_line_and_its_numbers_keep_their_digits():
    assert matching(FORMS["MCP, printed"](ORDERS), "ORD-00299").lines == [json.dumps(ORDERS[299])]
    assert matching('[{"sum": 1.10}, {"sum": 1e400}]', "1.1").lines == ['{"sum": 1.10},']


def test_what_stands_beside_the_records_is_found_but_not_counted():
    result = matching(json.dumps({"orders": ORDERS, "next_page": "p2"}), "next_page")
    assert result == (['"next_page": "p2"'], 0, 300, "record")


def test_a_result_that_its_host_cut_short_is_read_as_far_as_it_goes():
    whole = FORMS["MCP, printed"](ORDERS)
    for length in range(9000, 9040):
        (found,) = matching(whole[:length], "ORD-00002").lines
        assert found == json.dumps(ORDERS[2]) + ","


def test_a_log_is_matched_line_by_line():
    text = log(500, {77: 'worker died {"signal": 11}'})
    result = matching(text, r"^\S+ \S+ web-1 worker.*\}$")
    assert result == ([text.splitlines()[77]], 1, 500, "line")
    assert matching(text, r"ms\s+2026").lines == []


def test_a_quoted_cell_may_hold_a_line_break():
    rows = [row | {"note": "ring twice\nthen wait"} for row in ORDERS]
    result = matching(FORMS["CSV"](rows), "ORD-00007")
    assert result.total == 300 and rows[7]["tracking"] in result.lines[1]


@pytest.mark.parametrize("pattern", ["(", "a{2,1}", r"(a)\1", "(?=a)", "(a{999}){999}", "a" * 9999])
def test_a_bad_pattern_is_refused(pattern, capfd):
    with pytest.raises(InputError, match="`pattern`"):
        matching("text", pattern)
    assert capfd.readouterr().err == ""


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert matching(f"{'a' * 5000}!\naaa", "^(a+)+$").lines == ["aaa"]


def test_a_pattern_that_could_be_slow_on_a_large_text_is_refused():
    with pytest.raises(InputError, match="too long"):
        matching("ab" * 500_000, "a.{900}c")


def test_an_envelope_keeps_its_error_flag_and_what_its_text_does_not_repeat():
    assert unwrapped(printed(enveloped("No.", failed=True))) == "isError: true\nNo."
    assert unwrapped(printed("No.", is_error=True)) == "isError: true\nNo."
    assert unwrapped(printed("5 left", structured_content={"result": "5 left"})) == "5 left"
    assert "R-17" in unwrapped(printed("Done.", structured_content={"receipt": "R-17"}))


@given(st.text())
def test_unwrapping_gives_a_tools_text_back(text):
    assert unwrapped(printed(enveloped(f"> {text}"))) == f"> {text}"


PIECES = [*"[]{}(),:\"'\n|\\ ", '"key": ', "[{", '{"', "word", "x" * 700, "é", "a,b\n", "1, "]


@given(st.lists(st.sampled_from(PIECES), max_size=80).map("".join))
def test_an_outline_of_any_text_loses_no_word(text):
    outline = Outline(text)
    assert all(outline.text.count(letter) == text.count(letter) for letter in "wxé")
    assert outline.text == "".join(f"{outline[line]}\n" for line in range(len(outline)))
    assert all(0 <= at < len(outline) for n in range(len(outline)) for at in outline.frame(n))
