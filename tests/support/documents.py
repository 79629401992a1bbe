"""Small but real files in each format that can be shelved."""

import io
import zipfile
import zlib

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
PICTURE = b"q 500 0 0 700 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"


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


def pdf(*pages, password=None):
    """A page is its text, or its drawing instructions as bytes."""
    writer = PdfWriter()
    font = _names(Type="Font", Subtype="Type1", BaseFont="Helvetica", Encoding="WinAnsiEncoding")
    for content in pages:
        page = writer.add_blank_page(595, 842)
        page[NameObject("/Resources")] = _names(Font=_names(F=font))
        drawn = _shown(content) if isinstance(content, str) else content
        stream = StreamObject.initialize_from_dictionary(
            _names(Filter="FlateDecode") | {"__streamdata__": zlib.compress(drawn, 1)}
        )
        page.replace_contents(stream)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def docx(*paragraphs, table=()):
    def paragraph(text):
        return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"

    cells = ("".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in row) for row in table)
    rows = "".join(f"<w:tr>{row}</w:tr>" for row in cells)
    body = "".join(map(paragraph, paragraphs)) + (rows and f"<w:tbl>{rows}</w:tbl>")
    xml = f'<w:document xmlns:w="{_WORD}"><w:body>{body}</w:body></w:document>'
    return zipped({"word/document.xml": xml})
