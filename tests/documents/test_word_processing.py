"""DOCX, ODT, RTF, HTML and EPUB give the text that their reader sees."""

import pytest

from tests.support.documents import (
    docx,
    epub,
    open_document,
    paragraph,
    read,
    run,
    text_in,
    word_row,
)

RAISED, LOWERED = (f'<w:vertAlign w:val="{way}script"/>' for way in ("super", "sub"))
STYLES = (
    f'<w:style w:styleId="Up"><w:rPr>{RAISED}</w:rPr></w:style>'
    '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="Aside"><w:basedOn w:val="Secret"/></w:style>'
    '<w:style w:type="paragraph" w:styleId="Sub"><w:pPr><w:numPr><w:ilvl w:val="1"/>'
    '<w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
)
NUMBERING = (
    '<w:abstractNum w:abstractNumId="0">'
    + "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="decimal"/>'
        f'<w:lvlText w:val="{label}"/></w:lvl>'
        for level, label in enumerate(["%1.", "%1.%2"])
    )
    + '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
)


def form_field(data):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
        '<w:r><w:instrText>FORM</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


RUNS = {
    "10^6 cells": run("10") + run("6", RAISED) + run(" cells"),
    "10^-12": run("10") + run("-", RAISED) + run("12", '<w:rStyle w:val="Up"/>'),
    "10^7": run("10") + run("7", '<w:position w:val="8"/>'),
    "2^(n+1)": run("2") + run("n+1", RAISED),
    "1st H2O": run("1") + run("st", RAISED) + run(" H") + run("2", LOWERED) + run("O"),
    "101_2": run("101") + run("2", LOWERED),
    r"Give $\frac{w}{20}$ ml": run("Give ")
    + "<m:oMath><m:f><m:num><m:r><m:t>w</m:t></m:r></m:num><m:den><m:r><m:t>20</m:t></m:r></m:den>"
    + f"</m:f></m:oMath>{run(' ml')}",
    "By Acme": f'{run("By ")}<w:fldSimple w:instr="AUTHOR">{run("Acme")}</w:fldSimple>',
    "☒☐": form_field("<w:checkBox><w:checked/></w:checkBox>")
    + form_field('<w:checkBox><w:default w:val="0"/></w:checkBox>'),
    "Blue": form_field(
        '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/>'
        "</w:ddList>"
    ),
    "5 μg": f'{run("5 ")}<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>{run("g")}',
    "東京(とうきょう)": f"<w:r><w:ruby><w:rt>{run('とうきょう')}</w:rt>"
    f"<w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>",
    "KX-204": f"{run('KX')}<w:r><w:noBreakHyphen/></w:r>{run('204')}",
    "550": f"<w:del><w:r><w:delText>400</w:delText></w:r></w:del><w:ins>{run('550')}</w:ins>",
    "Fee ~~waived~~": run("Fee ")
    + run("secret", "<w:vanish/>")
    + '<w:r><w:rPr><w:vanish/></w:rPr><w:sym w:font="Symbol" w:char="F06D"/></w:r>'
    + run("aside", '<w:rStyle w:val="Aside"/>')
    + run("waived", "<w:strike/>"),
    r"a_b * [c] <d> C:\e": run(r"a_b * [c] &lt;d> C:\e"),
}


@pytest.mark.parametrize("seen", RUNS)
def test_a_word_paragraph_reads_as_it_is_shown(seen):
    assert text_in(docx(RUNS[seen], styles=STYLES)) == seen


def test_clauses_keep_their_numbers_across_a_paragraph():
    def clause(text):
        return paragraph(text, '<w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr>')

    last = paragraph("Late", '<w:pStyle w:val="Sub"/>')
    blocks = clause("Term"), clause("Rent"), "However", clause("Fees"), last
    text = text_in(docx(*blocks, numbering=NUMBERING, styles=STYLES))
    assert text == "1. Term\n2. Rent\n\nHowever\n\n3. Fees\n  3.1 Late"


def test_a_row_that_starts_late_keeps_its_values_under_their_headings():
    late = word_row("Paint", "120", properties='<w:gridBefore w:val="1"/>')
    text = text_in(docx(f"<w:tbl>{word_row('Day', 'Item', 'Cost')}{late}</w:tbl>"))
    assert text == "| Day | Item | Cost |\n| --- | --- | --- |\n|  | Paint | 120 |"


def test_notes_comments_headers_and_footers_are_kept_once():
    noted = '<w:r><w:footnoteReference w:id="2"/><w:commentReference w:id="0"/></w:r>'
    data = docx(
        run("Rent") + noted + run(" is due."),
        "Keys",
        footnotes=f'<w:footnote w:id="2">{paragraph("Monthly")}</w:footnote>',
        comments=f'<w:comment w:id="0" w:author="Ann">{paragraph("When?")}</w:comment>',
        header1=paragraph("Draft"),
        header2=paragraph("Draft"),
        footer1=paragraph("Acme"),
    )
    assert text_in(data).split("\n\n") == [
        *("Rent[^1] is due. [Comment by Ann: When?]", "[^1]: Monthly", "Keys"),
        *("Header: Draft", "Footer: Acme"),
    ]


def test_a_symbol_that_is_not_known_leaves_a_mark_and_a_warning():
    contents = read(docx(f'{run("Grade ")}<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>'))
    assert contents.sections[0].text == "Grade \ufffd" and "misread" in contents.warnings[0]


RTF = {
    r"Fee {\deleted 400}{\revised 550}": "Fee 550",
    r"\deleted 400\deleted0 550 {\v caf\'e9{\b\u233?}}\v secret\plain due": "550 due",
    r"Add {\deleted \endash 4\tab\ldblquote}5{\v \emdash}\endash 6": "Add 5–6",
    r"{\strike waived}": "~~waived~~",
    r"10{\super 6} or 10\super 7\nosupersub  cells": "10^6 or 10^7 cells",
    r"{\header Draft\par}{\headerf Draft\par}{\footer\par}Rent{\*\annotation When?} is due": (
        "Rent is due\n\nHeader: Draft\n\nComment: When?"
    ),
    r"{\fonttbl{\f0 Segoe UI Symbol;}{\f1\fcharset2{\*\panose 05}Symbol;}}\f0 5 {\f1 m}g": "5 μg",
    r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f3}}g': "5 μg",
    r"{\pict\bin2 }}}Rent": "Rent",
}


@pytest.mark.parametrize("source", RTF)
def test_rtf_reads_as_it_is_shown(source):
    assert text_in(rb"{\rtf1\ansi %s}" % source.encode()) == RTF[source]


HTML = {
    "10<sup>6</sup> H<sub>2</sub>O": "10^6 H2O",
    '10<span style="vertical-align: super">6</span>': "10^6",
    '<style>p{color:red}.c1{font-size:6pt;vertical-align:super}</style>10<b class="c0 c1">6</b>': (
        "10^6"
    ),
    '<html hidden><body style="display: none"><p>Shown by a script': "Shown by a script",
    "<style>body{display:none}</style><p>Shown too": "Shown too",
    "Name<textarea>Ann</textarea>": "Name Ann",
    '<p hidden="until-found">Folded': "Folded",
    '<ol start="7"><li>a<li value="12">b<li>c</ol>': "7. a\n\n12. b\n13. c",
    '<ol type="I" start="4"><li>a</li><ol type="a"><li>b</ol></ol>': "IV. a\n  a. b",
    "<del>400</del> <ins>550</ins><p hidden>a<p style='display: none'>b": "~~400~~ 550",
    "<div>12</div><div>34</div><dl><dt>5<dd>6</dl>": "12\n\n34\n\n5\n\n6",
    "<p @click=a>Paid<o:p></o:p>": "Paid",
    "<input type=checkbox checked><input type=password value=x><input value=Ann>": "☒ Ann",
    "<pre># a\n  b</pre><p># c": "```\n# a\n  b\n```\n\n\\# c",
    "<table><tr><td>Day<td>Item<tr><td rowspan=2>Mon<td>a|b<tr><td>c</table>": (
        "| Day | Item |\n| --- | --- |\n| Mon | a\\|b |\n| Mon | c |"
    ),
    "<table><tr><td><h1>Kiln</h1><p>Hot</table>": "# Kiln\n\nHot",
}


@pytest.mark.parametrize("source", HTML)
def test_html_reads_as_a_browser_shows_it(source):
    assert text_in(source.encode(), ".html") == HTML[source]


@pytest.mark.parametrize(
    ("text", "encoding"), [("Środa", "iso-8859-2"), ("5 €", "iso-8859-15"), ("Καλή", "iso-8859-7")]
)
def test_html_is_read_in_the_encoding_that_it_declares(text, encoding):
    assert text_in(f'<meta charset="{encoding}"><p>{text}'.encode(encoding), ".html") == text


def test_a_books_chapters_come_in_its_own_order():
    book = epub("<h1>One</h1><p>10<sup>6</sup>&nbsp;años</p>", '<h1>Two</h1><a id="x"/><p>End</p>')
    assert text_in(book) == "# One\n\n10^6 años\n\n# Two\n\nEnd"


def test_odt_reads_as_it_is_shown():
    styles = "".join(
        f'<style:style style:name="{name}"><style:text-properties {how}/></style:style>'
        for name, how in [("Up", 'style:text-position="super 58%"'), ("No", 'text:display="none"')]
    )
    body = (
        "<text:tracked-changes><text:deletion><text:p>400</text:p></text:deletion>"
        '</text:tracked-changes><text:h text:outline-level="1">Dose</text:h><text:p>10'
        '<text:span text:style-name="Up">6</text:span><text:span text:style-name="No">secret'
        "</text:span><office:annotation><dc:creator>Ann</dc:creator><text:p>Sure?</text:p>"
        "</office:annotation> cells</text:p>"
    )
    page = "<style:header><text:p>Draft</text:p></style:header>"
    assert text_in(open_document("text", body, styles, page)) == (
        "# Dose\n\n10^6 cells [Comment by Ann: Sure?]\n\nHeader: Draft"
    )


def test_a_letter_in_a_symbol_font_is_the_symbol_in_odt_too():
    style = (
        '<style:style style:name="S"><style:text-properties style:font-name="Symbol"/>'
        "</style:style>"
    )
    body = '<text:p>5 <text:span text:style-name="S">m</text:span>g a day</text:p>'
    assert text_in(open_document("text", body, style)) == "5 μg a day"


def test_a_books_style_sheet_may_raise_text():
    sheet = {"a/book.css": "span.up,\n.note {\n  vertical-align: super;\n}"}
    assert text_in(epub('<p>10<span class="up">6</span></p>', **sheet)) == "10^6"
