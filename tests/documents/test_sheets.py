"""Spreadsheets and slides."""

from datetime import date, datetime, time

import pytest
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from library_of_context.model.errors import InputError
from tests.support import documents
from tests.support.documents import ods, ods_row, pptx, read, saved, shape, text_in, xls, xlsx

DAY = date(2024, 3, 5)
SHOWN = {
    "5 Mar 2024": (DAY, "d mmm yyyy"),
    "05/03/2024": (DAY, "dd/mm/yyyy"),
    "05.03.2024": (DAY, "DD.MM.YYYY"),
    "2024-03-05 14:30": (datetime.combine(DAY, time(14, 30)), "yyyy-mm-dd hh:mm"),
    "2:30 PM": (time(14, 30), "h:mm AM/PM"),
    "36:00": (1.5, "[h]:mm"),
    "12.5%": (0.125, "0.0%"),
    "$1,234.50": (1234.5, '"$"#,##0.00'),
    "(1,235)": (-1234.6, "#,##0;(#,##0)"),
    "-12.00": (-12, "0.00;[Red]0.00"),
    "nil": (-12, '"nil";"nil"'),
    "(12)": (-12, "0;[Red](0)"),
    "12 CR": (-12, '0" DR";[Red]0" CR"'),
    "dated. 5/3/24": (DAY, '"dated." d/m/yy'),
    "2024-03-05": (DAY, '[$-411]ggge"年"m"月"d"日"'),
    "1,234.50 €": (1234.5, "#,##0.00\\ [$€-407]"),
    "00501": (501, "00000"),
    "123456789012": 123456789012,
    "0.3": 0.1 + 0.2,
    "TRUE": True,
    "1000000000": (10**9, "yyyy"),
    "£1,234.50": (1234.5, "£#,##0.00"),
    "7.00": (7, "[$-409]0.00"),
    "$(1,234.50)": (-1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'),
    "(415) 555-1234": (4155551234, "(000) 000-0000"),
    "2.5M": (2_500_000, '0.0,,"M"'),
    "1 1/4": (1.25, "# ?/?"),
    "1.23E+04": (12345, "0.00E+00"),
    "Tuesday, March 5": (DAY, "[$-409]dddd\\,\\ mmmm\\ d;@"),
    "Sunday": (1, "dddd"),
    "5/3": (45356.9999999, "d/m"),
    "01:05.3": (65.3 / 86400, "mm:ss.0"),
    "-6:00": (-0.25, "[h]:mm"),
    "0": (0, "d mmm yyyy"),
}


def lines_of(data):
    return [line for line in text_in(data).splitlines() if line and "---" not in line]


@pytest.mark.parametrize("build", [xlsx, xls])
def test_dates_and_numbers_read_as_the_sheet_shows_them(build):
    lines = lines_of(build(May=[[cell] for cell in SHOWN.values()]))
    assert lines[1:] == [f"| row {n} | {shown} |" for n, shown in enumerate(SHOWN, 1)]


def test_each_cell_of_a_long_sheet_keeps_its_own_value_beside_those_that_show_nothing():
    rows = [[(n, ";;;"), (n / 100, "0%"), (-n, "0;[Red]0")] for n in range(1, 2001)]
    expected = [f"| row {n} | {n}% | -{n} |" for n in range(1, 2001)]
    assert lines_of(xlsx(May=rows))[1:] == expected


def test_a_date_that_is_stored_in_iso_form_is_shown_by_its_format():
    book = documents.workbook(May=[[(DAY, "d mmm yyyy"), (time(14, 30), "h:mm")]])
    book.iso_dates = True
    assert lines_of(saved(book))[1] == "| row 1 | 5 Mar 2024 | 14:30 |"


def test_a_date_whose_form_depends_on_the_country_is_given_year_first():
    book = documents.workbook(May=[[(DAY, "mm-dd-yy")]])
    book.epoch = CALENDAR_MAC_1904
    for data in saved(book), xls(May=[[(DAY, "M/D/YY")]]):
        assert lines_of(data)[1] == "| row 1 | 2024-03-05 |"


@pytest.mark.parametrize("build", [xlsx, xls, ods])
def test_rows_keep_their_numbers_and_each_table_its_header(build):
    first = [[], [None, "Costs"], [], [None, "Item", "In", "Out"], [None, "Paint", None, 120]]
    rest = [[], [None, "Grant", 300], [], [None, "Name", "Age"], [None, "Ann", 41]]
    (section,) = read(build(Empty=[], May=first + rest)).sections
    assert section.sheet == "May"
    assert section.text.splitlines() == [
        *("# May", "", "| row 2 | Costs |  |  |", "| row 4 | Item | In | Out |"),
        *("| --- | --- | --- | --- |", "| row 5 | Paint |  | 120 |", "| row 7 | Grant | 300 |  |"),
        *("", "| row 9 | Name | Age |", "| --- | --- | --- |", "| row 10 | Ann | 41 |"),
    ]


def hiding_xlsx(sheets):
    book = documents.workbook(**sheets)
    book["May"].merge_cells("A2:A3")
    book["May"].row_dimensions[3].hidden = book["May"].column_dimensions["C"].hidden = True
    book["Pay"].sheet_state = "hidden"
    return saved(book)


def hiding_xls(sheets):
    book = documents.old_workbook(**sheets)
    may = book.get_sheet(0)
    may.merged_ranges.append((1, 2, 0, 0))
    may.row(2).hidden = may.col(2).hidden = True
    book.get_sheet(1).visibility = 1
    return saved(book)


def hiding_ods(sheets):
    header, (_, *first), second = sheets["May"]
    hidden = 'table:visibility="collapse"'
    merged = (
        '<table:table-cell table:number-rows-spanned="2"><text:p>North</text:p></table:table-cell>'
    )
    return documents.open_document(
        "spreadsheet",
        '<table:table table:name="May"><table:table-column table:number-columns-repeated="2"/>'
        f"<table:table-column {hidden}/>{ods_row(*header)}{ods_row(merged, *first)}"
        f'{ods_row(*second, more=hidden)}</table:table><table:table table:name="Pay" '
        f'table:style-name="No">{ods_row("secret")}</table:table>',
        '<style:style style:name="No"><style:table-properties table:display="false"/>'
        "</style:style>",
    )


@pytest.mark.parametrize("build", [hiding_xlsx, hiding_xls, hiding_ods])
def test_merged_cells_are_repeated_and_what_is_hidden_is_marked_or_left_out(build):
    may = [["Area", "Sold", "Cost"], ["North", 1, "secret"], [None, 2, "secret"]]
    data = build({"May": may, "Pay": [["secret"]]})
    assert lines_of(data)[2:] == ["| row 2 | North | 1 |", "| row 3 (hidden) | North | 2 |"]
    columns, sheet = read(data).warnings
    assert 'hidden columns in sheet "May"' in columns and 'hidden sheet, "Pay"' in sheet


def test_xlsx_keeps_raised_text_comments_headers_and_formulas_with_no_result():
    raised = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6"))
    book = documents.workbook(May=[[raised, "=1+2"]], June=[["Tea"]])
    book["May"]["B1"].comment = Comment("Sure?", "Ann")
    for sheet in book:
        sheet.oddHeader.center.text = "Draft &P"
    assert lines_of(data := saved(book)) == [
        *("# May", "| row 1 | 10^6 | =1+2 |", "[Comment on B1 by Ann: Sure?]", "Header: Draft"),
        *("# June", "| row 1 | Tea |"),
    ]
    assert "formulas with no result" in read(data).warnings[0]


def test_a_far_cell_costs_no_more_than_a_near_one():
    book = documents.workbook(May=[["Tea"]])
    book["May"]["XFD1048576"] = "Pie"
    assert lines_of(saved(book))[2] == "| row 1048576 |  | Pie |"
    gap = ods_row(None, more='table:number-rows-repeated="1000000"')
    assert lines_of(ods(May=[gap, ["Pie"], gap]))[1] == "| row 1000001 | Pie |"


def test_a_cell_that_is_repeated_without_end_meets_the_limit_on_text():
    with pytest.raises(InputError, match="16,000,000 characters"):
        read(ods(May=[ods_row("Tea" * 1000, more='table:number-rows-repeated="1000000000"')]))


def test_each_slide_has_its_own_number_whatever_it_holds():
    power = '<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r>'
    footer = shape("Acme", "ftr")
    slides = shape("Kiln", "title") + footer, "", shape(power) + footer, shape("Spare")
    sections = read(pptx(*slides, notes="Smile", comment="Shorter?", hidden=[4])).sections
    assert [(each.slide, each.text.split("\n\n")) for each in sections] == [
        (1, ["## Kiln", "Footer: Acme", "[Comment: Shorter?]", "> Smile"]),
        (2, [""]),
        (3, ["10^6"]),
        (4, ["[Hidden slide]", "Spare"]),
    ]


def test_odp_slides_are_told_apart():
    box = "<draw:text-box><text:p>{}</text:p></draw:text-box>"
    page = f"<draw:page><draw:frame>{box}</draw:frame></draw:page>"
    data = documents.open_document("presentation", "".join(map(page.format, ["Kiln", "", "Glaze"])))
    assert text_in(data) == "Kiln\f\fGlaze"


def test_a_letter_in_a_symbol_font_is_the_symbol_on_a_slide_and_in_a_cell():
    def slide(use, font, text):
        return shape(f'<a:r><a:rPr><a:{use} typeface="{font}"/></a:rPr><a:t>{text}</a:t></a:r>')

    deck = pptx(slide("latin", "Symbol", "5 m"), slide("sym", "Symbol", "5 \uf06dg"))
    assert text_in(deck) == "5 μ\f5 μg"
    assert "misread" in read(pptx(slide("latin", "Wingdings", "A"))).warnings[0]
    dose = CellRichText("5 ", TextBlock(InlineFont(rFont="Symbol"), "m"), "g")
    assert lines_of(xlsx(May=[[dose]]))[1] == "| row 1 | 5 μg |"


def striking_xlsx():
    book = documents.workbook(
        May=[[400, CellRichText(TextBlock(InlineFont(strike=True), "4"), "5")]]
    )
    book["May"]["A1"].font = Font(strike=True)
    return saved(book)


def striking_xls():
    book, style = documents.old_workbook(May=[]), xlwt.easyxf("font: struck_out on")
    book.get_sheet(0).write(0, 0, 400, style)
    book.get_sheet(0).write_rich_text(0, 1, [("4", style.font), ("5", xlwt.Font())])
    return saved(book)


def striking_ods():
    row = ods_row(
        '<table:table-cell table:style-name="S"><text:p>400</text:p></table:table-cell>',
        '<table:table-cell><text:p><text:span text:style-name="S">4</text:span>5</text:p>'
        "</table:table-cell>",
    )
    style = '<style:text-properties style:text-line-through-style="solid"/>'
    return documents.open_document(
        "spreadsheet",
        f'<table:table table:name="May">{row}</table:table>',
        f'<style:style style:name="S">{style}</style:style>',
    )


@pytest.mark.parametrize("build", [striking_xlsx, striking_xls, striking_ods])
def test_a_struck_cell_or_part_of_one_is_marked(build):
    assert lines_of(build())[1] == "| row 1 | ~~400~~ | ~~4~~5 |"
