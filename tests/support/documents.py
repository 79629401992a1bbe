"""Small but real files in each format that can be shelved."""

import io
import zipfile
import zlib
from functools import cache

import openpyxl
import xlwt
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, StreamObject, TextStringObject
from pypdf.generic import RectangleObject as Rectangle

from library_of_context.documents.detection import format_of
from library_of_context.documents.formats import parse

_OPEN_XML = "http://schemas.openxmlformats.org"
_RELATIONSHIPS = f"{_OPEN_XML}/officeDocument/2006/relationships"
_WORD = (
    f'xmlns:w="{_OPEN_XML}/wordprocessingml/2006/main" '
    f'xmlns:m="{_OPEN_XML}/officeDocument/2006/math"'
)
_SLIDES = (
    f'xmlns:p="{_OPEN_XML}/presentationml/2006/main" xmlns:a="{_OPEN_XML}/drawingml/2006/main" '
    f'xmlns:r="{_RELATIONSHIPS}"'
)
_OPEN_DOCUMENT = 'xmlns:dc="http://purl.org/dc/elements/1.1/" ' + " ".join(
    f'xmlns:{name.removesuffix("ing")}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table", "style", "drawing", "presentation")
)
PICTURE = b"q 500 0 0 700 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"


def read(data, suffix=""):
    """In this process, which is quicker than the child that the product starts."""
    return parse(format_of(data, suffix), data)


def text_in(data, suffix=""):
    return "\f".join(section.text for section in read(data, suffix).sections)


def _names(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(f"/{value}") if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )


def _shown(text):
    lines = b" T* ".join(b"(%s) Tj" % line.encode("cp1252") for line in text.splitlines())
    return b"BT /F 9 Tf 11 TL 40 800 Td %s ET" % lines


def drawn(rows, top=740, columns=(55, 175, 295, 415)):
    """Instructions that draw rows of cells, line by line."""
    return b" ".join(
        b"BT /F 11 Tf %d %d Td (%s) Tj ET " % (x, top - 16 * line, text.encode("cp1252"))
        for line, row in enumerate(rows)
        for x, text in zip(columns, row, strict=False)
        if text
    )


def field(kind, value, x, y):
    """A form's field that has a value, and no stored picture of it."""
    box = Rectangle((x, y - 3, x + (120 if kind == "Tx" else 12), y + 11))
    more = {"V": TextStringObject(value)} if kind == "Tx" else {"V": value, "AS": value}
    if kind == "Btn":
        more["AP"] = _names(N=_names(Yes=_names(), Off=_names()))
    name = TextStringObject(f"field {x} {y}")
    return _names(Type="Annot", Subtype="Widget", FT=kind, T=name, Rect=box, **more)


def pdf(*pages, password=None, annotations=()):
    """A page is its text, or its drawing instructions as bytes. The first has the annotations."""
    writer = PdfWriter()
    font = _names(Type="Font", Subtype="Type1", BaseFont="Helvetica", Encoding="WinAnsiEncoding")
    for content in pages:
        page = writer.add_blank_page(595, 842)
        page[NameObject("/Resources")] = _names(Font=_names(F=font))
        drawing = _shown(content) if isinstance(content, str) else content
        stream = StreamObject.initialize_from_dictionary(
            _names(Filter="FlateDecode") | {"__streamdata__": zlib.compress(drawing, 1)}
        )
        page.replace_contents(stream)
    added = [writer.add_annotation(0, each) for each in annotations]
    if fields := [each.indirect_reference for each in added if "/FT" in each]:
        writer.root_object[NameObject("/AcroForm")] = _names(Fields=ArrayObject(fields))
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _links(targets):
    """`targets` gives the kind of each."""
    links = "".join(
        f'<Relationship Id="r{n}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for n, (target, kind) in enumerate(targets.items())
    )
    return f'<Relationships xmlns="{_OPEN_XML}/package/2006/relationships">{links}</Relationships>'


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    """Its text, or its runs."""
    runs = content if content.startswith("<") else run(content)
    return f"<w:p><w:pPr>{properties}</w:pPr>{runs}</w:p>"


def word_row(*cells, properties=""):
    written = "".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in cells)
    return f"<w:tr><w:trPr>{properties}</w:trPr>{written}</w:tr>"


def docx(*blocks, table=(), **parts):
    """A block is XML, or what `paragraph` takes. `parts` are such as `styles` and `header1`."""
    body = "".join(b if b.startswith(("<w:p>", "<w:tbl>")) else paragraph(b) for b in blocks)
    if table:
        body += f"<w:tbl>{''.join(word_row(*row) for row in table)}</w:tbl>"
    kinds = {name: name.rstrip("0123456789") for name in parts}
    roots = {n: {"header": "hdr", "footer": "ftr"}.get(kind, kind) for n, kind in kinds.items()}
    return zipped(
        {
            "word/document.xml": f"<w:document {_WORD}><w:body>{body}</w:body></w:document>",
            "word/_rels/document.xml.rels": _links({f"{n}.xml": k for n, k in kinds.items()}),
            **{f"word/{n}.xml": f"<w:{r} {_WORD}>{parts[n]}</w:{r}>" for n, r in roots.items()},
        }
    )


def shape(content, role=""):
    """Its text, or its runs."""
    runs = content if content.startswith("<") else f"<a:r><a:t>{content}</a:t></a:r>"
    placeholder = role and f'<p:nvSpPr><p:nvPr><p:ph type="{role}"/></p:nvPr></p:nvSpPr>'
    return f"<p:sp>{placeholder}<p:txBody><a:p>{runs}</a:p></p:txBody></p:sp>"


def pptx(*slides, notes="", comment="", hidden=()):
    """A slide is its shapes. The first has the notes and comment. Files are named in reverse."""

    def sheet(root, shapes, more=""):
        return (
            f"<p:{root} {_SLIDES} {more}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:{root}>"
        )

    names = [f"slide{len(slides) - n}.xml" for n in range(len(slides))]
    listed = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(slides)))
    extras = {"notes.xml": "notesSlide"} if notes else {}
    extras |= {"comments.xml": "comments"} if comment else {}
    return zipped(
        {
            "ppt/presentation.xml": f"<p:presentation {_SLIDES}><p:sldIdLst>{listed}</p:sldIdLst>"
            "</p:presentation>",
            "ppt/_rels/presentation.xml.rels": _links(dict.fromkeys(names, "slide")),
            f"ppt/_rels/{names[0]}.rels": _links(extras),
            "ppt/notes.xml": sheet("notes", shape(notes)),
            "ppt/comments.xml": f"<p:cmLst {_SLIDES}><p:cm><p:text>{comment}</p:text></p:cm>"
            "</p:cmLst>",
            **{
                f"ppt/{name}": sheet("sld", shapes, f'show="{int(n not in hidden)}"')
                for n, (name, shapes) in enumerate(zip(names, slides, strict=True), 1)
            },
        }
    )


def open_document(kind, body, styles="", page="", **parts):
    """`kind` is text, spreadsheet or presentation, and `page` holds the header and footer."""
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "content.xml": f"<office:document-content {_OPEN_DOCUMENT}><office:automatic-styles>"
            f"{styles}</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}>"
            "</office:body></office:document-content>",
            "styles.xml": f"<office:document-styles {_OPEN_DOCUMENT}><office:master-styles>"
            f'<style:master-page style:name="A">{page}</style:master-page></office:master-styles>'
            "</office:document-styles>",
            **parts,
        }
    )


def epub(*chapters, **parts):
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="part%20{9 - n}.xhtml"/>' for n in numbers)
    order = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><head><title/></head><body>{}</body></html>'
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="a/book.opf"/></container>',
            "a/book.opf": f"<package><manifest>{items}</manifest><spine>{order}</spine></package>",
            **{f"a/part {9 - n}.xhtml": page.format(body) for n, body in enumerate(chapters)},
            **parts,
        }
    )


def _cells(rows):
    """A cell is a value, or a value and its number format. Rows and columns count from 0."""
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if cell is not None:
                yield row, column, *(cell if isinstance(cell, tuple) else (cell, "General"))


def saved(book):
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, column, value, code in _cells(rows):
            sheet.cell(row + 1, column + 1, value).number_format = code
    return book


def xlsx(**sheets):
    return saved(workbook(**sheets))


def old_workbook(**sheets):
    book, style = xlwt.Workbook(), cache(lambda code: xlwt.easyxf(num_format_str=code))
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for row, column, value, code in _cells(rows):
            sheet.write(row, column, value, style(code))
    return book


def xls(**sheets):
    return saved(old_workbook(**sheets))


def ods_row(*cells, more=""):
    """A cell is its text, its XML, or None."""

    def written(cell):
        if cell is None or str(cell).startswith("<"):
            return cell or "<table:table-cell/>"
        return f"<table:table-cell><text:p>{cell}</text:p></table:table-cell>"

    return f"<table:table-row {more}>{''.join(map(written, cells))}</table:table-row>"


def ods(**sheets):
    """A row is its cells, or its XML."""
    tables = (
        f'<table:table table:name="{name}">'
        + "".join(row if isinstance(row, str) else ods_row(*row) for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    return open_document("spreadsheet", "".join(tables))
