import pytest
from pypdf.annotations import Text

from library_of_context.documents import pdf as reader
from library_of_context.model.errors import InputError
from tests.support.documents import drawn, field, pdf, read, text_in

LEDGER = [
    ["Item", "Income", "Expense"],
    ["Grant", "300", ""],
    ["Paint", "", "120"],
    ["Rent", "", "75"],
]
LEFT = ["The kiln is loaded from the", "back, with the tallest pots", "on the lowest shelf of all."]
RIGHT = [
    "Glazes are mixed in the shed",
    "outside, where the powders",
    "are kept in their dry bins.",
]


def power(x, y, size=7):
    return b"BT /F 11 Tf %d %d Td (Up to 10) Tj /F %d Tf 4 Ts (6) Tj 0 Ts ET " % (x, y, size)


def rows_in(text):
    lines = (line for line in text.splitlines() if line.startswith("| ") and "---" not in line)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_a_raised_figure_is_marked_in_a_sentence_and_in_a_table():
    assert text_in(pdf(power(55, 700))) == "Up to 10^6"
    table = drawn([["Item", "Size", "Count"], ["Cells", "2*3"], ["Tubes", "5", "106"]])
    rows = rows_in(text_in(pdf(table + power(295, 724))))
    assert rows[1:] == [["Cells", "2*3", "Up to 10^6"], ["Tubes", "5", "106"]]


def test_a_raised_figure_that_cannot_be_told_apart_is_said_to_be_doubtful():
    pages = read(pdf(power(55, 700), power(55, 700, size=11))).sections
    assert [page.may_be_misread for page in pages] == [False, True]


@pytest.mark.parametrize(
    ("printed", "word"),
    [
        ("Order the part KX-\n204 today.", "KX-204"),
        ("The tenant will re-\nsign the lease.", "re-sign"),
        ("This word is hyphen-\nated here.", "hyphenated"),
        ("It is in-\nside. Look inside.", "is inside"),
        ("Ask my co-\nop. A co-op helps.", "my co-op"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line_stays_if_it_belongs_to_the_word(printed, word):
    assert word in text_in(pdf(printed))


def test_a_filled_form_gives_its_values_beside_their_labels_and_its_comments():
    labels = drawn([["Name:"], [], ["Smoker:", "Yes", "No"]])
    fields = field("Tx", "Ada Lovelace", 120, 740), field("Btn", "Off", 158, 708)
    more = field("Btn", "Yes", 278, 708), Text(text="Check this", rect=(0, 0, 9, 9))
    text = text_in(pdf(labels, annotations=[*fields, *more]))
    assert "Name: Ada Lovelace" in text and text.count("Ada") == 1
    assert "Smoker: ☐ Yes ☒ No" in text and "[Comment: Check this]" in text


@pytest.mark.parametrize("lines", [2, 3])
def test_columns_that_are_drawn_line_by_line_come_one_after_the_other(lines):
    text = text_in(pdf(drawn(list(zip(LEFT, RIGHT, strict=True))[:lines], columns=(50, 320))))
    assert text.split() == " ".join(LEFT[:lines] + RIGHT[:lines]).split()


@pytest.mark.parametrize("rows", [3, 4])
def test_values_stay_under_their_headings_in_a_table_with_empty_cells(rows):
    assert rows_in(text_in(pdf(drawn(LEDGER[:rows])))) == LEDGER[:rows]


def test_a_table_that_goes_on_over_a_page_has_its_header_there_too():
    rows = [[f"Pot {n}", str(n), str(n * 7)] for n in range(1, 11)]
    _, second = read(pdf(drawn([LEDGER[0], *rows[:5]]), drawn(rows[5:]))).sections
    assert rows_in(second.text) == [LEDGER[0], *rows[5:]]


def test_a_running_header_and_footer_are_kept_once_and_other_text_in_the_margin_stays():
    def page(number, total):
        footer = drawn([[f"Total {total}"]], top=70) + drawn([[f"Page {number} of 3"]], top=20)
        return drawn([["Acme handbook"]], top=810) + drawn([["Wear a mask."]], top=500) + footer

    text = text_in(pdf(page(1, 40), page(2, 41), page(3, 55)))
    assert [text.count(each) for each in ("Acme", "of 3", "mask", "Total")] == [1, 1, 3, 3]


def test_every_page_of_a_long_file_is_read():
    pages = read(pdf(*[""] * 1000, "The last page.")).sections
    assert (pages[-1].page, pages[-1].text) == (1001, "The last page.")


FULL_PAGE = "\n".join(["The kiln must warm for a night before any glaze is mixed in our shed."] * 9)


def test_a_long_file_with_too_much_text_is_refused_before_its_pages_are_read(monkeypatch):
    monkeypatch.setattr(reader, "MAX_TEXT_CHARS", 500_000)  # for the sample, and not for the count
    with pytest.raises(InputError, match="characters"):
        read(pdf(*[FULL_PAGE] * 1000))


def test_a_few_full_pages_in_the_sample_do_not_get_a_file_refused(monkeypatch):
    pages = ([FULL_PAGE] + [""] * 49) * 20
    monkeypatch.setattr(reader, "MAX_TEXT_CHARS", len("".join(pages)))
    assert len(read(pdf(*pages)).sections) == 1000
